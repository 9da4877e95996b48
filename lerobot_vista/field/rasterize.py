"""A differentiable Gaussian rasteriser in plain PyTorch, with gsplat's conventions and thresholds.

It lists the pixel-Gaussian pairs that matter, sorts them by pixel and depth, and composites them with one
`embedding_bag`. Time and memory follow the number of pairs, never pixels times Gaussians.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Cameras, invert, transform_points
from .gaussians import Gaussians

NEAR_PLANE = 0.05  # metres
BLUR = 0.3  # square pixels added to each footprint, so that no Gaussian falls between pixels
MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.999
MIN_TRANSMITTANCE = 1e-4


def rasterize(gaussians: Gaussians, values: Tensor, cameras: Cameras) -> tuple[Tensor, Tensor, Tensor]:
    """Composite per-Gaussian `values` (B, N, C). Returns maps (B, H, W, C), summed depth and alpha (B, H, W)."""
    shape = (len(values), *cameras.size)
    pixel_count = shape[0] * shape[1] * shape[2]
    splats, depths = project(gaussians, cameras)
    owners, pixels, x, y = _visible_pairs(splats.detach(), depths.detach(), shape)

    alphas = _alphas(_take(owners, *splats.flatten(1)), x, y)
    starts = _segment_starts(pixels, pixel_count)
    weights = alphas * _transmittance(alphas, pixels, starts)
    table = torch.cat([values, depths[..., None], torch.ones_like(depths[..., None])], -1).flatten(0, 1)
    maps = F.embedding_bag(owners, table, starts, mode="sum", per_sample_weights=weights).view(*shape, -1)
    return maps[..., :-2], maps[..., -2], maps[..., -1]


def project(gaussians: Gaussians, cameras: Cameras) -> tuple[Tensor, Tensor]:
    """Splats (6, B, N), whose rows are x, y, the inverse covariance's xx, xy and yy, and opacity; and depths (B, N)."""
    camera_from_base = invert(cameras.base_from_camera)
    x, y, depths = transform_points(camera_from_base, gaussians.centers).unbind(-1)
    z = depths.clamp(min=NEAR_PLANE)
    axes = camera_from_base[:, :3, :3].permute(1, 2, 0)[..., None]  # the camera's x, y and z: (3, 3, B, 1)
    rotations = gaussians.rotations.permute(2, 0, 1).contiguous()
    scales = gaussians.scales.permute(2, 0, 1).contiguous()

    means, spreads = [], []
    for axis, (offset, extent) in enumerate(zip((x, y), cameras.size[::-1], strict=True)):
        focal, middle = cameras.intrinsics[:, axis, axis, None], cameras.intrinsics[:, axis, 2, None]
        means.append(focal * offset / z + middle)
        # The projection is linearised no further than 15% outside the image, where it would blow up.
        slope = (means[-1].clamp(-0.15 * extent - 0.5, 1.15 * extent - 0.5) - middle) / focal
        spreads.append(scales * _unrotate(rotations, focal / z * (axes[axis] - slope * axes[2])))
    xx, yy = (spread.square().sum(0) + BLUR for spread in spreads)
    xy = (spreads[0] * spreads[1]).sum(0)
    determinant = (xx * yy - xy * xy).clamp(min=BLUR**2)
    return torch.stack([*means, yy / determinant, -xy / determinant, xx / determinant, gaussians.opacities]), depths


def _unrotate(quaternions: Tensor, vectors: Tensor) -> Tensor:
    """Rotate (3, ...) vectors by the inverse of (4, ...) unit quaternions."""
    twice_cross = 2 * _cross(vectors, quaternions[1:])
    return vectors + quaternions[0] * twice_cross + _cross(twice_cross, quaternions[1:])


def _cross(first: Tensor, second: Tensor) -> Tensor:
    """Along the first axis, where `torch.linalg.cross` is not vectorised."""
    (a, b, c), (x, y, z) = first, second
    return torch.stack([b * z - c * y, c * x - a * z, a * y - b * x])


def _alphas(splats: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
    """How much of pixel (x, y) each of the splats (6, P) covers."""
    mean_x, mean_y, xx, xy, yy, opacity = splats
    dx, dy = x - mean_x, y - mean_y
    return (opacity * torch.exp(-0.5 * (xx * dx * dx + yy * dy * dy) - xy * dx * dy)).clamp(max=MAX_ALPHA)


def _visible_pairs(splats: Tensor, depths: Tensor, shape: tuple[int, int, int]) -> list[Tensor]:
    """Gaussian index, pixel index, x and y (P,) of each pair that shows, sorted by pixel and then front to back."""
    batch, height, width = shape
    splats = splats.flatten(1)
    depth, order = depths.flatten().sort(stable=True)
    mean_x, mean_y, xx, xy, yy, opacity = _take(order, *splats)

    # Each splat reaches MIN_ALPHA on an ellipse. List the rows it spans, then the pixels it spans in each row.
    reach = 2 * (opacity / MIN_ALPHA).log()
    flatness = xx * yy - xy * xy
    splat, y = _spans(
        mean_y, torch.where((depth > NEAR_PLANE) & (reach > 0), (reach * xx / flatness).sqrt(), -1), height
    )
    owners, mean_x, mean_y, xx, xy, reach, flatness = _take(splat, order, mean_x, mean_y, xx, xy, reach, flatness)
    dy = y - mean_y
    row, x = _spans(mean_x - xy * dy / xx, (reach * xx - flatness * dy * dy).clamp(min=0).sqrt() / xx, width)

    row_pixels = ((owners // depths.shape[1] * height + y) * width).int()
    pixels, by_pixel = (row_pixels.index_select(0, row) + x.int()).sort(stable=True)
    row, x = _take(by_pixel, row, x.to(splats.dtype))
    (owners, y), pixels = _take(row, owners, y.to(splats.dtype)), pixels.long()

    alphas = _alphas(_take(owners, *splats), x, y)
    left = _transmittance(alphas, pixels, _segment_starts(pixels, batch * height * width)) * (1 - alphas)
    return _take((left > MIN_TRANSMITTANCE).nonzero()[:, 0], owners, pixels, x, y)


def _take(index: Tensor, *columns: Tensor) -> list[Tensor]:
    return [column.index_select(0, index) for column in columns]


def _spans(middles: Tensor, radii: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Every integer in [0, limit) within each interval, and the index of that interval."""
    first, last = (middles - radii).ceil().clamp(0, limit), (middles + radii).floor().clamp(-1, limit - 1)
    counts = (last - first + 1).nan_to_num(0).clamp(min=0).long()
    intervals = torch.repeat_interleave(counts)
    shift = first.long() - (counts.cumsum(0) - counts)
    return intervals, torch.arange(len(intervals), device=counts.device) + shift.index_select(0, intervals)


def _segment_starts(pixels: Tensor, pixel_count: int) -> Tensor:
    counts = torch.bincount(pixels, minlength=pixel_count)
    return counts.cumsum(0) - counts


def _transmittance(alphas: Tensor, pixels: Tensor, starts: Tensor) -> Tensor:
    """The light that reaches each pair: an exclusive product of 1 - alpha within each pixel, as a sum of logs."""
    logs = (1 - alphas).log()
    # Taking each pixel's total back out keeps the running sum near zero, where float32 is precise.
    totals = logs.new_zeros(len(starts)).index_add_(0, pixels, logs.detach())
    running = F.pad(logs, (1, 0)).index_add(0, starts[1:], -totals[:-1]).cumsum(0)
    return (running[:-1] - running.index_select(0, starts).index_select(0, pixels)).exp()
