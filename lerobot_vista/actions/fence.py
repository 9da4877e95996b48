"""The fence: a box that each gripper stays in, with a floor that its whole hand stays above."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arms import Arm
from ..geometry import compose, transform_points
from .settings import Corners

_RING_POINTS = 8
HAND_POINTS = _RING_POINTS + 1

_HAND_RADIUS = 0.06  # metres: of a ring that holds open fingers, and of a ball that holds a joint
_FIRST_MOVING_JOINT = 2  # those before it are the shoulder, which stays with the base
_SLACK = 0.001  # metres, for the error of inverse kinematics
_PULL_BACK = 0.01  # metres; an arm that lags or sags would otherwise creep out by a little on every tick
_ASTRAY = 0.01  # metres outside: a move that would go farther is not only corrected, but also slowed
_SLOW_STEP = 0.05  # radians
_STEP_PER_CLEARANCE = 5.0  # radians more for each metre between the hand and the fence
_ROUNDING = 1e-5  # metres
_SAMPLE_SPACING = 0.03  # radians between the poses at which a move is checked
_MAX_SAMPLES = 200


def extents(arm: Arm, angles: Tensor) -> Tensor:
    """How far an arm reaches (..., 6 + HAND_POINTS) at angles (..., J), in metres. Farther out is greater in each.

    They are the gripper's position, its negated position, and the negated heights of the points of the hand's hull:
    a ring around the fingertips, and then the lowest joint.
    """
    frames = arm.chain.frames(angles)
    points = transform_points(frames[..., -1, :, :], _gripper_and_ring(arm).to(frames))
    gripper, ring = points[..., 0, :], points[..., 1:, 2]
    joints = frames[..., min(_FIRST_MOVING_JOINT, angles.shape[-1] - 1) :, 2, 3]
    return torch.cat([gripper, -gripper, -ring, _HAND_RADIUS - joints.amin(-1, keepdim=True)], -1)


def _gripper_and_ring(arm: Arm) -> Tensor:
    """Points (1 + _RING_POINTS, 3) in the flange's frame. The ring's axis runs from the flange to the gripper."""
    gripper = arm.flange_from_gripper[:3, 3].float()
    axis = F.normalize(gripper, dim=0) if gripper.any() else torch.tensor([0.0, 0, 1])
    across = F.normalize(torch.linalg.cross(axis, torch.eye(3)[axis.abs().argmin()]), dim=0)
    turns = torch.arange(_RING_POINTS)[:, None] * math.tau / _RING_POINTS
    ring = turns.cos() * across + turns.sin() * torch.linalg.cross(axis, across)
    return gripper + F.pad(_HAND_RADIUS * ring, (0, 0, 1, 0))


class Fence:
    """An arm that is well outside may go no farther out, but is not pulled in. It works on the CPU."""

    def __init__(
        self,
        corners: Corners,
        hand_depths: Sequence[float] | None,
        arms: Sequence[Arm],
        state_names: Sequence[str],
        action_names: Sequence[str],
        slows: bool = True,
    ) -> None:
        lowest, highest = torch.tensor(corners)
        depths = torch.tensor(hand_depths or [math.inf] * HAND_POINTS)
        self._limits = torch.cat([highest, -lowest, depths - lowest[2]])  # of `extents`
        self._slows = slows  # the steps that end near it
        self.arms = arms
        self._state_names = state_names
        self._action_names = action_names

    def nearest_points(self, points: Tensor, start: Tensor) -> Tensor:
        """To `points` (..., 3), for a gripper that is now at `start` (..., 3)."""
        highest, lowest = self._limits[:3], -self._limits[3:6]
        return points.clamp(start.minimum(lowest), start.maximum(highest))

    @torch.autocast("cpu", enabled=False)
    def enforce(self, actions: Tensor, state: Tensor) -> Tensor:
        """Joint targets (B, T, A) whose path from `state` (B, S) stays inside. Those that do already are unchanged."""
        fenced, state = actions.float().cpu().clone(), state.float().cpu()
        for arm in self.arms:
            wanted = arm.angles(fenced, self._action_names)
            allowed = self._allowed_path(arm, arm.angles(state, self._state_names), wanted)
            joints = [self._action_names.index(name) for name in arm.joint_names]
            fenced[..., joints] += (allowed - wanted) / arm.scale.float()
        return fenced.to(actions.device)

    def _allowed_path(self, arm: Arm, start: Tensor, targets: Tensor) -> Tensor:
        """Angles (B, T, J), from `start` (B, J). Between targets, an arm is taken to move straight in joint space."""
        lower, upper = arm.limits.float()
        joint_limits = torch.stack([lower.minimum(start), upper.maximum(start)])
        targets = targets.clamp(*joint_limits[:, :, None])  # as a driver would, which changes the pose

        previous = torch.cat([start[:, None], targets[:, :-1]], 1)
        reached = extents(arm, _line(previous, targets))
        present = reached[:, 0, 0]
        limits = present.where(present > self._limits + _PULL_BACK, self._limits)
        excess = reached - limits[:, None, None]
        longest_steps = _longest_steps(excess) if self._slows else torch.full_like(targets[..., :1], math.inf)
        if (excess <= _ROUNDING).all() and ((targets - previous).abs() <= longest_steps).all():
            return targets

        limits_on_the_way = (limits + _SLACK).maximum(present + _ROUNDING)
        path = [start]
        for target, longest_step in zip(targets.unbind(1), longest_steps.unbind(1), strict=True):
            goal = _nearest_inside(arm, target, limits, joint_limits)
            goal = _shortened(path[-1], goal, longest_step)
            stop = _farthest_inside(arm, path[-1], goal, limits_on_the_way)
            path.append(_nearest_inside(arm, stop, limits, joint_limits))  # takes back the slack
        return torch.stack(path[1:], 1)


def _nearest_inside(arm: Arm, angles: Tensor, limits: Tensor, joint_limits: Tensor) -> Tensor:
    """Angles (B, J) that shift the gripper back inside without turning it, so that it slides along the fence."""
    excess = (extents(arm, angles) - limits).clamp(min=0)
    is_outside = excess.amax(-1, keepdim=True) > _ROUNDING
    if not is_outside.any():
        return angles
    beyond_highest, beyond_lowest, hand_below = excess.split([3, 3, HAND_POINTS], -1)
    shift = beyond_lowest.maximum(F.pad(hand_below.amax(-1, keepdim=True), (2, 0))) - beyond_highest

    flange_from_gripper = arm.flange_from_gripper.float()
    goal = compose(arm.chain.base_from_flange(angles), flange_from_gripper)
    goal[:, :3, 3] += shift
    shifted = arm.chain.reach(goal, flange_from_gripper, angles, joint_limits)
    return shifted.where(is_outside, angles)


def _longest_steps(excess: Tensor) -> Tensor:
    """Radians (B, T, 1) for steps whose samples lie `excess` (B, T, K, E) beyond the limits.

    Fast joints lag more than slow ones, so an arm keeps to a line only at a low speed.
    """
    clearance = -excess[:, :, -1].amax(-1, keepdim=True)
    is_astray = (excess > _ASTRAY).flatten(2).any(2, keepdim=True)
    return _SLOW_STEP + (_STEP_PER_CLEARANCE * clearance.clamp(min=0)).masked_fill(is_astray, 0)


def _shortened(start: Tensor, goal: Tensor, longest_step: Tensor) -> Tensor:
    step = (goal - start).abs().amax(-1, keepdim=True)
    return start.lerp(goal, (longest_step / step).clamp(max=1))


def _farthest_inside(arm: Arm, start: Tensor, end: Tensor, limits: Tensor) -> Tensor:
    """The angles (B, J) on the line from `start` to `end` at which the arm would first leave the `limits`."""
    samples = _line(start, end)
    inside = (extents(arm, samples[:, 1:]) <= limits[:, None]).all(-1)
    last = inside.cumprod(1).sum(1)
    return samples[torch.arange(len(samples)), last]


def _line(start: Tensor, end: Tensor) -> Tensor:
    """Angles (..., K, J) from `start` to `end` (..., J), both included."""
    intervals = math.ceil((end - start).abs().max().item() / _SAMPLE_SPACING)
    shares = torch.linspace(0, 1, 1 + min(max(intervals, 1), _MAX_SAMPLES))
    return start[..., None, :].lerp(end[..., None, :], shares[:, None])
