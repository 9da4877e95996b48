"""Changes to a training sample that leave its right action as it was."""

from dataclasses import replace

import torch
from torch import Tensor

from ..tokens import Tokens

_KEPT_RADIUS, _RAMP = 0.03, 0.02  # metres around the gripper, seen from above
_STRETCH_FROM, _STRETCH = 0.08, (-0.16, 0.64)  # metres; shares of the distance beyond that
_WAVE_NUMBER = 10.0  # radians a metre
_TABLE_THICKNESS = 0.008  # metres above the lower quartile of heights


def warp_surroundings(tokens: Tokens, base_from_gripper: Tensor, height: float) -> Tokens:
    """Keep what is at the gripper, and move the rest: up or down by about `height` metres, and nearer or farther.

    Otherwise a policy reads an object's height off the table, and knows only the distances that it was shown.
    """
    gripper, centers = base_from_gripper[:, None, :3, 3], tokens.centers
    heading, phase, level, stretch, sink = torch.rand(5, len(centers), 1, device=centers.device)
    x, y, z = (centers - gripper).unbind(-1)
    radius, heading = x.hypot(y), 2 * torch.pi * heading

    on_table = z < z.quantile(0.25, 1, keepdim=True) + _TABLE_THICKNESS
    wave = (_WAVE_NUMBER * (x * heading.cos() + y * heading.sin()) + 2 * torch.pi * phase).sin()
    beyond = ((radius - _KEPT_RADIUS) / _RAMP).clamp(0, 1)
    z = z + height * (beyond * (0.6 * wave + 2.4 * level - 1.2) - on_table * (1.3 * sink - 0.3))
    scale = 1 + (_STRETCH[0] + stretch * (_STRETCH[1] - _STRETCH[0])) * (1 - _STRETCH_FROM / radius).clamp(min=0)
    return replace(tokens, centers=gripper + torch.stack([scale * x, scale * y, z], -1))
