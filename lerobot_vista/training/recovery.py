"""Samples that start off the demonstrated path, or after a missed grasp, with actions that lead back to it.

The way back is made of demonstrated poses alone, so it suits any task: a grasp from the side, a wipe or a push.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..actions import GripperFrameActions
from ..augment.displace import (
    finger_masks,
    from_moved_wrist,
    random_displacements,
    random_grips,
    random_rises,
    with_moved_hand,
)
from ..data.trajectories import Trajectories
from ..geometry import compose, invert
from ..geometry.transforms import move_vector, rigid
from ..spec import VLASpec
from ..vla import Inputs
from ..vla.keypose import DemonstratedKeypose
from ..vla.scene import GREY

_RETURN_SECONDS = 0.6
_SHARE_MISSED = 0.1  # of the samples on the way to a grasp
_TWIST_LEVER = 0.03  # metres: it turns a twist about the gripper's axis into a misalignment

# Near a keypose, a misaligned gripper backs away along the path, and lines up before it goes on. Lengths are in metres.
_TOLERANCE = 0.008
_BACKING_SLOPE = 2  # of the misalignment beyond that
_MAX_BACKING = 0.045
_MISS = _TOLERANCE + _MAX_BACKING / _BACKING_SLOPE  # as a misalignment: a grasp that missed is begun again
_LOOK_BACK_SECONDS = 4.0
_NEAR = 0.08
_ALIGNING_SPEED = 0.07  # metres a second
_MAX_ALIGNING_SECONDS = 0.5


@dataclass(frozen=True)
class Lesson:
    inputs: Inputs
    targets: Tensor  # (B, T, output_dim)
    is_pad: Tensor  # (B, T)


class Recovery:
    """For a policy with keyposes. Poses are on the CPU."""

    def __init__(self, spec: VLASpec, trajectories: Trajectories) -> None:
        assert isinstance(spec.action_space, GripperFrameActions)
        self._spec = spec
        self._space = spec.action_space
        self._trajectories = trajectories
        self._poses = self._space.pose(trajectories.states)
        positions = self._poses[:, :3, 3]
        self._segments = trajectories.segments(positions)
        self._distances = (positions - positions[self._segments.lasts]).norm(dim=1)  # from each row's keypose
        self._gripper = spec.robot.gripper_values.index(True)
        self._is_holding = self._segments.is_closed & ~trajectories.is_gripping
        self._closing_gap = trajectories.closing_gap(self._is_holding)

    def lesson(self, inputs: Inputs, rows: Tensor) -> Lesson:
        """For the frames at `rows` (B,), some of them displaced, and some after a missed grasp."""
        segments = self._segments
        moves = random_displacements(segments.is_closed[rows])
        may_move = segments.is_finished[rows] & segments.has_keypose[rows] & ~self._trajectories.is_gripping[rows]
        inputs = replace(inputs, rise=random_rises(len(rows)).to(inputs.state.device))
        is_reaching = may_move & segments.ends_in_grip[rows] & ~segments.is_closed[rows]
        has_missed = is_reaching & (torch.rand(len(rows)) < _SHARE_MISSED)
        return self.displaced(inputs, rows, moves * may_move[:, None], has_missed)

    def displaced(self, inputs: Inputs, rows: Tensor, moves: Tensor, has_missed: Tensor) -> Lesson:
        """With each gripper displaced by a translation and a rotation vector (B, 6), and closed on nothing where it
        `has_missed` (B,)."""
        device = inputs.state.device
        displacement = rigid(*moves.split(3, 1))
        start = compose(self._poses[rows], displacement)
        misalignment = moves[:, :2].norm(dim=1) + _TWIST_LEVER * moves[:, 5].abs()
        inputs = self._seen_from(inputs, rows, displacement.to(device), moves.any(1).to(device))
        if self._closing_gap is not None:
            inputs = self._regripped(inputs, rows, has_missed, self._closing_gap)
            misalignment = misalignment.maximum(_MISS * has_missed)
        targets, is_pad = self._way_back(rows, start, misalignment)

        move = self._to_keypose(rows, start)
        flags = (self._segments.has_keypose, self._segments.ends_in_grip, self._segments.is_finished)
        keypose = DemonstratedKeypose(move.to(device), *(flag[rows].to(device) for flag in flags))
        return Lesson(replace(inputs, keypose=keypose), targets.to(device), is_pad.to(device))

    def _way_back(self, rows: Tensor, start: Tensor, misalignment: Tensor) -> tuple[Tensor, Tensor]:
        """The network's targets from poses (B, 4, 4). Past a finished episode's end they hold its last pose, so that
        the arm learns to stop. Past a correction's they are padding."""
        fps, steps = self._trajectories.fps, torch.arange(self._spec.vla.chunk_size)
        rejoined = self._rejoined(rows, (_BACKING_SLOPE * (misalignment - _TOLERANCE)).clamp(0, _MAX_BACKING))
        aligning_seconds = (misalignment / _ALIGNING_SPEED).clamp(max=_MAX_ALIGNING_SECONDS)
        delays = (fps * aligning_seconds * (self._distances[rejoined] < _NEAR)).long()
        actions, is_past_end = self._trajectories.chunks(rejoined, (steps - delays[:, None]).clamp(min=0))

        offset = move_vector(compose(invert(self._poses[rejoined]), start))
        remaining = (1 - (steps + 1) / (_RETURN_SECONDS * fps)).clamp(min=0)
        offsets = remaining[:, None] * offset[:, None]
        goals = compose(self._space.pose(actions), rigid(*offsets.split(3, -1)))
        targets = self._space.encode_poses(start, goals, actions, self._trajectories.states[rows])
        return targets, is_past_end & ~self._segments.is_finished[self._trajectories.ends[rows] - 1, None]

    def _rejoined(self, rows: Tensor, clearances: Tensor) -> Tensor:
        """The latest rows, up to these and in their segments, that are `clearances` (B,) metres from the keypose."""
        steps_back = torch.arange(round(_LOOK_BACK_SECONDS * self._trajectories.fps))
        earlier = (rows[:, None] - steps_back).maximum(self._segments.firsts[rows, None])
        shortfalls = (clearances[:, None] - self._distances[earlier]).clamp(min=0)
        return earlier.gather(1, shortfalls.argmin(1, keepdim=True))[:, 0]

    def _seen_from(self, inputs: Inputs, rows: Tensor, displacement: Tensor, is_moved: Tensor) -> Inputs:
        """Fixed cameras' images, where a policy reads any, stay as they are."""
        pose, scene, images = inputs.base_from_gripper, inputs.scene, inputs.images
        assert pose is not None
        if scene is not None and self._spec.uses_field:
            scene = with_moved_hand(scene, pose, displacement, self._segments.is_closed[rows].to(pose.device))
        if images is not None and (first_wrist := self._spec.first_wrist_image) is not None:
            fixed, wrists = images.tensor_split([first_wrist], 1)
            moved = self._moved_wrists(wrists, inputs.state, rows, displacement)
            images = torch.cat([fixed, moved.where(is_moved.view(-1, 1, 1, 1, 1), wrists)], 1)
        return replace(inputs, base_from_gripper=compose(pose, displacement), scene=scene, images=images)

    def _moved_wrists(self, wrists: Tensor, openings: Tensor, rows: Tensor, displacement: Tensor) -> Tensor:
        """Images (B, I, 3, H, W) after the displacement, or blank where that cannot be known."""
        moved = torch.full_like(wrists, GREY)
        if self._spec.vla.wrist_projection is None:
            return moved
        projection = displacement.new_tensor(self._spec.vla.wrist_projection)
        fingers, is_known = finger_masks(wrists[:, 0], openings)
        is_known &= ~self._segments.is_closed[rows].to(is_known)  # nothing tells what it holds from what lies below
        ahead = self._to_keypose(rows, self._poses[rows])[:, 2].clamp(min=0).to(displacement)
        moved[is_known, 0] = from_moved_wrist(wrists[:, 0], fingers, projection, displacement, ahead)[is_known]
        return moved

    def _regripped(self, inputs: Inputs, rows: Tensor, has_missed: Tensor, closing_gap: tuple[float, float]) -> Inputs:
        """After a miss, the wrist's images are blanked, since they show open fingers."""
        states = self._trajectories.states[rows]
        is_holding = self._is_holding[rows]
        states[:, self._gripper] = random_grips(states[:, self._gripper], has_missed, is_holding, *closing_gap)
        images = inputs.images
        if images is not None and (first_wrist := self._spec.first_wrist_image) is not None:
            images = images.clone()
            images[has_missed, first_wrist:] = GREY
        return replace(inputs, state=self._space.encode_state(states).to(inputs.state), images=images)

    def _to_keypose(self, rows: Tensor, start: Tensor) -> Tensor:
        """The moves (B, 6) from poses (B, 4, 4)."""
        return move_vector(compose(invert(start), self._poses[self._segments.lasts[rows]]))
