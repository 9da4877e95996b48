"""Finding the next keypose: where the gripper will be when it next opens, closes or touches down.

The action head is told the keypose, and so has only to learn the way there. The tokens place it roughly. A glimpse of
that place through the wrist camera refines it.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..field.layers import cnn_input, conv
from ..geometry import transform_points
from ..tokens import PositionalEncoding, Tokens
from ..tokens.attention import mlp
from ..tokens.pointer import Hint, Pointer, Pointing
from .scene import GREY
from .settings import Matrix

_WIDTH = 128
_UNITS = (0.015, 0.15)  # metres and radians
_ROUGH_UNIT = 0.1  # metres, of a point that is guessed without tokens
_ROTATION_GAIN = 8  # per radian

_GLIMPSE_SIDE = 0.12  # metres
_GLIMPSE_PIXELS = 24
_GLIMPSE_WIDTHS = (3, 32, 48, 64)
_GLIMPSE_CHANNELS = 96
_GLIMPSE_JITTER = 0.004  # metres, in training
_MIN_DEPTH = 0.01  # metres

_POINTER_WEIGHT = 0.1
_POSE_WEIGHT = 0.3
_FLAG_WEIGHT = 0.2


@dataclass(frozen=True)
class Keypose:
    move: Tensor  # (B, 6): a translation and a rotation vector, in the gripper's frame
    exists: Tensor  # (B,), false once the work is done
    grips: Tensor  # (B,): whether the gripper opens or closes there

    @property
    def flags(self) -> Tensor:
        return torch.stack([self.exists, self.grips], 1).float()


@dataclass(frozen=True)
class DemonstratedKeypose(Keypose):
    is_known: Tensor  # (B,), false where the recording stops before it

    @property
    def hint(self) -> Hint:
        return Hint(self.move[:, :3], self.is_known)

    def blended_with(self, found: Keypose) -> Keypose:
        """For the head in training. Told only the network's poor first guesses, it would learn to ignore them."""
        shares = torch.rand_like(self.move[:, :1]) * self.is_known[:, None]
        exists, grips = self.exists.where(self.is_known, found.exists), self.grips.where(self.is_known, found.grips)
        return Keypose(found.move.lerp(self.move, shares), exists, grips)


@dataclass(frozen=True)
class Finding:
    keypose: Keypose
    code: Tensor  # (B, KeyposeFinder.channels), for the action head
    loss: Tensor  # (B,), which is zero without a demonstrated keypose


class KeyposeFinder(nn.Module):
    """Without a `token_dim`, it guesses the rough place from the language model's state."""

    units: Tensor

    def __init__(
        self, width: int, proprio_dim: int, token_dim: int, encoding: PositionalEncoding, wrist: Matrix | None
    ) -> None:
        super().__init__()
        self.encoding = encoding
        self.channels = encoding.channels + 5
        context_dim = width + proprio_dim
        self.to_flags = mlp(context_dim, width, 2)
        self.pointer = Pointer(token_dim, width, context_dim, proprio_dim, encoding) if token_dim else None
        self.to_point = None if token_dim else mlp(context_dim, width, 3)
        self.glimpse = Glimpse(wrist)
        feature_dim = Pointer.channels if token_dim else width
        self.refine = nn.Sequential(
            mlp(feature_dim + _GLIMPSE_CHANNELS + encoding.channels + proprio_dim, _WIDTH, _WIDTH),
            nn.GELU(),
            nn.Linear(_WIDTH, 6),
        )
        self.register_buffer("units", torch.tensor(_UNITS).repeat_interleave(3), persistent=False)

    def forward(
        self,
        state: Tensor,
        proprio: Tensor,
        tokens: Tokens | None,
        instruction: Tensor,
        wrist_image: Tensor | None,
        demonstrated: DemonstratedKeypose | None,
    ) -> Finding:
        """`state` (B, W) is the language model's last. The tokens are in the gripper's frame."""
        with torch.autocast(state.device.type, enabled=False):  # bfloat16 would round positions by millimetres
            state = F.rms_norm(state.float(), state.shape[-1:])
            context = torch.cat([state, proprio], 1)
            hint = None if demonstrated is None else demonstrated.hint
            if self.pointer is None:
                pointing = self._guessed(state, context, hint)
            else:
                pointing = self.pointer(tokens, instruction.float(), context, proprio, hint)
            move = self._refined(pointing, proprio, wrist_image)
            flag_logits = self.to_flags(context)

            found = told = Keypose(move.detach(), *(flag_logits > 0).unbind(1))
            loss = pointing.loss
            if demonstrated is not None:
                loss = self._loss(pointing.loss, move, flag_logits, demonstrated)
                told = demonstrated.blended_with(found)
            return Finding(found, self._code(told), loss)

    def _guessed(self, state: Tensor, context: Tensor, hint: Hint | None) -> Pointing:
        assert self.to_point is not None
        point = _ROUGH_UNIT * self.to_point(context)
        errors = torch.zeros_like(point) if hint is None else (point - hint.point).abs() / _UNITS[0]
        return Pointing(point.detach(), state, errors.mean(1))

    def _refined(self, pointing: Pointing, proprio: Tensor, wrist_image: Tensor | None) -> Tensor:
        """The move (B, 6) to the keypose."""
        point = pointing.point
        if self.training:
            point = point + _GLIMPSE_JITTER * torch.randn_like(point)
        features = [pointing.features, self.glimpse(wrist_image, point), self.encoding.radial(point), proprio]
        return F.pad(point, (0, 3)) + self.units * self.refine(torch.cat(features, 1))

    def _code(self, keypose: Keypose) -> Tensor:
        translation, rotation = keypose.move.split(3, 1)
        code = torch.cat([self.encoding.radial(translation), (_ROTATION_GAIN * rotation).asinh()], 1)
        return torch.cat([code * keypose.exists[:, None], 2 * keypose.flags - 1], 1)

    def _loss(
        self, pointing_loss: Tensor, move: Tensor, flag_logits: Tensor, demonstrated: DemonstratedKeypose
    ) -> Tensor:
        errors = (move - demonstrated.move).abs() / self.units
        pose_loss = (2 * errors).asinh().mean(1)  # so that a few wrong choices do not outweigh the last millimetres
        flag_loss = F.binary_cross_entropy_with_logits(flag_logits, demonstrated.flags, reduction="none").sum(1)
        place_loss = _POINTER_WEIGHT * pointing_loss + _POSE_WEIGHT * pose_loss
        return demonstrated.is_known * (demonstrated.exists * place_loss + _FLAG_WEIGHT * flag_loss)


class Glimpse(nn.Module):
    """Reads a square around a point, as if seen along the gripper's axis, so that a thing looks the same from afar.

    `projection` takes points in the gripper's frame to homogeneous image coordinates that run from -1 to 1.
    """

    projection: Tensor | None
    square: Tensor

    def __init__(self, projection: Matrix | None) -> None:
        super().__init__()
        layers = [conv(inputs, outputs, stride=2) for inputs, outputs in pairwise(_GLIMPSE_WIDTHS)]
        cells = (_GLIMPSE_PIXELS // 2 ** len(layers)) ** 2
        self.read = nn.Sequential(
            *layers,
            nn.Flatten(),
            nn.Linear(cells * _GLIMPSE_WIDTHS[-1], _GLIMPSE_CHANNELS),
            nn.LayerNorm(_GLIMPSE_CHANNELS),
        )
        axis = torch.linspace(-_GLIMPSE_SIDE / 2, _GLIMPSE_SIDE / 2, _GLIMPSE_PIXELS)
        self.register_buffer("square", F.pad(torch.cartesian_prod(axis, axis), (0, 1)), persistent=False)
        self.register_buffer("projection", None if projection is None else torch.tensor(projection), persistent=False)

    def forward(self, image: Tensor | None, point: Tensor) -> Tensor:
        """Images (B, 3, H, W) and points (B, 3) to features (B, C)."""
        return self.read(cnn_input(self.picture(image, point)))

    def picture(self, image: Tensor | None, point: Tensor) -> Tensor:
        """(B, 3, h, w), which is blank wherever no calibrated camera sees."""
        size = (_GLIMPSE_PIXELS, _GLIMPSE_PIXELS)
        if image is None or self.projection is None:
            return point.new_full((len(point), 3, *size), GREY)
        homogeneous = transform_points(self.projection, point[:, None] + self.square)
        grid = homogeneous[..., :2] / homogeneous[..., 2:].clamp(min=_MIN_DEPTH)
        return F.grid_sample(image.float() - GREY, grid.unflatten(1, size), align_corners=False) + GREY
