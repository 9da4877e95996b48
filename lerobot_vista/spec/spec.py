"""Everything that was decided about a policy. Each network and processor is given only its own part."""

from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar, Self

import draccus

from ..actions import AbsoluteActions, ActionSettings, ActionSpace, GripperFrameActions, RelativeActions
from ..actions.fence import Fence
from ..actions.settings import FenceSettings
from ..arms.entry import read_arm
from ..augment.settings import AugmentSettings
from ..data.facts import Robot
from ..data.provenance import Provenance
from ..data.roles import wrist_cameras
from ..field import FieldSettings
from ..fusion.settings import RouteSettings
from ..runtime.plan_queue import Pacing
from ..vla import TokenSettings, VLASettings

PHASE_COUNT = 4
STAGE_ONE = slice(3)  # of the phases


class Purpose(Enum):
    NEW = "new"
    FINE_TUNE = "fine-tune"
    RESUME = "resume"
    LOAD = "load"  # a checkpoint without a dataset


@dataclass(frozen=True)
class CameraRoles:
    scene_cameras: tuple[str, ...]
    wrist_camera: str  # as it is typed
    novel_camera: str | None  # Stage I renders into it, but builds no Gaussians from it
    image_sizes: dict[str, tuple[int, ...]]  # each camera's height and width in training

    @property
    def wrist_cameras(self) -> list[str]:
        return wrist_cameras(self.wrist_camera)

    @property
    def all(self) -> list[str]:
        return [*self.scene_cameras, *self.wrist_cameras]


@dataclass(frozen=True)
class TrainingSettings:
    phase_shares: tuple[float, ...]
    use_depth: bool
    codec_lr: float
    field_lr: float
    policy_lr: float = 0.0
    muon: bool = False
    head_only: bool = False

    @property
    def has_stage_one(self) -> bool:
        return any(self.phase_shares[STAGE_ONE])


@dataclass(frozen=True)
class HostSettings:
    host_entry: dict[str, Any]  # its config
    host_cameras: tuple[str, ...]


@dataclass(frozen=True)
class RunSettings:
    """What holds for one command on one machine. Saved, it would steer whoever loads the checkpoint next."""

    purpose: Purpose = Purpose.LOAD
    rig: str | None = None
    field: str | None = None
    host: str | None = None
    cache_gb: float = 0.0
    precision: str = "auto"
    cuda_graph: bool = True
    on_robot: bool = False
    rig_arm: dict[str, Any] | None = None  # this robot's own kinematics, which replace those that were trained with
    fresh_layers: tuple[str, ...] = ()  # prefixes of the checkpoint's weights that have lost their meaning
    idle_options: tuple[str, ...] = ()  # that were given for a field, or for its training, where there is none

    @property
    def cache_bytes(self) -> int:
        return int(self.cache_gb * 2**30)


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Of a field. The policies that act add to it."""

    type: ClassVar[str] = "vista_field"

    preset: str
    pretrained_backbones: bool
    cameras: CameraRoles
    robot: Robot
    field: FieldSettings
    training: TrainingSettings
    provenance: Provenance
    run: RunSettings = RunSettings()

    def values(self) -> dict[str, Any]:
        """As JSON and in one level, under the names of the options. It leaves out `run`."""
        values: dict[str, Any] = {}
        for part in fields(self):
            if part.name == "run":
                continue
            value = draccus.encode(getattr(self, part.name))
            values |= value if _is_settings(part) else {part.name: value}
        return values

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """The inverse of `values`."""
        nested = {}
        for part in fields(cls):
            if _is_settings(part):
                nested[part.name] = {setting.name: values[setting.name] for setting in fields(part.type)}  # type: ignore[arg-type]
            elif part.name != "run":
                nested[part.name] = values[part.name]
        return draccus.decode(cls, nested)

    @property
    def uses_field(self) -> bool:
        return True

    @property
    def trains_field(self) -> bool:
        return self.uses_field and self.training.has_stage_one

    @property
    def phase_shares(self) -> tuple[float, ...]:
        """Of the phases that this type of policy has."""
        return self.training.phase_shares[STAGE_ONE]

    @property
    def downloads_backbones(self) -> bool:
        return self.pretrained_backbones and self.run.purpose == Purpose.NEW

    @property
    def field_cameras(self) -> list[str]:
        return list(self.cameras.scene_cameras) if self.uses_field else []

    @property
    def geometry_cameras(self) -> list[str]:
        return self.field_cameras

    @property
    def tower_cameras(self) -> list[str]:
        """The cameras whose images the backbone sees."""
        return []

    @property
    def input_cameras(self) -> list[str]:
        return list(dict.fromkeys([*self.geometry_cameras, *self.tower_cameras]))

    @property
    def calibrated_cameras(self) -> list[str]:
        return self.field_cameras


@dataclass(frozen=True, kw_only=True)
class ActingSpec(Spec):
    route: RouteSettings
    tokens: TokenSettings
    n_action_steps: int
    bounds: FenceSettings

    @cached_property
    def fence(self) -> Fence | None:
        bounds, robot = self.bounds, self.robot
        if bounds.fence is None:
            return None
        arms = [read_arm(entry) for entry in ([self.run.rig_arm] if self.run.rig_arm else bounds.fence_arms)]
        # Away from a robot, a checkpoint of format 1 gives the very actions that it always did.
        slows = bounds.hand_depths is not None or self.run.on_robot
        return Fence(bounds.fence, bounds.hand_depths, arms, robot.state_names, robot.action_names, slows)

    @cached_property
    def pacing(self) -> Pacing:
        robot = self.robot
        blended = tuple(robot.takes_targets and not is_gripper for is_gripper in robot.gripper_values)
        in_background = self.run.on_robot and robot.takes_targets and robot.fps is not None
        return Pacing(self.n_action_steps, robot.fps, blended, in_background)

    @property
    def uses_field(self) -> bool:
        return self.route.scene == "gaussians"

    @property
    def phase_shares(self) -> tuple[float, ...]:
        return self.training.phase_shares

    @property
    def geometry_cameras(self) -> list[str]:
        return self.cameras.all if self.route.scene == "vggt" else self.field_cameras


@dataclass(frozen=True, kw_only=True)
class VLASpec(ActingSpec):
    type: ClassVar[str] = "vistavla"

    vla: VLASettings
    actions: ActionSettings
    augment: AugmentSettings

    @property
    def tower_cameras(self) -> list[str]:
        return self.cameras.wrist_cameras if self.route.geometry_as_tokens else self.cameras.all

    @property
    def calibrated_cameras(self) -> list[str]:
        return self.tower_cameras if self.route.scene == "depth" else self.field_cameras

    @property
    def first_wrist_image(self) -> int | None:
        """Its index among the tower's, which end in the wrists'."""
        wrists = self.cameras.wrist_cameras
        return len(self.tower_cameras) - len(wrists) if wrists else None

    @property
    def skips_pauses(self) -> bool:
        """Only positions can be left out of a chunk without changing where the rest lead."""
        return self.augment.skip_pauses and self.robot.takes_targets

    @cached_property
    def action_space(self) -> ActionSpace:
        actions, robot = self.actions, self.robot
        if not actions.gripper_frame:
            kind = RelativeActions if actions.relative_actions else AbsoluteActions
            return kind(actions, robot.state_dim, robot.action_dim)
        assert actions.arm is not None and robot.fps is not None
        arm = read_arm(self.run.rig_arm or actions.arm)
        return GripperFrameActions(actions, arm, robot.action_names, self.vla.chunk_size / robot.fps, self.fence)


@dataclass(frozen=True, kw_only=True)
class FusionSpec(ActingSpec):
    type: ClassVar[str] = "vista_fusion"

    host: HostSettings

    @property
    def tower_cameras(self) -> list[str]:
        return list(self.host.host_cameras)


SPECS: dict[str, type[Spec]] = {kind.type: kind for kind in (Spec, VLASpec, FusionSpec)}


def _is_settings(part: Any) -> bool:
    return is_dataclass(part.type) and part.name not in ("provenance", "run")
