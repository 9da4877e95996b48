"""Other light, and other cameras. Nothing moves, so no label changes."""

import torch
import torch.nn.functional as F
from torch import Tensor

# The most that each changes, either way, as a logarithm.
_BRIGHTNESS = 0.5
_WARMTH = 0.25  # of red, and the reverse of blue
_TINT = 0.05  # of each channel
_EXPOSURE = 0.25  # of each camera
_WHITE_BALANCE = 0.08
_FALLOFF = 0.25  # across a picture
_GAMMA = 0.2

_MAX_NOISE = 0.03
_BLURRED_SHARE = 0.3


def light_gains(count: int, device: torch.device) -> Tensor:
    """(B, 3): the factor by which another light changes each channel."""
    brightness = _either_way(_BRIGHTNESS, (count, 1), device)
    warmth = _either_way(_WARMTH, (count, 1), device) * torch.linspace(1, -1, 3, device=device)
    return (brightness + warmth + _either_way(_TINT, (count, 3), device)).exp()


def relit(images: Tensor) -> Tensor:
    """Images (B, V, 3, H, W) under one light for each sample, through a camera of its own for each view."""
    count, views, _, height, width = images.shape
    device = images.device
    each_view = (count, views, 1, 1, 1)
    falloff = F.interpolate(_either_way(_FALLOFF, (count, views, 3, 3), device), (height, width), mode="bilinear")
    camera = _either_way(_EXPOSURE, each_view, device) + _either_way(_WHITE_BALANCE, (count, views, 3, 1, 1), device)
    images = images * light_gains(count, device)[:, None, :, None, None] * camera.exp() * falloff[:, :, None].exp()
    images = images.clamp(0, 1) ** _either_way(_GAMMA, each_view, device).exp()

    blurred = F.avg_pool2d(images.flatten(0, 1), 3, stride=1, padding=1, count_include_pad=False).view_as(images)
    blur = (1 - torch.rand(each_view, device=device) / _BLURRED_SHARE).clamp(min=0)
    noise = _MAX_NOISE * torch.rand(each_view, device=device) * torch.randn_like(images)
    return (images.lerp(blurred, blur) + noise).clamp(0, 1)


def _either_way(most: float, shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(-most, most)
