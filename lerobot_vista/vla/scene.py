"""From scene views to the tokens that a route reads."""

import torch
from torch import Tensor

from ..field import GaussianField
from ..field.encoder import Encoding
from ..field.field import pool
from ..geometry import Views
from ..tokens.merge import Tokens, merge_tokens, merged_count
from ..tokens.sampling import entropy_tokens, farthest_tokens
from .settings import TokenSettings

_SAMPLERS = {"farthest": farthest_tokens, "entropy": entropy_tokens}
REDUCTIONS = ("merge", *_SAMPLERS)

COLOR_CHANNELS = 3
COLOR_SCALE = 6.0  # gives colours about the spread of a feature's channels
_BACKGROUND_WEIGHT = 0.005  # of a pixel in its cell, beside 1 for the foreground
_MEDIAN_STRIDE = 4  # pixels


def scene_tokens(field: GaussianField, views: Views, settings: TokenSettings) -> Tokens:
    return reduced(*pooled_tokens(field, views, settings), settings)


def cell_tokens(field: GaussianField, views: Views, settings: TokenSettings) -> Tokens:
    features, centers = pooled_tokens(field, views, settings)
    return Tokens(features, centers, torch.ones_like(centers[..., 0]))


def pooled_tokens(field: GaussianField, views: Views, settings: TokenSettings) -> tuple[Tensor, Tensor]:
    """Features (B, N, C) and centres (B, N, 3).

    With `token_colors`, the features end in how much of a cell is foreground, and in that part's share of its colour.
    So its colour says nothing of the table's, and its centre is a small object's and not that of the table around it.
    """
    if not settings.token_colors:
        return field.pooled(views)
    encoding = field.encoder(views)
    logits = field.foreground_logits(encoding)
    if logits is None:
        return _by_unusual_colors(field, views, encoding)
    foreground = logits.sigmoid()[:, :, None]
    features, centers = field.pooled(views, encoding, foreground + _BACKGROUND_WEIGHT)
    shares_and_colors = pool(torch.cat([foreground / 2, foreground * views.images], 2), None)
    return torch.cat([features, COLOR_SCALE * shares_and_colors], -1), centers


def reduced(features: Tensor, centers: Tensor, settings: TokenSettings) -> Tokens:
    if settings.reduction in _SAMPLERS:
        count = merged_count(features.shape[1], settings.merge_target)
        return _SAMPLERS[settings.reduction](features, centers, count)
    return merge_tokens(
        features, centers, settings.merge_target, locality=settings.merge_locality, window=settings.merge_window
    )


def _by_unusual_colors(field: GaussianField, views: Views, encoding: Encoding) -> tuple[Tensor, Tensor]:
    """A field of checkpoint format 1 finds no background. Its cells lean towards pixels unlike the median colour."""
    distances = (views.images - _median_colors(views.images)).square().sum(2, keepdim=True)
    weights = distances + _BACKGROUND_WEIGHT
    features, centers = field.pooled(views, encoding, weights)
    colors = COLOR_SCALE * (pool(views.images, weights) - 0.5)
    return torch.cat([features, colors], -1), centers


def _median_colors(images: Tensor) -> Tensor:
    """Images (B, V, 3, H, W) to (B, V, 3, 1, 1)."""
    ordered = images[..., ::_MEDIAN_STRIDE, ::_MEDIAN_STRIDE].flatten(-2).sort().values
    return ordered[..., ordered.shape[-1] // 2, None, None]
