"""The semantic Gaussian field: one Gaussian for each pixel of each scene view."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry import Cameras, Views, matvec
from .codec import Codec
from .encoder import STRIDE, Encoder, Encoding
from .gaussians import Gaussians
from .layers import conv, zeroed
from .settings import FieldSettings
from .towers import tower_width

_APPEARANCE_CHANNELS = [1, 3, 4, 3]  # opacity, scales, rotation and colour
_MIN_SCALE = 0.1  # pixels
_SCALE_RANGE = 1.4  # pixels
_SCALE_BIAS = -1  # before the sigmoid: scales start at about half a pixel
_OPACITY_BIAS = 2  # before the sigmoid: Gaussians start nearly opaque
_NO_ROTATION = [1, 0, 0, 0]  # wxyz
_MAX_SHIFT = 0.5  # pixels, so that a centre stays within its own
_FEATURE_INIT_SCALE = 0.02  # large first errors of the features would undo what the geometry phase has learned


class GaussianField(nn.Module):
    def __init__(self, settings: FieldSettings, pretrained: bool) -> None:
        super().__init__()
        width = settings.field_width
        teacher_dim = sum(tower_width(name) for name in settings.teachers)
        self.codec = Codec(teacher_dim, settings.feature_dim)
        self.encoder = Encoder(settings, pretrained)
        self.to_offset = zeroed(nn.Conv2d(width // 4, 2, 1))
        self.to_appearance = zeroed(nn.Conv2d(width // 4, sum(_APPEARANCE_CHANNELS), 1))
        # A feature is its cell's plus a linear function of its pixel, so its pooled value needs no full-size map.
        self.to_cell_feature = nn.Sequential(
            nn.Conv2d(2 * width, width, 1), conv(width, width), nn.Conv2d(width, settings.feature_dim, 1)
        )
        self.to_pixel_feature = nn.Conv2d(width // 4, settings.feature_dim, 1, bias=False)
        for layer in (self.to_cell_feature[-1], self.to_pixel_feature):
            layer.get_parameter("weight").data *= _FEATURE_INIT_SCALE
        self.to_foreground = zeroed(nn.Conv2d(width // 4, 1, 1)) if settings.finds_background else None

    def gaussians(self, views: Views, encoding: Encoding, with_features: bool = True) -> Gaussians:
        """All V*H*W Gaussians of (B, V) views, ordered by view, row and column."""
        batch_size = len(views.images)
        appearance = _as_rows(self.to_appearance(encoding.fine), batch_size)
        opacity, scale, rotation, color_change = appearance.split(_APPEARANCE_CHANNELS, -1)
        metres_per_pixel = encoding.depth / views.cameras.focal_lengths.mean(-1)[..., None, None]
        features = None
        if with_features:
            cell_features = F.interpolate(self.to_cell_feature(encoding.coarse), scale_factor=STRIDE)
            features = _as_rows(cell_features + self.to_pixel_feature(encoding.fine), batch_size)
        scales_in_pixels = _MIN_SCALE + _SCALE_RANGE * (scale + _SCALE_BIAS).sigmoid()
        return Gaussians(
            centers=self._centers(views.cameras, encoding).flatten(1, 2),
            scales=metres_per_pixel.reshape(batch_size, -1, 1) * scales_in_pixels,
            rotations=F.normalize(rotation + rotation.new_tensor(_NO_ROTATION), dim=-1),
            opacities=(opacity[..., 0] + _OPACITY_BIAS).sigmoid(),
            colors=_as_rows(views.images.flatten(0, 1), batch_size) + color_change,
            features=features,
        )

    def foreground_logits(self, encoding: Encoding) -> Tensor:
        """(B, V, H, W): whether each pixel shows a thing, and not the surface that things stand on."""
        assert self.to_foreground is not None
        return self.to_foreground(encoding.fine).float().view_as(encoding.depth)

    def pooled(
        self, views: Views, encoding: Encoding | None = None, weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Features (B, N, D) and centres (B, N, 3) averaged over 4x4 pixels: all that control needs. The centres'
        average can have `weights` (B, V, 1, H, W)."""
        encoding = encoding or self.encoder(views)
        cell_features = self.to_cell_feature(encoding.coarse)
        pixel_features = self.to_pixel_feature(F.avg_pool2d(encoding.fine, STRIDE))
        features = _as_rows(cell_features + pixel_features, len(views.images))
        center_maps = self._centers(views.cameras, encoding).mT.unflatten(3, views.cameras.size)
        return features, pool(center_maps, weights)

    def _centers(self, cameras: Cameras, encoding: Encoding) -> Tensor:
        """(B, V, H*W, 3): each pixel unprojected, after a learned shift within the pixel."""
        shift_maps = _MAX_SHIFT * self.to_offset(encoding.fine).float().tanh()
        shifts = shift_maps.flatten(2).mT.unflatten(0, encoding.depth.shape[:2])  # (B, V, H*W, 2)
        slopes = F.pad(shifts / cameras.focal_lengths[..., None, :], (0, 1))
        offsets_in_camera = slopes * encoding.depth.flatten(2)[..., None]
        return cameras.unproject(encoding.depth) + matvec(cameras.base_from_camera[..., :3, :3], offsets_in_camera)


def pool(maps: Tensor, weights: Tensor | None) -> Tensor:
    """Maps (B, V, C, H, W) as the weighted means (B, N, C) of their cells."""
    if weights is None:
        return _cell_means(maps)
    return _cell_means(maps * weights) / _cell_means(weights)


def _cell_means(maps: Tensor) -> Tensor:
    return _as_rows(F.avg_pool2d(maps.flatten(0, 1), STRIDE), len(maps))


def _as_rows(maps: Tensor, batch_size: int) -> Tensor:
    """(B*V, C, H, W) to (B, V*H*W, C) in float32."""
    return maps.permute(0, 2, 3, 1).reshape(batch_size, -1, maps.shape[1]).float()
