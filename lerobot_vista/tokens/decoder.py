"""The two-layer query decoder that summarises merged tokens."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ..geometry import invert, transform_points
from .attention import attend, mlp
from .merge import Tokens

_LAYERS, _HEADS = 2, 4
_WAVELENGTHS = (1.6, 0.8, 0.4, 0.2)  # metres
_LENGTH_SCALE = 0.1  # metres
_POINT_CHANNELS = 3 + 3 * 2 * len(_WAVELENGTHS)


class QueryDecoder(nn.Module):
    """The paper's decoder reads features alone. With `sees_centers`, ours also reads each token's size and where it
    is: in the base frame and, with `sees_gripper`, from the gripper."""

    def __init__(
        self, feature_dim: int, width: int, queries: int, output_dim: int, *, sees_centers: bool, sees_gripper: bool
    ) -> None:
        super().__init__()
        self.sees_centers, self.sees_gripper = sees_centers, sees_centers and sees_gripper
        place_channels = sees_centers * (1 + _POINT_CHANNELS) + self.sees_gripper * 2 * _POINT_CHANNELS
        self.embed = nn.Sequential(mlp(feature_dim + place_channels, width, width), nn.LayerNorm(width))
        self.queries = nn.Parameter(torch.randn(queries, width))
        self.layers: Any = nn.ModuleList(DecoderLayer(width) for _ in range(_LAYERS))
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, output_dim))

    def forward(self, tokens: Tokens, base_from_gripper: Tensor | None) -> Tensor:
        """Tokens (B, N) and gripper poses (B, 4, 4) to (B, queries, output_dim)."""
        memory = self._memory(tokens, base_from_gripper)
        queries = self.queries.expand(len(memory), -1, -1)
        for layer in self.layers:
            queries = layer(queries, memory)
        return self.project(queries)

    def attention(self, tokens: Tokens, base_from_gripper: Tensor | None) -> Tensor:
        """How much each query reads of each token (B, queries, N), averaged over heads and layers."""
        memory, maps = self._memory(tokens, base_from_gripper), []
        queries = self.queries.expand(len(memory), -1, -1)
        for layer in self.layers:
            maps.append(layer.attention(queries, memory))
            queries = layer(queries, memory)
        return torch.stack(maps).mean(0)

    def _memory(self, tokens: Tokens, base_from_gripper: Tensor | None) -> Tensor:
        parts = [tokens.features]
        if self.sees_centers:
            parts += [tokens.sizes.log()[..., None], _fourier(tokens.centers)]
        if self.sees_gripper:
            if base_from_gripper is None:
                raise ValueError("This decoder places tokens relative to the gripper, so it needs the gripper's pose.")
            parts.append(_fourier(tokens.centers - base_from_gripper[:, None, :3, 3]))
            parts.append(_fourier(transform_points(invert(base_from_gripper), tokens.centers)))
        return self.embed(torch.cat(parts, -1))


class DecoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.from_memory = nn.Linear(width, 2 * width)
        self.after_memory = nn.Linear(width, width)
        self.from_self = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.after_self = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), mlp(width, 2 * width, width))

    def forward(self, queries: Tensor, memory: Tensor) -> Tensor:
        keys, values = self.from_memory(memory).chunk(2, -1)
        queries = queries + self.after_memory(attend(self.to_query(queries), keys, values, _HEADS))
        own_queries, keys, values = self.from_self(queries).chunk(3, -1)
        queries = queries + self.after_self(attend(own_queries, keys, values, _HEADS))
        return queries + self.feed_forward(queries)

    def attention(self, queries: Tensor, memory: Tensor) -> Tensor:
        """(B, queries, N): the weights that `forward` reads the memory with, averaged over heads."""
        asks, keys = (
            part.unflatten(-1, (_HEADS, -1))
            for part in (self.to_query(queries), self.from_memory(memory).chunk(2, -1)[0])
        )
        return (torch.einsum("bqhc,bnhc->bhqn", asks, keys) / asks.shape[-1] ** 0.5).softmax(-1).mean(1)


def _fourier(points: Tensor) -> Tensor:
    """(B, N, 3) in metres to (B, N, _POINT_CHANNELS)."""
    phases = torch.cat([points * (2 * math.pi / wavelength) for wavelength in _WAVELENGTHS], -1)
    return torch.cat([(points / _LENGTH_SCALE).asinh(), phases.sin(), phases.cos()], -1)
