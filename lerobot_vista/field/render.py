"""One function that renders Gaussians, through gsplat where it runs and through PyTorch everywhere else."""

from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from ..geometry import Cameras, invert
from .gaussians import Gaussians, Rendering
from .rasterize import BLUR, NEAR_PLANE, rasterize


def render(gaussians: Gaussians, cameras: Cameras) -> Rendering:
    """Differentiably render scene `b` into camera `b` (the paper's equation 1)."""
    backend = rasterize_with_gsplat if gaussians.centers.is_cuda and gsplat_runs() else rasterize
    values = gaussians.colors if gaussians.features is None else torch.cat([gaussians.colors, gaussians.features], -1)
    with torch.autocast(values.device.type, enabled=False):
        maps, depth, alpha = backend(gaussians, values, cameras)
    maps = maps.permute(0, 3, 1, 2)
    features = None if gaussians.features is None else maps[:, 3:]
    return Rendering(maps[:, :3], depth / alpha.clamp(min=1e-6), alpha, features)


@cache
def gsplat_runs() -> bool:
    """Whether gsplat is installed and has its kernels. Asking compiles them, which needs a CUDA toolkit."""
    if find_spec("gsplat") is None:
        return False
    from gsplat.cuda._backend import _C

    return _C is not None


def rasterize_with_gsplat(gaussians: Gaussians, values: Tensor, cameras: Cameras) -> tuple[Tensor, Tensor, Tensor]:
    """`rasterize`, on gsplat's CUDA kernels."""
    from gsplat import rasterization

    intrinsics = cameras.intrinsics.clone()
    intrinsics[..., :2, 2] += 0.5  # gsplat puts pixel centres on half-integers
    maps, alpha, _ = rasterization(
        gaussians.centers,
        gaussians.rotations,
        gaussians.scales,
        gaussians.opacities,
        values,
        viewmats=invert(cameras.base_from_camera)[:, None],
        Ks=intrinsics[:, None],
        width=cameras.size[1],
        height=cameras.size[0],
        near_plane=NEAR_PLANE,
        eps2d=BLUR,
        packed=False,
        render_mode="RGB+D",
    )
    return maps[:, 0, ..., :-1], maps[:, 0, ..., -1], alpha[:, 0, ..., 0]
