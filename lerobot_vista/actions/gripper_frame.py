"""Joint targets as moves of the gripper in its own frame: the same move, wherever on the table it is made."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..arms import Arm
from ..geometry import compose, invert
from ..geometry.transforms import move_vector, rigid
from .fence import Fence
from .settings import ActionSettings
from .spaces import ActionSpace

MOVE_CHANNELS = 6  # a translation, then a rotation vector
MOVE_SPEEDS = (0.0625, 0.375)  # metres and radians a second
MOVE_COMPRESSION = 4.0

_MAX_OUTPUT = 2.0  # about 8 times those speeds


class GripperFrameActions(ActionSpace):
    """The network writes a move and then the values that are not joints, and it reads only those of the state.

    Kinematics run on the CPU, which is the quicker on so few numbers, and exact.
    """

    def __init__(
        self, settings: ActionSettings, arm: Arm, names: Sequence[str], chunk_seconds: float, fence: Fence | None
    ) -> None:
        super().__init__(settings, len(names), len(names))
        self._arm = arm
        self._names = names
        self.joints = [names.index(name) for name in arm.joint_names]
        self.others = [index for index in range(len(names)) if index not in self.joints]
        self.input_dim = len(self.others)
        self.output_dim = MOVE_CHANNELS + len(self.others)

        self._fence = fence
        speeds = torch.tensor(settings.move_speeds).repeat_interleave(3)
        self._linear_range = chunk_seconds * speeds / settings.move_compression
        self._log_scale = math.asinh(settings.move_compression)

    def encode_state(self, state: Tensor) -> Tensor:
        return super().encode_state(state[:, self.others])

    @torch.autocast("cpu", enabled=False)
    def encode(self, actions: Tensor, state: Tensor) -> Tensor:
        return self.encode_poses(self.pose(state.cpu()), self.pose(actions.cpu()), actions, state)

    def encode_poses(self, start: Tensor, goals: Tensor, actions: Tensor, state: Tensor) -> Tensor:
        """As `encode`, but with the gripper going from `start` (B, 4, 4) through `goals` (B, T, 4, 4)."""
        moves = move_vector(compose(invert(start[:, None]), goals))
        others = self.action_range.normalized((actions - self.origin(state))[..., self.others])
        return torch.cat([self._compressed(moves).to(actions), others], -1)

    def pose(self, joints: Tensor) -> Tensor:
        """The gripper's (..., 4, 4), for states or actions."""
        return self._arm.base_from_gripper(joints, self._names)

    @torch.autocast("cpu", enabled=False)
    def decode(self, outputs: Tensor, state: Tensor) -> Tensor:
        """Within the arm's limits. The gripper goes no farther outside the fence than it already is."""
        device = outputs.device
        outputs, state = outputs.float().cpu(), state.cpu()
        translation, rotation = self._expanded(outputs.clamp(-_MAX_OUTPUT, _MAX_OUTPUT)).split(3, -1)
        start = self.pose(state[:, None])
        goals = compose(start, rigid(translation, rotation))
        if self._fence is not None:
            goals[..., :3, 3] = self._fence.nearest_points(goals[..., :3, 3], start[..., :3, 3])

        steps = outputs.new_empty(*outputs.shape[:2], self.action_dim)
        steps[..., self.joints] = self._joint_steps(goals, state)
        steps[..., self.others] = self.action_range.unnormalized(outputs[..., MOVE_CHANNELS:])
        return (steps + self.origin(state)).to(device)

    def _joint_steps(self, goals: Tensor, state: Tensor) -> Tensor:
        """From `state` to poses (B, T, 4, 4), in the arm's unit."""
        arm = self._arm
        angles = arm.angles(state[:, None], self._names).expand(-1, goals.shape[1], -1)
        reached = arm.chain.reach(goals, arm.flange_from_gripper.float(), angles, self._limits(angles))
        return (reached - angles) / arm.scale.to(angles)

    def _limits(self, angles: Tensor) -> Tensor:
        """(2, ..., J). Where the zero is uncertain, a joint may read past a limit, and must not be jerked back."""
        lower, upper = self._arm.limits.to(angles)
        if not self._arm.trusted_zero:
            lower, upper = lower.minimum(angles), upper.maximum(angles)
        return torch.stack([lower, upper])

    def _compressed(self, moves: Tensor) -> Tensor:
        return (moves / self._linear_range.to(moves.device)).asinh() / self._log_scale

    def _expanded(self, targets: Tensor) -> Tensor:
        return (targets[..., :MOVE_CHANNELS] * self._log_scale).sinh() * self._linear_range.to(targets.device)
