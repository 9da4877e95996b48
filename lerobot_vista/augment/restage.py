"""RGB-D views as they would look from elsewhere.

From a fixed rig, a network learns the depth of the table by heart and stands every object on it. Restaged views leave
it only one way to be right: matching the cameras against each other.
"""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry.cameras import Cameras, Size, Views
from ..geometry.transforms import compose, rigid

_ROTATION_PER_SHIFT = 1.2  # radians for each metre
_MIN_MEASURED = 0.5  # of a view's pixels
_MIN_BACKGROUND_DEPTH = 1  # metres, for pixels without a measurement
_HOLE_RADIUS = 2  # pixels
_SUPERSAMPLING = 2  # so that a surface that comes nearer shows no cracks
_FILL_RADII = (6, 12, 24)  # pixels
_MAX_DEPTH = 100  # metres
_LEVELS_PER_METRE = 1e4  # of the z-buffer
_INDEX_BITS = 32


@torch.no_grad()
def restage(views: Views, shift: float, share: float = 1.0) -> Views:
    """In a `share` of the samples of (B, V) views, move each camera by up to `shift` metres and a matching rotation.

    Pixels that no camera saw repeat the background beside them, and have no depth. A sample with little measured depth
    stays as it is.
    """
    if views.depth is None or not shift:
        return views
    measured = views.depth > 0
    usable = measured.float().mean((2, 3)).amin(1) > _MIN_MEASURED
    usable &= torch.rand(len(usable), device=usable.device) < share
    depth = _with_depth_everywhere(views.depth)
    cameras = _randomly_moved(views.cameras, torch.where(usable, shift, 0.0))

    # Draw the points into the moved cameras.
    fine_depth = F.interpolate(depth, scale_factor=_SUPERSAMPLING)
    fine_size = (fine_depth.shape[2], fine_depth.shape[3])
    points = views.cameras.resized(fine_size).unproject(fine_depth)
    point_pixels, point_depth = cameras.project(points)
    shown_point, seen = _shown_points(point_pixels, point_depth, cameras.size)

    # Each new pixel takes the values of the old pixel that its point came from.
    fine_row, fine_column = torch.unravel_index(shown_point, fine_size)
    source = fine_row // _SUPERSAMPLING * depth.shape[-1] + fine_column // _SUPERSAMPLING
    images = views.images.flatten(3).gather(3, source[:, :, None].expand(-1, -1, 3, -1))
    has_depth = seen & measured.flatten(2).gather(2, source)
    new_depth = torch.where(has_depth, point_depth.gather(2, shown_point), 0)
    return Views(images.view_as(views.images), cameras, new_depth.view_as(depth))


def _with_depth_everywhere(depth: Tensor) -> Tensor:
    """A small hole is a shadow of stereo, and so lies at the farthest depth beside it. A large one is far away."""
    beside = F.max_pool2d(depth, 2 * _HOLE_RADIUS + 1, stride=1, padding=_HOLE_RADIUS)
    far_away = depth.amax((2, 3), keepdim=True).clamp(min=_MIN_BACKGROUND_DEPTH)
    return depth.where(depth > 0, beside.where(beside > 0, far_away))


def _randomly_moved(cameras: Cameras, max_shift: Tensor) -> Cameras:
    """Cameras (B, V), each shifted by up to `max_shift` (B,) metres and rotated to match."""
    pose = cameras.base_from_camera
    lengths = max_shift[:, None, None] * torch.rand(2, *pose.shape[:2], 1, device=pose.device)
    directions = F.normalize(torch.randn(2, *pose.shape[:2], 3, device=pose.device), dim=-1)
    translation, rotation = lengths * directions
    camera_from_moved = rigid(translation, _ROTATION_PER_SHIFT * rotation)
    return Cameras(cameras.intrinsics, compose(pose, camera_from_moved), cameras.size)


def _shown_points(pixels: Tensor, depth: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """Of points at `pixels` (B, V, N, 2) and `depth` (B, V, N): the index of the one that each pixel (B, V, H*W)
    shows, and whether that point lands on it rather than filling a hole."""
    z_buffer = _z_buffer(pixels, depth, size)
    seen = z_buffer > 0
    indices = _with_holes_filled(z_buffer) & (2**_INDEX_BITS - 1)
    return indices.flatten(2), seen.flatten(2)


def _z_buffer(pixels: Tensor, depth: Tensor, size: Size) -> Tensor:
    """(B, V, H, W): the nearest point's depth in the high bits and its index in the low ones, or 0 for no point."""
    height, width = size
    x, y = pixels.round().long().unbind(-1)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    slots = torch.where(inside, y * width + x, height * width)  # one spare slot takes all that land outside

    def minimum_by_slot(values: Tensor) -> Tensor:  # in int32, which older Macs need
        minima = values.new_zeros(*values.shape[:2], height * width + 1)
        return minima.scatter_reduce_(2, slots, values, "amin", include_self=False)

    levels = (depth.clamp(0, _MAX_DEPTH) * _LEVELS_PER_METRE).int()
    nearest_level = minimum_by_slot(levels)
    is_nearest = levels == nearest_level.gather(2, slots)
    point_count = depth.shape[-1]
    indices = torch.arange(point_count, dtype=torch.int32, device=depth.device)
    nearest_index = minimum_by_slot(torch.where(is_nearest, indices, point_count))
    packed = (nearest_level.long() << _INDEX_BITS) | nearest_index
    return packed[..., :-1].unflatten(2, size)


def _with_holes_filled(z_buffer: Tensor) -> Tensor:
    """A hole takes the farthest of its neighbours, which is the largest."""
    height, width = z_buffer.shape[-2:]
    for radius in _FILL_RADII:
        padded = F.pad(z_buffer, (radius,) * 4)
        corners = product((0, radius, 2 * radius), repeat=2)
        neighbors = [padded[..., row : row + height, column : column + width] for row, column in corners]
        z_buffer = torch.where(z_buffer > 0, z_buffer, torch.stack(neighbors).amax(0))
    return z_buffer
