"""Changes to a training sample that leave its right action as it was."""

from dataclasses import replace

import torch
from torch import Tensor

from ..tokens.merge import Tokens, take
from .scene import COLOR_SCALE

_KEPT_RADIUS, _RAMP = 0.03, 0.02  # metres around the gripper, seen from above
_STRETCH_FROM, _STRETCH = 0.08, (-0.16, 0.64)  # metres; shares of the distance beyond that
_WAVE_NUMBER = 10.0  # radians a metre
_TABLE_THICKNESS = 0.008  # metres above the lower quartile of heights
_DRIFT = (0.15, 0.15, 0.5)  # of all tokens together, as shares of the warp's height

_STRAY_THINGS, _STRAY_TOKENS = 4, 6  # things, and tokens for each
_STRAY_RANGE, _STRAY_SIZE, _STRAY_HEIGHT = 0.12, 0.02, 0.05  # metres
_TINT, _BACKGROUND_RANGE = 0.15, 0.3  # in RGB from 0 to 1


def warp_surroundings(tokens: Tokens, base_from_gripper: Tensor, height: float) -> Tokens:
    """Move the table, and all that is away from the gripper, up or down by about `height` metres, and the latter nearer
    or farther. Everything also drifts a little.

    Otherwise a policy reads an object's height off the table, and knows only the distances that it was shown.
    """
    gripper, centers = base_from_gripper[:, None, :3, 3], tokens.centers
    heading, phase, level, stretch, sink = torch.rand(5, len(centers), 1, device=centers.device)
    x, y, z = (centers - gripper).unbind(-1)
    radius, heading = x.hypot(y), 2 * torch.pi * heading

    on_table = z < z.quantile(0.25, 1, keepdim=True) + _TABLE_THICKNESS
    wave = (_WAVE_NUMBER * (x * heading.cos() + y * heading.sin()) + 2 * torch.pi * phase).sin()
    beyond = ((radius - _KEPT_RADIUS) / _RAMP).clamp(0, 1)
    z = z + height * (beyond * (0.6 * wave + 2.4 * level - 1.2) - on_table * (1.55 * sink - 0.35))
    scale = 1 + (_STRETCH[0] + stretch * (_STRETCH[1] - _STRETCH[0])) * (1 - _STRETCH_FROM / radius).clamp(min=0)
    drift = height * centers.new_tensor(_DRIFT) * torch.randn_like(gripper)
    return replace(tokens, centers=gripper + drift + torch.stack([scale * x, scale * y, z], -1))


def with_clutter(tokens: Tokens, base_from_gripper: Tensor) -> Tokens:
    """Tint the table, and scatter made-up things around the gripper: real features, in random colours.

    Otherwise a policy takes whatever is new for the nearest thing that it knows. The last three features are colours.
    """
    features, centers, sizes = vars(tokens).values()
    batch, shape = len(sizes), (len(sizes), _STRAY_THINGS, _STRAY_TOKENS)
    models = torch.multinomial(sizes**-2, _STRAY_THINGS * _STRAY_TOKENS, replacement=True)  # objects merge least
    with torch.device(sizes.device):
        middles = base_from_gripper[:, None, None, :2, 3] + _STRAY_RANGE * torch.randn(batch, _STRAY_THINGS, 1, 2)
        heights = centers[..., 2].quantile(0.25, 1)[:, None, None, None] + _STRAY_HEIGHT * torch.rand(*shape, 1)
        places = torch.cat([middles + _STRAY_SIZE * torch.randn(*shape, 2), heights], -1)
        colors = torch.rand(batch, _STRAY_THINGS, 1, 3) * (1 - 0.3 * torch.rand(*shape, 1))
    colors = torch.cat(
        [_tinted(features[..., -3:] / COLOR_SCALE + 0.5, centers[..., :2] / 0.2), colors.flatten(1, 2)], 1
    )
    features = torch.cat([features, take(features, models)], 1)
    return Tokens(
        torch.cat([features[..., :-3], COLOR_SCALE * (colors - 0.5)], -1),
        torch.cat([centers, places.flatten(1, 2)], 1),
        torch.cat([sizes, sizes.gather(1, models)], 1),
    )


def tint_backgrounds(images: Tensor) -> Tensor:
    """Of images (B, I, 3, H, W)."""
    axes = [torch.linspace(0, 0.8, side, device=images.device) for side in images.shape[-2:]]
    return _tinted(images.flatten(0, 1).flatten(2).mT, torch.cartesian_prod(*axes)).mT.reshape(images.shape)


def _tinted(colors: Tensor, places: Tensor) -> Tensor:
    """Shift the colours (B, N, 3) that are near the batch's usual one, in a patch of each unit square of `places`."""
    background = (colors - colors[:, ::7].flatten(0, 1).median(0).values).abs().sum(-1) < _BACKGROUND_RANGE
    with torch.device(colors.device):
        patch = ((places + torch.rand(len(colors), 1, 2)) % 1 < 0.6).all(-1)
        shift = _TINT * (torch.randn(len(colors), 1, 1) + 0.5 * torch.randn(len(colors), 1, 3))
    return (colors + (background & patch)[..., None] * shift).clamp(0, 1)
