"""Finding the surface that things stand on, and giving it another look."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Views

_BLACK_LEVEL = 0.04  # added to each channel, so that noise in the dark has no hue
_CHROMA_BINS = 32
_CHROMA_RANGE = 1.6  # of the logarithm of red over green, and of blue over green, either way
_COMMON = 0.15  # of the pixels that the commonest chroma has
_BRIGHT_QUANTILE = 0.8
_BRIGHTER = 0.25  # in the logarithm; what is darker than the background may be a shadow on it
_STANDING = 0.012  # metres above the background
_STRIDE = 5  # between the pixels that statistics are taken from

_PLAIN_SHARE = 0.3  # of new looks
_WAVES = 3  # in each layer of a pattern
_LAYERS = 2
_WAVELENGTHS = (0.02, 0.3)  # metres
_SHARPNESSES = (1.0, 12.0)
_OWN_PATTERN = 3.0  # median absolute deviations of brightness; a greater change is a shadow or a mark, and stays
_FARTHEST = 5.0  # metres along a ray


def background_by_color(images: Tensor) -> Tensor:
    """(B, V, H, W): true for each camera's commonest colours in images (B, V, 3, H, W), and for shadows on them.

    A mat or a mark of another colour is no background, however flat it lies.
    """
    red, green, blue = (images + _BLACK_LEVEL).log().unbind(2)
    rows, columns = (_chroma_bin(channel - green) for channel in (red, blue))
    cameras = torch.arange(images.shape[1], device=images.device)[:, None, None]
    bins = (cameras * _CHROMA_BINS + rows) * _CHROMA_BINS + columns
    counts = bins.flatten().bincount(minlength=len(cameras) * _CHROMA_BINS**2).float()
    density = F.avg_pool2d(counts.view(-1, _CHROMA_BINS, _CHROMA_BINS), 3, stride=1, padding=1)
    is_common = (density > _COMMON * density.amax((1, 2), keepdim=True)).flatten()[bins]

    brightness = _brightness(images)
    return is_common & (brightness < _quantile(brightness, is_common, _BRIGHT_QUANTILE) + _BRIGHTER)


def background_of(views: Views) -> tuple[Tensor, Tensor | None]:
    """The mask (B, V, H, W), and with depth where each pixel's ray meets the background's level (B, V, H, W, 2).

    Depth also keeps out of it whatever stands on the background, even in its very colour.
    """
    mask = background_by_color(views.images)
    if views.depth is None:
        return mask, None
    measured = views.depth > 0
    heights = views.cameras.unproject(views.depth)[..., 2].view_as(mask)
    level = _quantile(heights, mask & measured, 0.5).nanmean(1, keepdim=True)
    is_low = measured & (heights < level + _STANDING)
    is_near_low = F.max_pool2d(is_low.float(), 3, stride=1, padding=1) > 0  # stereo fattens what stands
    is_standing = measured & ~is_near_low & level.isfinite()

    rays = views.cameras.rays().unflatten(2, views.cameras.size)
    origins = views.cameras.positions[:, :, None, None]
    distances = ((level - origins[..., 2]) / rays[..., 2]).nan_to_num().clamp(0, _FARTHEST)
    return mask & ~is_standing, (origins + distances[..., None] * rays)[..., :2]


def repainted(images: Tensor, mask: Tensor, positions: Tensor | None) -> Tensor:
    """Images (B, V, 3, H, W) whose `mask` has a random colour, or a pattern laid over `positions` in metres."""
    brightness = _brightness(images)
    shading = (brightness - _quantile(brightness, mask, 0.5)).nan_to_num()
    own_range = _OWN_PATTERN * _quantile(shading.abs(), mask, 0.5).nan_to_num()
    erased = (2 * torch.rand(len(images), 1, 1, 1, device=images.device)).clamp(max=1)
    shading = shading - erased * shading.clamp(-own_range, own_range)

    colors = _random_colors(len(images), images.device)
    if positions is not None:
        is_patterned = torch.rand(len(images), 1, 1, 1, device=images.device) > _PLAIN_SHARE
        for _ in range(_LAYERS):
            coverage = is_patterned * _random_pattern(positions)
            colors = colors + coverage[:, :, None] * (_random_colors(len(images), images.device) - colors)
    return torch.where(mask[:, :, None], colors * shading.exp()[:, :, None], images).clamp(0, 1)


def _chroma_bin(log_ratio: Tensor) -> Tensor:
    return ((log_ratio / _CHROMA_RANGE + 1) * _CHROMA_BINS / 2).long().clamp(0, _CHROMA_BINS - 1)


def _brightness(images: Tensor) -> Tensor:
    """Its logarithm."""
    return (images.mean(2) + _BLACK_LEVEL).log()


def _quantile(maps: Tensor, mask: Tensor, quantile: float) -> Tensor:
    """(B, V, 1, 1) of each view's values within the mask, or NaN where it is empty."""
    values = maps.masked_fill(~mask, torch.nan).flatten(2)[..., ::_STRIDE]
    return values.nanquantile(quantile, dim=2)[..., None, None]


def _random_colors(count: int, device: torch.device) -> Tensor:
    """(B, 1, 3, 1, 1), from grey to vivid."""
    grey, saturation = torch.rand(2, count, 1, 1, 1, 1, device=device)
    return grey + saturation * (torch.rand(count, 1, 3, 1, 1, device=device) - grey)


def _random_pattern(positions: Tensor) -> Tensor:
    """(B, V, H, W) from 0 to 1: a few waves of about one length, cut off at a random level."""
    count = len(positions)
    with torch.device(positions.device):
        shortest, longest = _WAVELENGTHS
        wavelengths = shortest * (longest / shortest) ** torch.rand(count, 1, 1)
        frequencies = 2 * torch.pi / wavelengths * F.normalize(torch.randn(count, 2, _WAVES), dim=1)
        phases = 2 * torch.pi * torch.rand(count, 1, _WAVES)
        amplitudes = F.normalize(torch.rand(count, _WAVES, 1), dim=1)
        level = torch.rand(count, 1, 1) * _LAYERS - 0.5
        sharpness = torch.empty(count, 1, 1).uniform_(*_SHARPNESSES)
    waves = (positions.reshape(count, -1, 2) @ frequencies + phases).sin() @ amplitudes
    return (sharpness * (waves - level)).sigmoid().view(positions.shape[:-1])
