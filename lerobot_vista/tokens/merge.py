"""Morton-guided token merging (the paper's section 3.2). Every shape follows from the token count alone."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .morton import morton_codes

LOCALITY = 0.1  # metres
WINDOW = 128


@dataclass(frozen=True)
class Tokens:
    features: Tensor  # (B, N, C)
    centers: Tensor  # (B, N, 3), metres in the base frame
    sizes: Tensor  # (B, N), how many input tokens each one averages

    def rows(self) -> Tensor:
        """As one tensor (B, N, C + 4); `of_rows` is the inverse."""
        return torch.cat([self.features, self.centers, self.sizes[..., None]], -1)

    @classmethod
    def of_rows(cls, rows: Tensor) -> "Tokens":
        return cls(rows[..., :-4], rows[..., -4:-1], rows[..., -1])


def merge_tokens(
    features: Tensor,
    centers: Tensor,
    target: int = 1000,
    *,
    locality: float = LOCALITY,
    window: int = WINDOW,
    weights: Tensor | None = None,
) -> Tokens:
    """Merge features (B, N, C) at centres (B, N, 3), a quarter at a time, until fewer than `target` remain.

    The paper matches by appearance alone, which averages two like objects into the empty space between them.
    Here each `locality` metres of distance costs one unit of cosine, and partners come from the same run of `window`
    anchors along the Morton order, which makes the time linear. Zero for both gives the paper's form.

    With `weights` (B, N), a token counts as that many, and light ones merge first, by Ward's criterion.
    """
    if features.ndim != 3 or centers.shape != (*features.shape[:2], 3):
        raise ValueError(
            f"Expected features (B, N, C) and centers (B, N, 3), got {tuple(features.shape)} and "
            f"{tuple(centers.shape)}."
        )
    if target < 4:
        raise ValueError(f"target is {target}, but a quarter of fewer than 4 tokens is none. Choose at least 4.")
    with torch.autocast(features.device.type, enabled=False):
        # Sums of [features, centre, 1] make size-weighted averaging a plain addition.
        sums = torch.cat([features, centers, torch.ones_like(centers[..., :1])], -1)
        if weights is not None:
            sums = sums * weights[..., None]
        while sums.shape[1] >= target:
            sums = _merge_quarter(sums, locality, window, lightest_first=weights is not None)
    sizes = sums[..., -1:]
    return Tokens(sums[..., :-4] / sizes, sums[..., -4:-1] / sizes, sizes[..., 0])


def merged_count(count: int, target: int) -> int:
    """How many of `count` tokens `merge_tokens` leaves."""
    while count >= target:
        count -= count // 4
    return count


def _merge_quarter(sums: Tensor, locality: float, window: int, lightest_first: bool) -> Tensor:
    batch, count, _ = sums.shape
    with torch.no_grad():
        centers = sums[..., -4:-1] / sums[..., -1:]
        order = morton_codes(centers).argsort(dim=1, stable=True)
        anchors, others = order[:, ::2], order[:, 1::2]
        scores, partners = _best_partners(sums[..., :-4], centers, anchors, others, locality, window)
        if lightest_first:
            own_sizes, partner_sizes = (sums[..., -1].gather(1, each) for each in (others, anchors.gather(1, partners)))
            scores = (scores - 1) / (1 / own_sizes + 1 / partner_sizes)
        ranking = scores.argsort(dim=1, descending=True, stable=True)
        merged, kept = ranking[:, : count // 4], ranking[:, count // 4 :]
    survivors = take(sums, torch.cat([anchors, others.gather(1, kept)], 1))
    into = _flat_index(partners.gather(1, merged), survivors.shape[1])
    additions = take(sums, others.gather(1, merged)).flatten(0, 1)
    return survivors.flatten(0, 1).index_add_(0, into, additions).unflatten(0, (batch, -1))


def _best_partners(
    features: Tensor, centers: Tensor, anchors: Tensor, others: Tensor, locality: float, window: int
) -> tuple[Tensor, Tensor]:
    """For each of `others` (B, M), its best score and the position in `anchors` (B, A) that gives it."""
    anchor_count, other_count = anchors.shape[1], others.shape[1]
    window_count = math.ceil(anchor_count / window) if window else 1
    width = math.ceil(anchor_count / window_count)
    slots = torch.arange(window_count * width, device=anchors.device)
    # The last window is filled with repeats of its last token, which cannot change any best score.
    anchor_slots = slots.clamp(max=anchor_count - 1)
    rows = others[:, slots.clamp(max=other_count - 1)]
    columns = anchors[:, anchor_slots]

    def windowed(values: Tensor, index: Tensor) -> Tensor:
        return take(values, index).view(-1, width, values.shape[-1])

    directions = F.normalize(features, dim=-1)
    scores = windowed(directions, rows) @ windowed(directions, columns).mT
    if locality:
        scores.sub_(_distances(windowed(centers, rows), windowed(centers, columns)), alpha=1 / locality)
    best_scores, best_columns = scores.max(-1)
    best_scores = best_scores.view(len(anchors), -1)[:, :other_count]
    best_columns = best_columns.view(len(anchors), -1)[:, :other_count]
    window_starts = slots[:other_count] // width * width
    return best_scores, anchor_slots[window_starts + best_columns]


def _distances(first: Tensor, second: Tensor) -> Tensor:
    """Between points (B, M, 3) and (B, N, 3): (B, M, N)."""
    if not first.is_cpu:  # cdist goes through a matrix product, which a GPU's TF32 rounds by millimetres
        return (first[:, :, None] - second[:, None]).norm(dim=-1)
    origin = second[:, :1]  # cdist expands the square, which is precise only near the origin
    return torch.cdist(first - origin, second - origin)


def _flat_index(index: Tensor, count: int) -> Tensor:
    """Indices (B, M) into `count` rows of each sample, as indices (B*M,) into all the rows."""
    return (index + count * torch.arange(len(index), device=index.device)[:, None]).flatten()


def take(values: Tensor, index: Tensor) -> Tensor:
    """Rows `index` (B, M) of `values` (B, N, C)."""
    return values.flatten(0, 1).index_select(0, _flat_index(index, values.shape[1])).unflatten(0, index.shape)
