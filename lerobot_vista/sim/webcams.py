"""Cameras as users own them: placed anywhere, with lens distortion, noise and lag."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..arms.piper import FEATURE_NAMES, ROBOT_TYPE
from ..data import keys
from ..geometry.cameras import Size, centered_intrinsics
from ..geometry.transforms import Point, look_at
from ..rig import Rig, RigCamera
from .cameras import tabletop_rig
from .demonstrations import DEFAULT_NOISE, collection_rng, demonstrate
from .recording import new_recording, save_episodes, successful_episode
from .sensors import RealCameras
from .tabletop import Tabletop
from .world import FPS, World

# A pair is the range of a uniform distribution, and a spread is a standard deviation.
_REFERENCE_WIDTH = 640  # pixels; the lengths in pixels below are for this width
_FIXED_FOCAL_LENGTHS = (450, 700)  # pixels
_WRIST_FOCAL_LENGTHS = (380, 520)  # pixels
_CENTER_SPREAD = 5.0  # pixels, of the principal point
_K1 = (-0.2, 0.1)  # radial distortion
_K2 = (0.0, 0.06)
_LAGS = (0.0, 0.12)  # seconds

_ELEVATIONS = (25, 55)  # degrees
_PAIR_BEARINGS = (-50, 50)  # degrees from straight ahead of the arm
_PAIR_SEPARATIONS = (30, 70)  # degrees
_AIM_SPREAD = 3.0  # degrees
_WRIST_SPREAD = 0.005  # metres

_TABLETOP_TARGET = (0.27, 0.0, 0.1)  # metres
_TABLETOP_DISTANCES = (0.65, 0.95)  # metres
_RIG_STREAM = 2  # a second seed word keeps the cameras independent of the layouts


def random_fixed_pair(
    rng: np.random.Generator, size: Size, target: Point, distances: tuple[float, float]
) -> list[RigCamera]:
    """Two cameras that look roughly at `target`, from within the range of `distances`."""
    middle = rng.uniform(*_PAIR_BEARINGS)
    separation = rng.uniform(*_PAIR_SEPARATIONS)
    cameras = []
    for bearing in (middle + separation / 2, middle - separation / 2):
        elevation = rng.uniform(*_ELEVATIONS)
        direction = Rotation.from_euler("ZY", [bearing, -elevation], degrees=True).apply([1, 0, 0])
        eye = target + rng.uniform(*distances) * direction
        pose = look_at(tuple(eye), target, up=(0, 0, 1))
        cameras.append(_random_camera(rng, size, "base", pose, _FIXED_FOCAL_LENGTHS))
    return cameras


def random_wrist(rng: np.random.Generator, size: Size, flange_from_camera: torch.Tensor) -> RigCamera:
    """A camera that was screwed on roughly at this pose."""
    pose = flange_from_camera.clone()
    pose[:3, 3] += torch.from_numpy(rng.normal(0, _WRIST_SPREAD, 3))
    return _random_camera(rng, size, "flange", pose, _WRIST_FOCAL_LENGTHS)


def _random_camera(
    rng: np.random.Generator, size: Size, mount: str, pose: torch.Tensor, focal_lengths: tuple[int, int]
) -> RigCamera:
    zoom = size[1] / _REFERENCE_WIDTH
    intrinsics = centered_intrinsics(size, zoom * rng.uniform(*focal_lengths))
    intrinsics[:2, 2] += torch.from_numpy(zoom * rng.normal(0, _CENTER_SPREAD, 2))
    distortion = torch.tensor([rng.uniform(*_K1), rng.uniform(*_K2), 0, 0, 0], dtype=torch.float64)
    aim_error = Rotation.from_rotvec(rng.normal(0, _AIM_SPREAD, 3), degrees=True)
    pose[:3, :3] = pose[:3, :3] @ torch.from_numpy(aim_error.as_matrix())
    return RigCamera(size, intrinsics, distortion, mount, pose, lag_s=rng.uniform(*_LAGS))


def random_tabletop_rig(seed: int, size: Size) -> Rig:
    """The same seed gives the same cameras at any size."""
    rng = np.random.default_rng([seed, _RIG_STREAM])
    usual = tabletop_rig(size[0])
    left, right = random_fixed_pair(rng, size, _TABLETOP_TARGET, _TABLETOP_DISTANCES)
    wrist = random_wrist(rng, size, usual.cameras["wrist"].mount_from_camera)
    return Rig({"left": left, "right": right, "wrist": wrist}, usual.arms)


class Webcams:
    """A world's cameras, made like those of `cameras`. They give colour alone, and no calibration."""

    def __init__(self, world: World, cameras: Mapping[str, RigCamera], rng: np.random.Generator) -> None:
        for name, camera in cameras.items():
            world.move_camera(name, camera)
        self._world = world
        self._names = list(cameras)
        self._cameras = RealCameras(world, rng)

    def observe(self) -> dict[str, np.ndarray]:
        """The joints as they are, and each camera's image of a moment ago."""
        images = {keys.image(name): self._cameras.render(name) for name in self._names}
        return {keys.STATE: self._world.state} | images


def record_plain(table: Tabletop, rig: Rig, episodes: int, root: Path, seed: int) -> None:
    """Record scripted demonstrations as a robot would: videos, with no depth and no calibration."""
    rng = collection_rng(seed)
    webcams = Webcams(table.world, rig.cameras, np.random.default_rng(seed))
    table.reset(rng)
    dataset = new_recording("local/plain", root, webcams.observe(), FEATURE_NAMES, ROBOT_TYPE, FPS)
    demonstrator = partial(demonstrate, noise=DEFAULT_NOISE)
    save_episodes(dataset, (successful_episode(table, demonstrator, rng, webcams.observe) for _ in range(episodes)))
    dataset.finalize()
