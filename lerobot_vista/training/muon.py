"""PyTorch's Muon for hidden layers and its AdamW for the rest, as the one optimiser that LeRobot steps and saves."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from lerobot.optim import AdamWConfig, OptimizerConfig
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..migrations.optimizer import upgraded_optimizer_state
from .phases import Phase

type Group = dict[str, Any]  # one of an optimiser's `param_groups`

_MIN_HIDDEN_SIDE = 32  # narrower weights are input and output layers, and learned queries
_MUON_RATE_FACTOR = 2.0  # Muon's learning rate over AdamW's, for updates of the same root mean square


@OptimizerConfig.register_subclass("vista_muon")
@dataclass
class MuonConfig(AdamWConfig):
    def build(self, params: Any) -> torch.optim.Optimizer:
        defaults = {"lr": self.lr, "betas": self.betas, "eps": self.eps, "weight_decay": self.weight_decay}
        return MuonWithAdamW(params, defaults)


class MuonWithAdamW(torch.optim.Optimizer):
    """Owns the groups and the state, and lends them to PyTorch's optimisers for each step.

    Those are not kept between steps, because loading and sharding replace the state and the parameters.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            hidden, others = [], []
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if Phase.CODEC not in group["phases"] and _is_hidden(weight):
                    hidden.append(weight)
                else:
                    others.append(weight)
            if hidden:
                self._step_muon(hidden, group)
            if others:
                self._step_adamw(others, group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(upgraded_optimizer_state(state_dict))

    def _step_muon(self, weights: list[Tensor], group: Group) -> None:
        matrices = [_as_matrix(weight) for weight in weights]
        muon = torch.optim.Muon(
            matrices,
            lr=group["lr"] * _MUON_RATE_FACTOR,
            weight_decay=group["weight_decay"] / _MUON_RATE_FACTOR,  # so that weights decay as fast as AdamW's
            adjust_lr_fn="match_rms_adamw",
        )
        for matrix, weight in zip(matrices, weights, strict=True):
            muon.state[matrix] = self.state[weight]
        with nullcontext() if _has_fast_bfloat16(weights[0].device) else _Float32Products():
            muon.step()

    def _step_adamw(self, weights: list[Tensor], group: Group) -> None:
        adamw = torch.optim.AdamW(
            weights, group["lr"], group["betas"], group["eps"], group["weight_decay"], foreach=True
        )
        adamw.state = self.state
        adamw.step()


def _is_hidden(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.flatten(1).shape) >= _MIN_HIDDEN_SIDE


def _as_matrix(weight: Tensor) -> Tensor:
    """Muon takes only matrices, so a convolution's kernels become the rows of a view of the same memory."""
    assert weight.grad is not None
    matrix = weight.detach().view(len(weight), -1)
    matrix.grad = weight.grad.flatten(1)
    return matrix


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda"


class _Float32Products(TorchFunctionMode):
    """Muon always multiplies in bfloat16, which a processor without it emulates in a plain loop."""

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.matmul, torch.addmm):
            args = [matrix.float() for matrix in args]
        return function(*args, **(kwargs or {}))
