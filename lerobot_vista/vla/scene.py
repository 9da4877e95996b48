"""From scene views to the tokens that a route reads."""

from dataclasses import replace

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
_COLOR_SCALE = 6.0  # gives colours about the spread of a feature's channels
GREY = 0.5  # also the colour of a blanked image

_BACKGROUND_WEIGHT = 0.003  # of a pixel, beside 1 for the foreground
_FAINT = 0.02  # the share of foreground at which a cell's features have faded by half
_ROOM = (0.6, 0.7)  # shares of the field's range, between which the foreground fades out

_COLOR_FLOOR = 0.005
_MEDIAN_STRIDE = 4  # pixels


def scene_tokens(field: GaussianField, views: Views, settings: TokenSettings) -> Tokens:
    return reduced(cell_tokens(field, views, settings), field, settings)


def cell_tokens(field: GaussianField, views: Views, settings: TokenSettings) -> Tokens:
    """One for each 4x4 pixels. With `token_colors`, its features end in a colour."""
    encoding = field.encoder(views)
    if _weighs_foreground(field, settings):
        return _foreground_cells(field, views, encoding)
    features, centers = (
        _by_unusual_colors(field, views, encoding) if settings.token_colors else field.pooled(views, encoding)
    )
    return Tokens(features, centers, torch.ones_like(centers[..., 0]))


def reduced(cells: Tokens, field: GaussianField, settings: TokenSettings) -> Tokens:
    if settings.reduction in _SAMPLERS:
        count = merged_count(cells.features.shape[1], settings.merge_target)
        return _SAMPLERS[settings.reduction](cells.features, cells.centers, count)
    return merge_tokens(
        cells.features,
        cells.centers,
        settings.merge_target,
        locality=settings.merge_locality,
        window=settings.merge_window,
        weights=cells.sizes if _weighs_foreground(field, settings) else None,
    )


def colors_of(tokens: Tokens) -> Tensor:
    """(..., 3) in [0, 1], of tokens that have `token_colors`."""
    return tokens.features[..., -COLOR_CHANNELS:] / _COLOR_SCALE + GREY


def with_colors(tokens: Tokens, colors: Tensor) -> Tokens:
    """The inverse of `colors_of`."""
    features = torch.cat([tokens.features[..., :-COLOR_CHANNELS], _COLOR_SCALE * (colors - GREY)], -1)
    return replace(tokens, features=features)


def _weighs_foreground(field: GaussianField, settings: TokenSettings) -> bool:
    return settings.token_colors and field.to_foreground is not None


def _foreground_cells(field: GaussianField, views: Views, encoding: Encoding) -> Tokens:
    """A cell's size is its share of foreground, and its colour and centre are those of that part. So the table's look
    reaches no policy, and the table merges into a few tokens."""
    start, end = (share * field.encoder.settings.far for share in _ROOM)
    in_workspace = ((end - encoding.depth) / (end - start)).clamp(0, 1)
    weights = (field.foreground_logits(encoding).sigmoid().square() * in_workspace)[:, :, None]
    features, centers = field.pooled(views, encoding, weights + _BACKGROUND_WEIGHT)
    shares = pool(weights, None)
    colors = _COLOR_SCALE * pool(weights * (views.images - GREY), None)
    features = torch.cat([features * shares, colors], -1) / (shares + _FAINT)
    return Tokens(features, centers, shares[..., 0] + _BACKGROUND_WEIGHT)


def _by_unusual_colors(field: GaussianField, views: Views, encoding: Encoding) -> tuple[Tensor, Tensor]:
    """A field of checkpoint format 1 finds no background. Its cells lean towards pixels unlike the median colour."""
    distances = (views.images - _median_colors(views.images)).square().sum(2, keepdim=True)
    weights = distances + _COLOR_FLOOR
    features, centers = field.pooled(views, encoding, weights)
    colors = _COLOR_SCALE * (pool(views.images, weights) - GREY)
    return torch.cat([features, colors], -1), centers


def _median_colors(images: Tensor) -> Tensor:
    """Images (B, V, 3, H, W) to (B, V, 3, 1, 1)."""
    ordered = images[..., ::_MEDIAN_STRIDE, ::_MEDIAN_STRIDE].flatten(-2).sort().values
    return ordered[..., ordered.shape[-1] // 2, None, None]
