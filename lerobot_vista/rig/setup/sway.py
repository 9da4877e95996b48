"""A short, slow motion about an arm's present pose, and mending a rig from what the cameras see of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from ...arms import Arm
from ...geometry.cameras import Size
from ..lenses import Lens
from ..motion import calibrate_recording
from ..motion.clips import evenly, working_image
from .arm_image import arm_length
from .edges import small_gray
from .looks import MAX_PICTURES, Look
from .repair import Repair

RATE = 15  # targets and frames a second
SECONDS = 13.0
TOP_SPEED = 30.0  # degrees a second, of any joint
RANGE = 0.2  # of the arm's length: how far the gripper may stray

_LEG_SECONDS = 1.625
_SWING = np.radians(TOP_SPEED) * _LEG_SECONDS * 2 / np.pi  # in one leg, which starts and ends at rest
_TRIES = 400  # for each leg
_CHECKS = 8  # along it
_LIMIT_MARGIN = np.radians(3)
_SAG = 0.005  # metres by which a link may sink
_HIGH = 0.3  # of the arm's length; a link may sink to this height above the base
_CLEARANCE = 0.25  # of the arm's length, between its hand and its first links
_MAX_ERROR_MM = 3.4  # as stated; beyond it, the arm's own shadow may have pulled a pose centimetres off


def plan_sway(arm: Arm, state: Mapping[str, float]) -> list[dict[str, float]]:
    """Targets for the arm's joints at `RATE`, which end where they began.

    The arm comes no nearer to the table or to itself than it is now, unless it is well clear of them.
    """
    start = arm.angles(torch.tensor(list(state.values()), dtype=torch.float64), list(state)).numpy()
    rng = np.random.default_rng(0)
    legs = round(SECONDS / _LEG_SECONDS)
    stops = [start]
    for leg in range(1, legs):
        goals = stops[-1] + _SWING * rng.uniform(-1.5, 1.5, (_TRIES, len(start))).clip(-1, 1)
        way_back = _SWING * min(legs - leg, 2)
        goals = goals.clip(start - way_back, start + way_back)
        goals = goals[_is_safe(arm, start, stops[-1], goals) & _is_safe(arm, start, start, goals)]
        if not len(goals):
            raise ValueError(
                "The arm has no room to move. Raise its gripper over the middle of the table, and try again."
            )
        novelty = np.sqrt(abs(goals[:, None] - np.array(stops))).sum(2).min(1)
        stops.append(goals[novelty.argmax()])

    eased = (1 - np.cos(np.linspace(0, np.pi, round(_LEG_SECONDS * RATE) + 2)[1:]))[:, None] / 2
    angles = np.concatenate([a + eased * (b - a) for a, b in zip(stops, [*stops[1:], start], strict=True)])
    values = (angles - arm.offset.numpy()) / arm.scale.numpy()
    return [dict(zip(arm.joint_names, row, strict=True)) for row in values.tolist()]


def _is_safe(arm: Arm, start: np.ndarray, source: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """(N,): whether each straight way from `source` to `goals` (N, J) keeps to the bounds that `start` sets."""
    ways = source + np.linspace(0, 1, _CHECKS + 1)[1:, None, None] * (goals - source)
    points, first = _points(arm, ways), _points(arm, start)
    length = arm_length(arm)
    lower, upper = arm.limits.numpy()
    in_limits = (goals >= np.minimum(lower + _LIMIT_MARGIN, start)) & (
        goals <= np.maximum(upper - _LIMIT_MARGIN, start)
    )
    is_high = points[..., 2] >= np.minimum(first[:, 2] - _SAG, _HIGH * length)
    is_near = np.linalg.norm(points[..., -1, :] - first[-1], axis=-1) <= RANGE * length
    is_clear = _clearance(points) >= min(_clearance(first) - _SAG, _CLEARANCE * length)
    return in_limits.all(1) & (is_high.all(2) & is_near & is_clear).all(0)


def _points(arm: Arm, angles: np.ndarray) -> np.ndarray:
    """(..., J + 1, 3): each joint, and the gripper."""
    frames = arm.chain.frames(torch.from_numpy(angles)).numpy()
    gripper = frames[..., -1:, :, :] @ arm.flange_from_gripper.numpy()
    return np.concatenate([frames, gripper], -3)[..., :3, 3]


def _clearance(points: np.ndarray) -> np.ndarray:
    """(...): from the flange and the gripper to the first three joints, and to the middles between those."""
    inner = np.concatenate([points[..., :3, :], (points[..., :2, :] + points[..., 1:3, :]) / 2], -2)
    return np.linalg.norm(points[..., -2:, None, :] - inner[..., None, :, :], axis=-1).min((-2, -1))


@dataclass
class Film:
    """One episode in memory, as calibration from motion reads a recording."""

    sizes: Mapping[str, Size]
    state_names: Sequence[str]
    fps: float = RATE

    def __post_init__(self) -> None:
        self._states: list[list[float]] = []
        self._grays: dict[str, list[np.ndarray]] = {camera: [] for camera in self.sizes}

    def add(self, images: Mapping[str, np.ndarray], state: Mapping[str, float]) -> None:
        self._states.append([state[name] for name in self.state_names])
        for camera, grays in self._grays.items():
            gray = cv2.cvtColor(images[camera], cv2.COLOR_RGB2GRAY)
            grays.append(min(gray, working_image(gray), key=np.size))

    @property
    def states(self) -> Mapping[int, np.ndarray]:
        return {0: np.array(self._states)}

    def images(self, camera: str, episode: int, frames: np.ndarray) -> Iterator[np.ndarray]:
        return (cv2.cvtColor(self._grays[camera][frame], cv2.COLOR_GRAY2RGB) for frame in frames)

    def depths(self, camera: str, episode: int, frames: np.ndarray) -> Iterator[np.ndarray]:
        return iter(())

    def looks(self, camera: str) -> list[Look]:
        """From where each leg ends, and the arm is at rest."""
        frames = np.array(evenly(range(len(self._states)), MAX_PICTURES + 1)[1:])
        states = [dict(zip(self.state_names, self._states[frame], strict=True)) for frame in frames]
        return [
            Look(small_gray(image), state) for image, state in zip(self.images(camera, 0, frames), states, strict=True)
        ]


def repair_from_motion(repair: Repair, film: Film) -> Repair:
    """Place the doubtful cameras. Lenses and arms stay as they are."""
    rig = repair.rig
    mounts = {rig.cameras[name].mount for name in repair.doubtful}  # fixed cameras help to place each other
    cameras = {name: rig.cameras[name] for name in film.sizes if rig.cameras[name].mount in mounts}
    lenses = {name: Lens(own.size, own.intrinsics.numpy(), own.distortion.numpy()) for name, own in cameras.items()}
    arms = {name: replace(arm, trusted_zero=True) for name, arm in rig.arms.items()}
    wrists = [name for name, camera in cameras.items() if camera.mount == "flange"]
    outcome = calibrate_recording(film, arms, list(cameras), lenses, wrists, before=rig)
    placed = {name for name, found in outcome.rig.cameras.items() if (found.error_mm or 0) <= _MAX_ERROR_MM}
    if cameras.keys() - placed - set(wrists):  # a fixed camera that is off drags the others with it
        placed &= set(wrists)
    for name in sorted(repair.doubtful & placed):
        repair = repair.with_pose(name, outcome.rig.cameras[name].mount_from_camera.numpy(), film.looks(name))
    return repair
