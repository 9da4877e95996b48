"""Picking out the tokens that the gripper is heading for."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import mlp
from .merge import Tokens
from .positions import PositionalEncoding

WIDTH = 64

# Lengths are in metres, and each is the standard deviation of a Gaussian kernel.
_NEIGHBORHOODS = (0.015, 0.04)
_TARGET_SPREAD = 0.03
_HINT_SPREAD = 0.04
_MODE_SPREAD = 0.03
_KEYPOINT_SPREAD = 0.06

_KEYPOINTS_AT_TARGET = 4
_KEYPOINTS_AT_GRIPPER = 2  # for what it holds
_KEYPOINT_UNIT = 0.02  # metres
_LANGUAGE_GAIN = 2
_LEAST_EXPONENT = -30  # smaller ones give denormal numbers, on which a CPU is slow


@dataclass(frozen=True)
class Hint:
    """Where a demonstration goes."""

    point: Tensor  # (B, 3)
    is_known: Tensor  # (B,)


@dataclass(frozen=True)
class Pointing:
    """Points are in the gripper's frame."""

    point: Tensor  # (B, 3): the middle of the likeliest group of tokens
    features: Tensor  # (B, Pointer.channels), of the surroundings of that point and of the gripper
    loss: Tensor  # (B,), which is zero without a hint


class Pointer(nn.Module):
    """Scores each token by its look, its neighbours and the instruction. The same weights score every token, so a few
    demonstrations teach it where a thing is, wherever that may be."""

    channels = 2 * WIDTH + 3 * (_KEYPOINTS_AT_TARGET + _KEYPOINTS_AT_GRIPPER)

    def __init__(
        self, feature_dim: int, language_dim: int, context_dim: int, proprio_dim: int, encoding: PositionalEncoding
    ) -> None:
        super().__init__()
        self.encoding = encoding
        self.look = mlp(feature_dim + 1, WIDTH, WIDTH)
        self.from_language = nn.Linear(language_dim, WIDTH)
        neighborhood_dim = len(_NEIGHBORHOODS) * (WIDTH + 4)
        self.embed = mlp(WIDTH + encoding.channels + proprio_dim + neighborhood_dim, WIDTH, WIDTH)
        self.to_query = mlp(context_dim, context_dim, WIDTH)
        self.to_score = nn.Linear(WIDTH, 1)
        self.to_keypoint_scores = nn.Linear(WIDTH, _KEYPOINTS_AT_TARGET + _KEYPOINTS_AT_GRIPPER)

    def forward(
        self, tokens: Tokens, instruction: Tensor, context: Tensor, proprio: Tensor, hint: Hint | None
    ) -> Pointing:
        """For tokens in the gripper's frame. A `hint` also decides between equally likely groups."""
        centers, log_sizes = tokens.centers, tokens.sizes.log()
        distances = _squared_distances(centers, centers)
        embedded = self._embedded(tokens, distances, instruction, proprio)
        matches = embedded @ self.to_query(context)[..., None] / WIDTH**0.5
        logits = (matches + self.to_score(embedded))[..., 0] + log_sizes

        belief, loss = logits.detach(), logits.new_zeros(len(logits))
        if hint is not None:
            to_demonstrated = _squared_distances(hint.point[:, None], centers)[:, 0]
            target = (log_sizes + _log_kernel(to_demonstrated, _TARGET_SPREAD)).softmax(1)
            loss = F.kl_div(logits.log_softmax(1), target, reduction="none").sum(1)
            belief = belief + hint.is_known[:, None] * _log_kernel(to_demonstrated, _HINT_SPREAD)
        weights = _likeliest_group(belief.softmax(1), distances)
        point = weights @ centers

        anchors = F.pad(point.expand(-1, _KEYPOINTS_AT_TARGET, -1), (0, 0, 0, _KEYPOINTS_AT_GRIPPER))
        nearness = _log_kernel(_squared_distances(anchors, centers), _KEYPOINT_SPREAD)
        attention = (2 * self.to_keypoint_scores(embedded).mT + log_sizes[:, None] + nearness).softmax(-1)
        keypoints = (attention @ centers - anchors) / _KEYPOINT_UNIT
        looks = F.rms_norm(torch.cat([weights, attention[:, -1:]], 1) @ embedded, (WIDTH,))
        return Pointing(point[:, 0], torch.cat([keypoints.flatten(1), looks.flatten(1)], 1), loss)

    def _embedded(self, tokens: Tokens, distances: Tensor, instruction: Tensor, proprio: Tensor) -> Tensor:
        """(B, N, WIDTH). A neighbourhood tells a sponge on a plate from one beside it, and a bowl's left from its
        right."""
        centers, sizes = tokens.centers, tokens.sizes
        appearance = self.look(torch.cat([tokens.features, sizes.log()[..., None]], -1))
        appearance = appearance * (1 + _LANGUAGE_GAIN * self.from_language(instruction)[:, None])
        parts = [appearance, self.encoding.radial(centers), proprio[:, None].expand(-1, centers.shape[1], -1)]
        for spread in _NEIGHBORHOODS:
            weights = _kernel(distances, spread) * sizes[:, None]
            total = weights.sum(-1, keepdim=True)
            weights = weights / total
            parts += [weights @ appearance, 2 * (weights @ centers - centers) / spread, total.log() / 2]
        return self.embed(torch.cat(parts, -1))


def _likeliest_group(probabilities: Tensor, distances: Tensor) -> Tensor:
    """Weights (B, 1, N) that sum to 1. The mean of two likely places would lie between them, where nothing is."""
    nearness = _kernel(distances, _MODE_SPREAD)
    densest = (nearness @ probabilities[..., None]).argmax(1, keepdim=True)
    weights = probabilities[:, None] * nearness.take_along_dim(densest, 1)
    return weights / weights.sum(-1, keepdim=True)


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """Between points (B, M, 3) and (B, N, 3): (B, M, N)."""
    return (first.mT[..., None] - second.mT[:, :, None]).square().sum(1)


def _log_kernel(squared_distances: Tensor, spread: float) -> Tensor:
    return squared_distances / (-2 * spread**2)


def _kernel(squared_distances: Tensor, spread: float) -> Tensor:
    return _log_kernel(squared_distances, spread).clamp(min=_LEAST_EXPONENT).exp()
