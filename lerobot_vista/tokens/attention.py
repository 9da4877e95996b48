"""Multi-head attention on projected tokens."""

import torch.nn.functional as F
from torch import Tensor, nn


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """Queries (B, Q, W) read keys and values (B, K, W); `mask` (B, K) is true for those that exist."""
    queries, keys, values = (tokens.unflatten(-1, (heads, -1)).transpose(1, 2) for tokens in (queries, keys, values))
    mixed = F.scaled_dot_product_attention(queries, keys, values, None if mask is None else mask[:, None, None])
    return mixed.transpose(1, 2).flatten(2)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
