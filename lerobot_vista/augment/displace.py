"""A sample as it would look with the gripper a little off the demonstrated path.

A person's demonstrations hold few mistakes, so a policy that strays has seen nothing like it. Tokens have places, and
so can be shown from another pose; `training.recovery` gives the way back.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import compose, invert, transform_points
from ..geometry.resample import average_pool
from ..tokens import Tokens

_SHARE_OPEN = 0.7  # of the samples
_SHARE_CLOSED = 0.45
_SPREADS = (0.015, 0.015, 0.015, 0.05, 0.05, 0.25)  # metres along the gripper's axes, then radians about them
_CLOSED_TWIST = 0.3  # of the spread about the gripper's own axis
_SCALES = (0.3, 2.2)  # of those spreads
_SHARE_RAISED = 0.4
_RISES = (-0.03, 0.1)  # metres

# Shares of the way from a demonstrated hold to a shut gripper.
_EMPTY = (0.8, 1.0)  # the fingers may meet before they reach their target
_STILL_HELD = (0.0, 0.4)  # a thing may be gripped on a narrower side, or give way
_SHARE_TIGHTER = 0.2  # of the samples that hold something

# The space that moves with a gripper, in metres. Its z axis points out between the fingertips.
_FINGERTIPS = 0.03
_HAND_RADIUS = 0.08
_HAND_FLARE = 0.5  # metres of radius for each metre back from the fingertips
_HELD_RADIUS = 0.1
_HELD_REACH = 0.02
_FADE = 0.02

_UNLIKE = 0.1  # of a channel's range, from a camera's median colour
_MEDIAN_STRIDE = 3  # pixels
_SAME_OPENING = 0.15  # in normalised units
_LEAST_WITNESSES = 3
_AGREEMENT = 0.8  # of those
_MASK_SIDE = 5  # pixels
_MASK_THRESHOLD = 0.25
_FILL_CELLS = 16  # along each side
_MIN_DEPTH = 0.01  # metres


def random_displacements(is_closed: Tensor) -> Tensor:
    """(B, 6): a translation and a rotation vector in the gripper's frame, which are zero for some samples."""
    count = len(is_closed)
    is_displaced = torch.rand(count) < torch.where(is_closed, _SHARE_CLOSED, _SHARE_OPEN)
    scales = torch.empty(count).uniform_(*_SCALES) * is_displaced
    moves = torch.randn(count, 6) * torch.tensor(_SPREADS) * scales[:, None]
    moves[is_closed, 5] *= _CLOSED_TWIST
    return moves


def random_rises(count: int) -> Tensor:
    """(B, 1) metres by which the gripper and all that it sees are higher together, which changes no action. A policy
    then trusts its height only as far as its cameras agree."""
    return torch.empty(count, 1).uniform_(*_RISES) * (torch.rand(count, 1) < _SHARE_RAISED)


def random_grips(openings: Tensor, has_missed: Tensor, is_holding: Tensor, tightest: float, shut: float) -> Tensor:
    """Openings (B,) with the gripper closed on nothing where it `has_missed`, and some holds tighter than they were."""
    empty = tightest + (shut - tightest) * torch.empty_like(openings).uniform_(*_EMPTY)
    tighter = openings + (shut - openings) * torch.empty_like(openings).uniform_(*_STILL_HELD)
    is_tighter = is_holding & (torch.rand_like(openings) < _SHARE_TIGHTER)
    return empty.where(has_missed, tighter.where(is_tighter, openings))


def with_moved_hand(scene: Tokens, base_from_gripper: Tensor, displacement: Tensor, is_closed: Tensor) -> Tokens:
    """The tokens of the hand, and of what it holds, follow a displacement (B, 4, 4). The others stay."""
    points = transform_points(invert(base_from_gripper), scene.centers)
    sideways, ahead = points[..., :2].norm(dim=-1), points[..., 2]
    is_hand = _faded(-_FINGERTIPS - ahead) * _faded(_HAND_RADIUS - _HAND_FLARE * ahead - sideways)
    is_held = is_closed[:, None] * _faded(_HELD_REACH - ahead) * _faded(_HELD_RADIUS - sideways)
    moved = transform_points(compose(base_from_gripper, displacement), points)
    return replace(scene, centers=scene.centers.lerp(moved, is_hand.maximum(is_held)[..., None]))


def finger_masks(images: Tensor, openings: Tensor) -> tuple[Tensor, Tensor]:
    """Where wrist images (B, 3, H, W) show the fingers (B, 1, H, W), and whether that is known (B,).

    Fingers are what stands out at the same pixels in all the samples with the same `openings` (B, S).
    """
    usual_color = images[..., ::_MEDIAN_STRIDE, ::_MEDIAN_STRIDE].transpose(0, 1).flatten(1).median(1).values
    stands_out = ((images - usual_color[:, None, None]).abs().amax(1, keepdim=True) > _UNLIKE).float()
    is_witness = ((openings[:, None] - openings).abs().amax(-1) < _SAME_OPENING).float()
    witnesses = is_witness.sum(1, keepdim=True)
    agreement = (is_witness @ stands_out.flatten(1) / witnesses).view_as(stands_out)
    masks = F.avg_pool2d(stands_out * (agreement > _AGREEMENT), _MASK_SIDE, 1, _MASK_SIDE // 2, count_include_pad=False)
    return masks > _MASK_THRESHOLD, witnesses[:, 0] >= _LEAST_WITNESSES


def from_moved_wrist(
    images: Tensor, fingers: Tensor, projection: Tensor, displacement: Tensor, ahead: Tensor
) -> Tensor:
    """Wrist images (B, 3, H, W) after a displacement (B, 4, 4), if all but the `fingers` lay in the plane that is
    `ahead` (B,) metres in front of the fingertips. `projection` (3, 4) is as for `vla.keypose.Glimpse`."""
    plane = torch.zeros(len(images), 4, 3, device=images.device)  # from homogeneous coordinates within it
    plane[:, 0, 0] = plane[:, 1, 1] = plane[:, 3, 2] = 1
    plane[:, 2, 2] = ahead
    old_from_new = projection @ plane @ torch.linalg.inv(projection @ invert(displacement) @ plane)

    identity = torch.eye(2, 3, device=images.device).expand(len(images), -1, -1)
    pixels = F.pad(F.affine_grid(identity, list(images.shape), align_corners=False), (0, 1), value=1)
    sources = pixels @ old_from_new.mT[:, None]
    grid = sources[..., :2] / sources[..., 2:].clamp(min=_MIN_DEPTH)
    edge = 1 - 1 / min(images.shape[-2:])  # what comes into view repeats the border
    moved = F.grid_sample(_painted_over(images, fingers), grid.clamp(-edge, edge), align_corners=False)
    return images.where(fingers, moved).clamp(0, 1)


def _painted_over(images: Tensor, mask: Tensor) -> Tensor:
    """With the colours around the mask in place of those within it."""
    seen = (~mask).float()
    cells = average_pool(torch.cat([images * seen, seen], 1), (_FILL_CELLS, _FILL_CELLS))
    sums, shares = F.avg_pool2d(cells, _MASK_SIDE, 1, _MASK_SIDE // 2).split([3, 1], 1)
    surroundings = F.interpolate(sums / shares.clamp(min=1e-3), images.shape[-2:], mode="bilinear")
    return surroundings.where(mask, images)


def _faded(metres_inside: Tensor) -> Tensor:
    return (metres_inside / _FADE).clamp(0, 1)
