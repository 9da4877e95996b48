"""Pinhole cameras and posed images. Pixel centres lie on integers, as in OpenCV."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .transforms import invert, matvec, transform_points

type Size = tuple[int, int]  # height, width

OPENCV_FROM_OPENGL = np.diag([1.0, -1.0, -1.0, 1.0])  # camera axes; it is its own inverse


def window_intrinsics(intrinsics: Tensor, corner: Tensor, zoom: Tensor) -> Tensor:
    """Intrinsics (..., 3, 3) after cutting `corner` (..., 2) pixels off the left and top, then zooming x and y."""
    result = intrinsics.clone()
    result[..., :2, :2] *= zoom[..., None]
    result[..., :2, 2] = (intrinsics[..., :2, 2] + 0.5 - corner) * zoom - 0.5
    return result


def resize_intrinsics(intrinsics: Tensor, source: Size, target: Size) -> Tensor:
    """Intrinsics (..., 3, 3) after resizing the whole image."""
    zoom = torch.cat([intrinsics.new_full((1,), target[axis] / source[axis]) for axis in (1, 0)])
    return window_intrinsics(intrinsics, torch.zeros_like(zoom), zoom)


def check_intrinsics(intrinsics: Tensor, size: Size, name: str) -> None:
    """Raise unless every (..., 3, 3) matrix can describe an image of this size."""
    matrices = intrinsics.reshape(-1, 9).cpu().numpy()  # NumPy is the quicker on a few small matrices
    fx, cx, fy, cy = matrices[:, [0, 2, 4, 5]].T
    fixed = matrices[:, [1, 3, 6, 7, 8]] - [0, 0, 0, 0, 1]
    if not (np.isfinite(matrices).all() and abs(fixed).max() < 1e-4 and min(fx.min(), fy.min()) > 0):
        raise ValueError(
            f"{name} is not a camera matrix. Give [fx, 0, cx, 0, fy, cy, 0, 0, 1] with positive focal lengths."
        )
    if not ((cx > 1) & (cx < size[1] - 1) & (cy > 1) & (cy < size[0] - 1)).all():
        raise ValueError(
            f"{name} puts the principal point at or beyond the edge of the {size[1]}x{size[0]} image. "
            "Give intrinsics in pixels, for this resolution."
        )


@dataclass(frozen=True)
class Cameras:
    """Any batch of undistorted cameras that share an image size."""

    intrinsics: Tensor  # (..., 3, 3), pixels
    base_from_camera: Tensor  # (..., 4, 4), metres
    size: Size

    def __getitem__(self, index: Any) -> "Cameras":
        return Cameras(self.intrinsics[index], self.base_from_camera[index], self.size)

    @property
    def positions(self) -> Tensor:
        """(..., 3) in the base frame."""
        return self.base_from_camera[..., :3, 3]

    @property
    def focal_lengths(self) -> Tensor:
        """(..., 2) in pixels."""
        return self.intrinsics.diagonal(dim1=-2, dim2=-1)[..., :2]

    def resized(self, size: Size) -> "Cameras":
        return Cameras(resize_intrinsics(self.intrinsics, self.size, size), self.base_from_camera, size)

    def rays(self, stride: int = 1) -> Tensor:
        """(..., H*W, 3): for each pixel, or one in `stride`, the base-frame step that gains one metre of depth."""
        height, width = (torch.arange(n, device=self.intrinsics.device) for n in self.size)
        pixels = torch.stack(torch.meshgrid(width, height, indexing="xy"), -1).flatten(0, 1)[::stride]
        plane = (pixels - self.intrinsics[..., None, :2, 2]) / self.focal_lengths[..., None, :]
        return matvec(self.base_from_camera[..., :3, :3], torch.cat([plane, torch.ones_like(plane[..., :1])], -1))

    def unproject(self, depth: Tensor) -> Tensor:
        """Depth maps (..., H, W) to base-frame points (..., H*W, 3)."""
        return self.positions[..., None, :] + self.rays() * depth.flatten(-2)[..., None]

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Base-frame points (..., N, 3) to pixels (..., N, 2) and depths (..., N).

        A point behind the camera has a negative depth and lands far outside the image.
        """
        scaled = matvec(self.intrinsics, transform_points(invert(self.base_from_camera), points))
        depth = scaled[..., 2:]
        return torch.where(depth > 1e-6, scaled[..., :2] / depth.clamp(min=1e-6), -1e6), depth[..., 0]


@dataclass(frozen=True)
class Views:
    """Posed images."""

    images: Tensor  # (..., 3, H, W), RGB in [0, 1]
    cameras: Cameras
    depth: Tensor | None = None  # (..., H, W), metres along the optical axis; 0 where unmeasured

    @classmethod
    def of(cls, images: Tensor, intrinsics: Tensor, base_from_camera: Tensor, depth: Tensor | None = None) -> "Views":
        return cls(images, Cameras(intrinsics, base_from_camera, (images.shape[-2], images.shape[-1])), depth)

    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.images, self.cameras.intrinsics, self.cameras.base_from_camera

    def __getitem__(self, index: Any) -> "Views":
        return Views(self.images[index], self.cameras[index], None if self.depth is None else self.depth[index])


def centered_intrinsics(size: Size, focal: float) -> Tensor:
    """(3, 3), as a renderer has them: square pixels, and the axis through the middle of the image."""
    height, width = size
    return torch.tensor([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]], dtype=torch.float64)
