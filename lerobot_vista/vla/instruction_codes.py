"""Telling like instructions apart.

Two sentences that differ in one word have nearly the same embedding. From a few dozen episodes, a network trained from
scratch learns each layout by heart sooner than it learns that difference.
"""

import torch
from torch import Tensor, nn

_SLOTS, _SPREAD = 64, 0.6
_SAME = 1e-3  # relative distance


class InstructionCodes(nn.Module):
    """Gives each of the first 64 instructions seen in training a fixed random code, and any other that of the nearest.
    The codes have a mean of zero, so with a single instruction they do nothing."""

    known: Tensor
    count: Tensor
    codes: Tensor

    def __init__(self, sentence_dim: int, width: int) -> None:
        super().__init__()
        self.register_buffer("known", torch.zeros(_SLOTS, sentence_dim))
        self.register_buffer("count", torch.tensor(0))
        codes = torch.randn(_SLOTS, width, generator=torch.Generator().manual_seed(0), device="cpu")
        self.register_buffer("codes", _SPREAD * codes)

    @torch.no_grad()
    def forward(self, sentences: Tensor) -> Tensor:
        """Frozen embeddings (B, sentence_dim) to (B, width)."""
        for sentence in sentences.unique(dim=0) if self.training else ():
            if self.count < _SLOTS and (self.known - sentence).norm(dim=1).min() > _SAME * sentence.norm():
                self.known[self.count] = sentence
                self.count += 1
        count = max(int(self.count), 1)
        nearest = (sentences[:, None] - self.known[:count]).norm(dim=2).argmin(1)
        return self.codes[nearest] - self.codes[:count].mean(0)
