"""Gaussians, and what a camera sees of them."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Gaussians:
    """Each covariance is R diag(scales²) Rᵀ, where R is the rotation."""

    centers: Tensor  # (B, N, 3), metres in the base frame
    scales: Tensor  # (B, N, 3), standard deviations in metres
    rotations: Tensor  # (B, N, 4), unit wxyz quaternions in the base frame
    opacities: Tensor  # (B, N)
    colors: Tensor  # (B, N, 3)
    features: Tensor | None = None  # (B, N, D)

    def __getitem__(self, index: Any) -> "Gaussians":
        return Gaussians(**{name: value[index] for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Rendering:
    """Colours and features are composited over zero; depth is the mean over what was hit."""

    images: Tensor  # (B, 3, H, W)
    depth: Tensor  # (B, H, W), metres
    alpha: Tensor  # (B, H, W)
    features: Tensor | None  # (B, D, H, W)
