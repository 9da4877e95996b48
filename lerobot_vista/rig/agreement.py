"""How well posed cameras agree about the scene, and the small move of one that would make them agree best.

Each pixel is carried into the other cameras at its measured depth. Where no camera measures depth, it is taken to lie
on the table: a plane near the base's z = 0, which the robust losses let objects stand out from.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import least_squares
from torch import Tensor
from torchvision.transforms.functional import gaussian_blur

from ..geometry import Cameras, Views, compose
from .lenses import as_pose

_COLOR_NOISE, _DEPTH_NOISE = 0.03, 0.01  # relative
_OCCLUDED = 0.05  # relative depth
_STRIDE = 3  # one pixel in this many is used for fitting
_PRIOR = 300.0  # makes a move of 1 cm or 0.6 degrees cost as much as a few outlying pixels


@dataclass(frozen=True)
class Transfer:
    """The pixels of one camera, seen from another. All are (frames, pixels)."""

    landed: Tensor  # known, and inside the other image
    known: Tensor
    own_gray: Tensor
    other_gray: Tensor
    depth_gap: Tensor  # relative; 0 where the other camera has no depth


def _log_gap(own: Tensor, other: Tensor) -> Tensor:
    """Relative differences in brightness, less the difference in exposure."""
    gap = (own + 0.05).log() - (other + 0.05).log()
    return gap - gap.median() if len(gap) else gap


@dataclass(frozen=True)
class Scene:
    gray: Tensor  # (frames, V, H, W)
    depth: Tensor  # the same; 0 where unmeasured
    cameras: Cameras  # (frames, V)
    table: tuple[float, ...] = (0.0, 0.0, 0.0)  # z = a x + b y + c

    @classmethod
    def of(cls, views: Views) -> "Scene":
        gray = views.images.mean(-3).double()
        cameras = Cameras(
            views.cameras.intrinsics.double(), views.cameras.base_from_camera.double(), views.cameras.size
        )
        return cls(
            gaussian_blur(gray, [7, 7], [1.2, 1.2]), 0 * gray if views.depth is None else views.depth.double(), cameras
        )

    @cached_property
    def measures_depth(self) -> bool:
        return bool(self.depth.any())

    def surface(self, view: int, stride: int = 1) -> tuple[Tensor, Tensor]:
        """A camera's depths (frames, pixels), measured or the table's, and their points (frames, pixels, 3)."""
        cameras = self.cameras[:, view]
        origins, rays = cameras.positions[:, None], cameras.rays(stride)
        if self.measures_depth:
            depth = self.depth[:, view].flatten(1)[:, ::stride]
        else:
            normal = rays.new_tensor([-self.table[0], -self.table[1], 1])
            depth = ((self.table[2] - origins @ normal) / (rays @ normal)).nan_to_num(0, 0, 0).clamp(min=0)
        return depth, origins + rays * depth[..., None]

    def pairs(self, view: int | None = None) -> Iterator[tuple[int, int]]:
        """Ordered pairs of cameras, or those with `view` in them."""
        return (pair for pair in permutations(range(self.gray.shape[1]), 2) if view is None or view in pair)

    def transfer(self, own: int, other: int, stride: int = _STRIDE) -> Transfer:
        depth, points = self.surface(own, stride)
        pixels, expected = self.cameras[:, other].project(points)
        grid = (pixels / (pixels.new_tensor(self.cameras.size[::-1]) - 1) * 2 - 1)[:, None]
        maps = torch.stack([self.gray[:, other], self.depth[:, other], self.depth[:, other] > 0], 1)
        gray, measured, solid = F.grid_sample(maps, grid, padding_mode="border", align_corners=True)[:, :, 0].unbind(1)
        known = depth > 0
        gap = torch.where(solid > 0.999, measured / expected.clamp(min=1e-6) - 1, 0)
        return Transfer(
            known & (grid[:, 0].abs() < 1).all(-1), known, self.gray[:, own].flatten(1)[:, ::stride], gray, gap
        )

    def overlap(self, own: int, other: int) -> float | None:
        """The share of one camera's surface that lies in the other's image."""
        transfer = self.transfer(own, other)
        return (transfer.landed.sum() / transfer.known.sum()).item() if transfer.known.any() else None

    def agreement(self, view: int | None = None) -> float:
        """The share of pixels that match in colour and depth, beyond those that would match in colour by chance."""
        shares = []
        for pair in self.pairs(view):
            transfer = self.transfer(*pair)
            mask = transfer.landed & (transfer.depth_gap.abs() < _OCCLUDED)
            own, other = transfer.own_gray[mask], transfer.other_gray[mask]
            shuffled = other[torch.randperm(len(other), generator=torch.Generator().manual_seed(0))]
            true, chance = ((-(_log_gap(own, gray) / _COLOR_NOISE).square()).exp().sum() for gray in (other, shuffled))
            shares.append(((true - chance) / mask.numel()).item())
        return float(np.mean(shares))

    def with_poses(self, views: list[int], poses: Tensor) -> "Scene":
        changed = self.cameras.base_from_camera.clone()
        changed[:, views] = poses
        return replace(self, cameras=replace(self.cameras, base_from_camera=changed))

    def refined(self, view: int | None) -> tuple["Scene", np.ndarray]:
        """Fit the table and the pose of `view`. Also returns that camera's move: rotation vector, then translation."""

        def moved(changes: np.ndarray) -> Scene:
            scene = replace(self, table=tuple(np.add(self.table, changes[6:])))
            if view is None:
                return scene
            return scene.with_poses(
                [view], compose(self.cameras.base_from_camera[:, [view]], torch.tensor(as_pose(changes[:6])))
            )

        def residuals(values: np.ndarray) -> np.ndarray:
            changes[free] = values
            scene, parts = moved(changes), [torch.tensor(_PRIOR * changes[:6])]
            for pair, mask in masks.items():
                transfer = scene.transfer(*pair)
                parts.append(_log_gap(transfer.own_gray[mask], transfer.other_gray[mask]) / _COLOR_NOISE)
                parts += [transfer.depth_gap[mask] / _DEPTH_NOISE] * self.measures_depth
            return torch.cat(parts).numpy()

        changes, free = np.zeros(9), np.array([view is not None] * 6 + [not self.measures_depth] * 3)
        # Which pixels count is settled before each pass, so the cost is smooth within it.
        for _ in range(2 * free.any()):
            transfers = {
                pair: moved(changes).transfer(*pair) for pair in self.pairs(view if self.measures_depth else None)
            }
            masks = {pair: t.landed & (t.depth_gap.abs() < _OCCLUDED) for pair, t in transfers.items()}
            changes[free] = least_squares(
                residuals, changes[free], loss="cauchy", x_scale=0.01, ftol=1e-3, max_nfev=12
            ).x
        return moved(changes), changes[:6]
