"""How a lab's cameras differ from ideal ones, and from what their calibration says."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..rig import Rig
from .sensors import Response

_CALIBRATION_RANGE = 0.7  # metres at which an error of aim is as large as that of position


@dataclass(frozen=True)
class Imperfection:
    """Of one camera."""

    response: Response
    lag: float  # seconds
    true_from_calibrated: torch.Tensor  # (4, 4)


@dataclass(frozen=True)
class Quality:
    """The ranges that an imperfection is drawn from."""

    exposures: tuple[float, float]
    white_balance: float  # the most that red or blue is off
    noises: tuple[float, float]  # grey levels
    blurs: tuple[float, float]  # radians
    lags: tuple[float, float]  # seconds
    calibration_error: float  # metres

    def draw(self, rng: np.random.Generator) -> Imperfection:
        red, blue = 1 + rng.uniform(-self.white_balance, self.white_balance, 2)
        gains = rng.uniform(*self.exposures) * np.array([red, 1, blue])
        response = Response(tuple(gains), rng.uniform(*self.noises), rng.uniform(*self.blurs))
        error = np.eye(4)
        error[:3, 3] = self.calibration_error * random_direction(rng)
        turn = self.calibration_error / _CALIBRATION_RANGE * random_direction(rng)
        error[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
        return Imperfection(response, rng.uniform(*self.lags), torch.from_numpy(error))


USUAL_QUALITY = Quality(
    exposures=(0.85, 1.15),
    white_balance=0.08,
    noises=(1.5, 3.0),
    blurs=(0.001, 0.003),
    lags=(0.03, 0.08),
    calibration_error=0.003,
)
POOR_QUALITY = Quality(
    exposures=(0.7, 1.3),
    white_balance=0.15,
    noises=(4.0, 8.0),
    blurs=(0.003, 0.007),
    lags=(0.05, 0.15),
    calibration_error=0.004,
)


def as_calibrated(rig: Rig, imperfections: dict[str, Imperfection]) -> Rig:
    """The rig as its owner believes it to be."""
    cameras = dict(rig.cameras)
    for name, imperfection in imperfections.items():
        pose = cameras[name].mount_from_camera @ imperfection.true_from_calibrated
        cameras[name] = replace(cameras[name], mount_from_camera=pose)
    return Rig(cameras, rig.arms)


def random_direction(rng: np.random.Generator, dimensions: int = 3) -> np.ndarray:
    vector = rng.standard_normal(dimensions)
    return vector / np.linalg.norm(vector)
