"""The plane sweep."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Cameras, invert, matvec, transform_points


def cost_volume(features: Tensor, cameras: Cameras, depths: Tensor) -> Tensor:
    """How well each pixel matches the other views at each candidate depth, averaged over those views.

    Takes features (B, V, C, H, W), cameras (B, V) of that size and depths (D,) in metres; gives (B, V, D, H, W).
    Correlating all pixel pairs and then sampling the scalars equals warping the features, with C times less to sample.
    """
    batch, views, channels, height, width = features.shape
    flat, rays = features.flatten(3), cameras.rays()
    volumes = [features.new_zeros(batch, height * width, len(depths), dtype=depths.dtype) for _ in range(views)]
    for first in range(views):
        for second in range(first + 1, views):
            scores = (flat[:, first].mT @ flat[:, second]).to(depths.dtype)
            for own, other, table in ((first, second, scores), (second, first, scores.mT)):
                grid = _epipolar_grid(cameras.positions[:, own], rays[:, own], cameras[:, other], depths)
                samples = F.grid_sample(table.reshape(-1, 1, height, width), grid, align_corners=False)
                volumes[own] = volumes[own] + samples.view_as(volumes[own])
    return torch.stack(volumes, 1).mT.unflatten(-1, (height, width)) / (channels**0.5 * max(views - 1, 1))


def _epipolar_grid(origin: Tensor, rays: Tensor, other: Cameras, depths: Tensor) -> Tensor:
    """Where `origin` (B, 3) + `rays` (B, N, 3) * `depths` lands in the other image: (B*N, 1, D, 2) in [-1, 1]."""
    other_from_base = invert(other.base_from_camera)
    start = matvec(other.intrinsics, transform_points(other_from_base, origin[:, None]))
    step = matvec(other.intrinsics, matvec(other_from_base[:, :3, :3], rays))
    x, y, z = (start[..., None] + step[..., None] * depths).unbind(-2)
    height, width = other.size
    grid = torch.stack([(x / z + 0.5) * (2 / width) - 1, (y / z + 0.5) * (2 / height) - 1], -1)
    return torch.where(z[..., None] > 1e-6, grid, 2).flatten(0, 1)[:, None]
