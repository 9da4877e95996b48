"""Muon for the policy phase's weight matrices and AdamW for the rest, as one optimiser for LeRobot to step.

PyTorch's own Muon takes neither convolutions nor vectors, and works through small matrices one at a time.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from lerobot.optim import AdamWConfig, OptimizerConfig
from torch import Tensor
from torch.optim.adamw import adamw

from .phases import Phase

_MIN_SIDE = 32  # narrower weights are the network's ends and its learned queries
_MOMENTUM = 0.95
_STEP_SIZE = 0.4  # of each entry, as a root mean square, for a learning rate of 1
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


@OptimizerConfig.register_subclass("vista_muon")
@dataclass
class MuonConfig(AdamWConfig):
    def build(self, params: Any) -> torch.optim.Optimizer:
        return Muon(params, {"lr": self.lr, "betas": self.betas, "eps": self.eps, "weight_decay": self.weight_decay})


class Muon(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
            others: list[Tensor] = []
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                shape = (len(weight), weight[0].numel()) if weight.ndim > 1 else (1, 1)
                (matrices[shape] if min(shape) >= _MIN_SIDE and Phase.POLICY in group["phases"] else others).append(
                    weight
                )
            for weights in matrices.values():
                self._step_matrices(weights, group)
            if others:
                self._step_others(others, group)

    def _step_matrices(self, weights: list[Any], group: dict[str, Any]) -> None:
        gradients, momenta = [weight.grad for weight in weights], self._buffers(weights, "momentum")
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        ahead = torch.stack([step.flatten(1) for step in torch._foreach_lerp(gradients, momenta, _MOMENTUM)])
        updates = orthogonalized(ahead).float()
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(
            weights,
            [update.view_as(weight) for update, weight in zip(updates.contiguous(), weights, strict=True)],
            alpha=-group["lr"] * _STEP_SIZE * max(ahead.shape[1:]) ** 0.5,
        )

    def _step_others(self, weights: list[Any], group: dict[str, Any]) -> None:
        counts = [self.state[weight].setdefault("step", torch.zeros(())) for weight in weights]
        moments = self._buffers(weights, "exp_avg"), self._buffers(weights, "exp_avg_sq")
        options = {name: group[name] for name in ("lr", "eps", "weight_decay")}
        options |= {"beta1": group["betas"][0], "beta2": group["betas"][1], "amsgrad": False, "maximize": False}
        adamw(weights, [weight.grad for weight in weights], *moments, [], counts, foreach=True, **options)

    def _buffers(self, weights: list[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]


def orthogonalized(matrices: Tensor) -> Tensor:
    """Matrices (N, R, C) with the same singular vectors, and all but the smallest singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    fast_halves = matrices.is_cuda or (matrices.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16"))
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    result = result.bfloat16() if fast_halves else result
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    return result
