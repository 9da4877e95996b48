"""The phase clock. Only a scheduler learns `--steps`, and only its state tells a resume from a fine-tune."""

import logging
import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate
from typing import Any

from lerobot.optim import LRSchedulerConfig
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from ..migrations.checkpoint import RetiredSchedulerOptions

logger = logging.getLogger(__name__)

_WARMUP_SHARE = 0.05
_FINAL_RATE = 0.02  # of the peak


class Phase(IntEnum):
    CODEC = 0
    GEOMETRY = 1
    SEMANTICS = 2
    POLICY = 3


@dataclass
class PhaseClock:
    """The policy gives the shares, and the scheduler sets `phase`, which is None outside a training run."""

    shares: Sequence[float]
    phase: Phase | None = None


def parameter_groups(
    clock: PhaseClock, parts: Iterable[tuple[Iterable[nn.Parameter], float, Sequence[Phase]]]
) -> list[dict[str, Any]]:
    """Optimiser groups for (parameters, peak learning rate, phases in which they learn).

    The first group is empty. It hands the clock to the scheduler, and shows the running phase's rate to LeRobot's log.
    """
    groups = [
        {"params": trainable, "lr": rate, "phases": [int(phase) for phase in phases]}
        for parameters, rate, phases in parts
        if (trainable := [parameter for parameter in parameters if parameter.requires_grad])
    ]
    return [{"params": [], "phases": [], "clock": clock}, *groups]


def phase_starts(shares: Sequence[float], steps: int) -> list[int]:
    """The first step of each phase. A phase with any share gets at least one step."""
    wanted = [share > 0 for share in shares]
    if steps < sum(wanted):
        raise ValueError(f"--steps={steps} cannot cover {sum(wanted)} training phases. Raise --steps.")
    lengths = [max(round(steps * share / sum(shares)), int(share > 0)) for share in shares]
    while excess := sum(lengths) - steps:
        lengths[lengths.index(max(lengths))] -= 1 if excess > 0 else -1
    return [0, *accumulate(lengths[:-1])]


class PhaseScheduler(LRScheduler):
    """Each group of parameters has one warm-up and cosine decay over its own phases, and a rate of zero in others."""

    def __init__(self, optimizer: Optimizer, steps: int) -> None:
        self.clock: PhaseClock = optimizer.param_groups[0].pop("clock")
        self.steps = steps
        last_phase = max(phase for phase, share in enumerate(self.clock.shares) if share > 0)
        self.starts = phase_starts(self.clock.shares[: last_phase + 1], steps)
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        phase = Phase(bisect_right(self.starts, self.last_epoch) - 1)
        if phase != self.clock.phase:
            logger.info("Phase '%s': steps %d to %d", phase.name.lower(), *self._span([phase]))
            self.clock.phase = phase
        rates = [
            group["initial_lr"] * self._share_of_peak(group["phases"]) if phase in group["phases"] else 0.0
            for group in self.optimizer.param_groups
        ]
        return [max(rates), *rates[1:]]

    def _share_of_peak(self, phases: Sequence[int]) -> float:
        start, end = self._span(phases)
        step, length = self.last_epoch - start, max(end - start, 1)
        warmup = min((step + 1) / math.ceil(_WARMUP_SHARE * length), 1)
        decay = _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * min(step / length, 1))) / 2
        return warmup * decay

    def _span(self, phases: Sequence[int]) -> tuple[int, int]:
        """The first step of consecutive phases, and the step after their last."""
        starts = [*self.starts, *[self.steps] * len(Phase)]
        return starts[phases[0]], starts[phases[-1] + 1]

    def state_dict(self) -> dict[str, Any]:
        return {"last_epoch": self.last_epoch, "starts": list(self.starts)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """The saved starts win, so resuming with more `--steps` lengthens the last phase and reopens no earlier one."""
        self.last_epoch, self.starts = state_dict["last_epoch"], state_dict["starts"]
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate


@LRSchedulerConfig.register_subclass("vista_phases")
@dataclass(kw_only=True)
class PhaseSchedulerConfig(RetiredSchedulerOptions, LRSchedulerConfig):
    num_warmup_steps: int | None = None  # unused: each phase warms up for a share of its own length

    def build(self, optimizer: Optimizer, num_training_steps: int) -> PhaseScheduler:
        return PhaseScheduler(optimizer, num_training_steps)
