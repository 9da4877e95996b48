"""All that a policy's settings may depend on in its dataset, as plain values."""

from dataclasses import dataclass, field
from typing import Any

from ..actions import Range
from ..actions.settings import Corners
from ..vla.settings import Matrix
from .provenance import Provenance


@dataclass(frozen=True, kw_only=True)
class Robot:
    """As a dataset recorded it. Names are empty where it gave none."""

    fps: float | None = None
    state_dim: int = 0
    state_names: tuple[str, ...] = ()
    state_unit: str | None = None  # of the joints
    action_dim: int = 0
    action_names: tuple[str, ...] = ()  # the state's only if actions are targets for it
    gripper_names: tuple[str, ...] = ()

    @property
    def gripper_values(self) -> list[bool]:
        """Which values of an action are a gripper's."""
        if not self.action_names:
            return [False] * self.action_dim
        return [name in self.gripper_names or "gripper" in name.lower() for name in self.action_names]

    @property
    def takes_targets(self) -> bool:
        """Whether each value of an action is a position for the robot to reach, so that repeating one holds it."""
        is_speed = any(name.endswith(".vel") for name in self.action_names)
        return bool(self.action_names) and set(self.action_names) <= set(self.state_names) and not is_speed


@dataclass(frozen=True)
class Workspace:
    arms: tuple[dict[str, Any], ...]  # as in a rig file
    box: Corners  # around their grippers' positions
    hand_floors: tuple[float, ...]  # the lowest height that each point of a hand's hull reached, in metres


@dataclass(frozen=True, kw_only=True)
class DatasetFacts:
    """Of the episodes that are trained on, with a rig's calibration in place of their own."""

    image_sizes: dict[str, tuple[int, ...]]  # each colour camera's height and width
    moving_cameras: frozenset[str] = frozenset()  # that calibration shows to ride on an arm
    calibrated_cameras: frozenset[str] = frozenset()
    camera_distances: dict[str, float] = field(default_factory=dict)  # from the gripper, in metres
    projections: dict[str, Matrix] = field(default_factory=dict)  # of moving cameras, as for a `Glimpse`

    has_frames: bool = False  # on disk, rather than streamed
    robot: Robot = Robot()
    has_gripper_pose: bool = False
    arm: dict[str, Any] | None = None  # the state's only arm as in a rig file, if its kinematics are known
    workspace: Workspace | None = None  # if actions are targets for arms whose kinematics are known

    state_range: Range | None = None
    action_range: Range | None = None
    offset_range: Range | None = None  # of a chunk's actions, measured from the state at its start

    provenance: Provenance = field(default_factory=Provenance)
