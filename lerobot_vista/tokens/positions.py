"""Positional encodings: how a network is told where a point is."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry import invert, transform_points

WAVELENGTHS = (1.6, 0.8, 0.4, 0.2)  # metres
RADII = (0.015, 0.04, 0.1, 0.3)  # metres

_LINEAR_RANGE = 0.1  # metres; a coordinate is compressed beyond this
_FINE_RANGE = 0.03  # metres; an offset saturates beyond this

# The made-up coordinates of image tokens.
_IMAGE_SPACING = 0.15
_IMAGE_SIDE = 0.8


@dataclass(frozen=True)
class PositionalEncoding:
    in_base: bool  # in the robot's base frame
    from_gripper: bool  # in the gripper's frame; with `in_base`, also from the gripper along the base's axes
    wavelengths: tuple[float, ...] = WAVELENGTHS
    radii: tuple[float, ...] = RADII

    @property
    def channels(self) -> int:
        fourier_channels = 3 + 6 * len(self.wavelengths)
        radial_channels = 3 + 4 * len(self.radii)
        channels = 0
        if self.in_base:
            channels += fourier_channels
        if self.from_gripper:
            channels += radial_channels
        if self.in_base and self.from_gripper:
            channels += radial_channels
        return channels

    def __call__(self, points: Tensor, base_from_gripper: Tensor | None) -> Tensor:
        """Base-frame points (B, N, 3) and gripper poses (B, 4, 4) to (B, N, channels)."""
        parts = [self._fourier(points) if self.in_base else points[..., :0]]
        if self.from_gripper:
            if base_from_gripper is None:
                raise ValueError("This policy places what it sees from the gripper, so it needs the gripper's pose.")
            parts.append(self.radial(transform_points(invert(base_from_gripper), points)))
            if self.in_base:
                parts.append(self.radial(points - base_from_gripper[:, None, :3, 3]))
        return torch.cat(parts, -1)

    def _fourier(self, points: Tensor) -> Tensor:
        phases = torch.cat([points * (2 * math.pi / wavelength) for wavelength in self.wavelengths], -1)
        return torch.cat([(points * (1 / _LINEAR_RANGE)).asinh(), phases.sin(), phases.cos()], -1)

    def radial(self, offsets: Tensor) -> Tensor:
        """Direction and nearness at several scales. Nothing repeats, so a far object never passes for a near one."""
        distance = offsets.norm(dim=-1, keepdim=True)
        directions = [offsets * (2 / (distance + radius)) for radius in self.radii]
        nearness = [2 * (-distance / radius).exp() - 1 for radius in self.radii]
        return torch.cat([*directions, (offsets / _FINE_RANGE).tanh(), *nearness], -1)


# For `patch_positions`. No checkpoint records these wavelengths, so they must never follow the ones above.
PLAIN = PositionalEncoding(in_base=True, from_gripper=False, wavelengths=(1.6, 0.8, 0.4, 0.2))
NO_POSITIONS = PositionalEncoding(in_base=False, from_gripper=False)


def patch_positions(maps: Tensor, first_image: int = 0) -> Tensor:
    """Points (B, I * h * w, 3) that stand for the image, row and column of each token of (B, I, h, w, C)."""
    batch, images, *sides = maps.shape[:4]
    axes = [_IMAGE_SIDE * (torch.arange(side, device=maps.device) + 0.5) / side - _IMAGE_SIDE / 2 for side in sides]
    numbers = torch.arange(first_image, first_image + images, device=maps.device)
    return torch.cartesian_prod(_IMAGE_SPACING * numbers, *axes).expand(batch, -1, -1)
