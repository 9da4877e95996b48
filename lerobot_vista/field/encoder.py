"""A feed-forward encoder in DepthSplat's manner: monocular features and a plane sweep give a depth for every pixel."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry import Cameras, Views
from .cost_volume import cost_volume
from .layers import Refine, Residual, UNet, conv, upsample, zeroed
from .settings import FieldSettings
from .towers import FrozenTower, tower_width

STRIDE = 4  # pixels along each side of a cost-volume cell, and of a pooled token
_MONOCULAR, _MONOCULAR_PATCH = "dinov2-small", 14
_RAY_CHANNELS = 6


@dataclass(frozen=True)
class Encoding:
    """What the encoder knows about V views. Maps have the views folded into the batch."""

    depth: Tensor  # (B, V, H, W), metres
    coarse_depth: Tensor  # (B, V, H/4, W/4), the plane sweep's own estimate
    fine: Tensor  # (B*V, C/4, H, W)
    coarse: Tensor  # (B*V, 2C, H/4, W/4)

    def select(self, samples: slice, views: list[int]) -> "Encoding":
        fine, coarse = (
            maps.permute(0, 2, 3, 1)
            .unflatten(0, self.depth.shape[:2])[samples, views]
            .flatten(0, 1)
            .permute(0, 3, 1, 2)
            for maps in (self.fine, self.coarse)
        )
        return Encoding(self.depth[samples, views], self.coarse_depth[samples, views], fine, coarse)


class Encoder(nn.Module):
    def __init__(self, settings: FieldSettings, pretrained: bool) -> None:
        super().__init__()
        self.settings = settings
        width, candidates = settings.field_width, settings.depth_candidates
        grid = round(settings.scene_size / _MONOCULAR_PATCH)
        self.monocular = FrozenTower(_MONOCULAR, grid, pretrained, num_hidden_layers=settings.monocular_layers)
        self.from_monocular = nn.Conv2d(tower_width(_MONOCULAR), width, 1)

        self.to_full = conv(3, width // 4)
        self.to_half = conv(width // 4, width // 2, stride=2)
        self.to_quarter = nn.Sequential(conv(width // 2, width, stride=2), Residual(width))
        self.to_eighth = conv(width + _RAY_CHANNELS, width, stride=2)
        self.cross_view = nn.Sequential(
            *[
                nn.TransformerEncoderLayer(width, width // 32, 2 * width, 0.0, batch_first=True, norm_first=True)
                for _ in range(settings.cross_view_layers)
            ]
        )
        self.to_matching = nn.Sequential(nn.GroupNorm(4, width), nn.Conv2d(width, width // 2, 1))

        self.regularize = nn.Sequential(
            nn.Conv2d(width + candidates + _RAY_CHANNELS, width, 1), UNet(width, levels=2), nn.GroupNorm(4, width)
        )
        self.to_logits = zeroed(nn.Conv2d(width, candidates, 1))
        self.up_half = Refine(width, width // 2)
        self.up_full = Refine(width // 2, width // 4)
        self.to_detail = zeroed(nn.Conv2d(width // 4, 10, 1))  # weights of nine neighbours, and a residual
        self.to_detail.get_parameter("bias").data[4] = 3.0  # start on the pixel's own place

    def forward(self, views: Views) -> Encoding:
        leading = views.images.shape[:2]
        images = views.images.flatten(0, 1)
        full = self.to_full((images * 4 - 2).contiguous(memory_format=torch.channels_last))
        half = self.to_half(full)
        quarter = self.to_quarter(half)
        cameras = views.cameras.resized(quarter.shape[-2:])
        rays = _ray_maps(cameras)

        eighth = self.to_eighth(torch.cat([quarter, rays], 1))
        eighth = eighth + upsample(self.from_monocular(self.monocular(images)), eighth)
        tokens = eighth.permute(0, 2, 3, 1)
        tokens = self.cross_view(tokens.reshape(leading[0], -1, tokens.shape[-1])).reshape(tokens.shape)
        appearance = quarter + upsample(tokens.permute(0, 3, 1, 2), quarter)

        levels = torch.linspace(0, 1, self.settings.depth_candidates, device=images.device)
        cost = cost_volume(self.to_matching(appearance).unflatten(0, leading), cameras, self._metres(levels))
        cost = cost.flatten(0, 1)
        geometry = self.regularize(torch.cat([appearance, cost, rays], 1))
        coarse_level = ((self.to_logits(geometry).float() + cost).softmax(1) * levels[:, None, None]).sum(1)

        fine = self.up_full(self.up_half(geometry, half), full)
        level = _upsample_level(coarse_level, self.to_detail(fine).float())
        return Encoding(
            depth=self._metres(level).unflatten(0, leading),
            coarse_depth=self._metres(coarse_level).unflatten(0, leading),
            fine=fine,
            coarse=torch.cat([appearance, geometry], 1),
        )

    def _metres(self, level: Tensor) -> Tensor:
        """Levels are linear in inverse depth: 0 is the far plane and 1 the near one."""
        nearest, farthest = 1 / self.settings.near, 1 / self.settings.far
        return 1 / (farthest + level * (nearest - farthest)).clamp(min=farthest / 2)


def _ray_maps(cameras: Cameras) -> Tensor:
    """Each pixel's ray and origin in the base frame: (B*V, 6, H, W)."""
    rays = cameras.rays()
    maps = torch.cat([rays, cameras.positions[..., None, :].expand_as(rays)], -1) * 2
    return maps.flatten(0, 1).unflatten(1, cameras.size).permute(0, 3, 1, 2)


def _upsample_level(coarse: Tensor, detail: Tensor) -> Tensor:
    """Upsample (N, H/4, W/4) levels. Each pixel mixes the interpolated level at its own place and one cell away in
    each direction, as `detail` (N, 10, H, W) says: planes stay flat, and edges can be sharp."""
    height, width = detail.shape[-2:]
    smooth = F.interpolate(F.pad(coarse[:, None], (1, 1, 1, 1), mode="replicate"), scale_factor=STRIDE, mode="bilinear")
    neighbors = F.unfold(smooth, 3, dilation=STRIDE).unflatten(-1, (height, width))
    return (detail[:, :9].contiguous().softmax(1) * neighbors).sum(1) + 0.02 * detail[:, 9]
