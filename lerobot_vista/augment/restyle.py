"""The same scene on another table, in other light."""

import torch
from torch import Tensor

from .background import background_by_color, repainted
from .light import relit

_REPAINTED_SHARE = 0.7  # of samples
_PICTURE_METRES = 0.4  # that a picture without calibration is taken to span


def restyled(images: Tensor, background: Tensor, positions: Tensor | None) -> Tensor:
    """Images (B, V, 3, H, W) that still agree with each other, given what `background_of` their views gives."""
    is_repainted = torch.rand(len(images), 1, 1, 1, device=images.device) < _REPAINTED_SHARE
    return relit(repainted(images, background & is_repainted, positions))


def restyled_apart(images: Tensor) -> Tensor:
    """Images (B, V, 3, H, W) that need not agree with each other."""
    background = background_by_color(images)
    axes = [torch.linspace(0, _PICTURE_METRES, side, device=images.device) for side in images.shape[-2:]]
    positions = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).expand(*background.shape, 2)
    return restyled(images, background, positions)
