"""Telling like instructions apart.

Two sentences that differ in one word have nearly the same embedding. From a few dozen episodes, a network trained from
scratch learns each layout by heart sooner than it learns that difference.
"""

import torch
from torch import Tensor, nn

_SLOTS, _GAIN = 64, 10.0
_SAME = 1e-3  # relative distance


class InstructionContrast(nn.Module):
    """Magnifies what sets an instruction apart from the first 64 seen in training. A new one counts as the nearest of
    those, so that rewording is not magnified too. With a single instruction the result is zero."""

    known: Tensor
    count: Tensor

    def __init__(self, sentence_dim: int) -> None:
        super().__init__()
        self.register_buffer("known", torch.zeros(_SLOTS, sentence_dim))
        self.register_buffer("count", torch.tensor(0))

    @torch.no_grad()
    def forward(self, sentences: Tensor) -> Tensor:
        """Of frozen embeddings (B, sentence_dim)."""
        for sentence in sentences.unique(dim=0) if self.training else ():
            if self.count < _SLOTS and (self.known - sentence).norm(dim=1).min() > _SAME * sentence.norm():
                self.known[self.count] = sentence
                self.count += 1
        known = self.known[: max(int(self.count), 1)]
        return _GAIN * (known[(sentences[:, None] - known).norm(dim=2).argmin(1)] - known.mean(0))
