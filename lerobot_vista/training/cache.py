"""A bounded cache of what a frozen network makes of each sample."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
import xxhash
from torch import Tensor, nn
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

_ENTRY_OVERHEAD = 1024  # bytes of Python objects around each result


@cache
def _count_fused_steps() -> None:
    """Fused optimisers write to weights without raising their version counters, so raise them after each step."""

    def count(optimizer: Optimizer, *_: object) -> None:
        stepped = [weight for group in optimizer.param_groups for weight in group["params"] if weight.grad is not None]
        torch.autograd.graph.increment_version(stepped)

    register_optimizer_step_post_hook(count)


class WeightWatch:
    """Notices when a network's weights are trained, loaded or moved."""

    def __init__(self, network: nn.Module) -> None:
        _count_fused_steps()
        self._network = network
        self._weights: list[nn.Parameter] = []
        self._seen: list[tuple[int, int]] | None = None

    def changed(self) -> bool:
        """Since the last call; true on the first."""
        if self._state() == self._seen:
            return False
        self._weights = list(self._network.parameters())
        self._seen = self._state()
        return True

    def _state(self) -> list[tuple[int, int]]:
        return [(weight.data_ptr(), 0 if weight.is_inference() else weight._version) for weight in self._weights]


class FrozenCache:
    """Results are found by the bytes of their inputs, and dropped when the network's weights change.

    Once full it takes no more: training draws frames uniformly, so evicting would gain no hits.
    """

    def __init__(self, network: nn.Module, max_bytes: int) -> None:
        self._watch, self._max_bytes = WeightWatch(network), max_bytes
        self._results: dict[bytes, Tensor] = {}
        self.used_bytes = 0

    def clear(self) -> None:
        self._results.clear()
        self.used_bytes = 0

    @torch.no_grad()
    def __call__(self, compute: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """`compute(*inputs)`, run only on the samples not seen before. All tensors have the batch axis first."""
        if not self._max_bytes:
            return compute(*inputs)
        if self._watch.changed():
            self.clear()
        digests = _digests(inputs)
        results = [self._results.get(digest) for digest in digests]
        fresh = {}
        if missing := [index for index, result in enumerate(results) if result is None]:
            fresh = dict(zip(missing, compute(*(tensor[missing] for tensor in inputs)).cpu(), strict=True))
        for index, result in fresh.items():
            if (
                digests[index] not in self._results
                and self.used_bytes + result.nbytes + _ENTRY_OVERHEAD <= self._max_bytes
            ):
                self._results[digests[index]] = result.clone()
                self.used_bytes += result.nbytes + _ENTRY_OVERHEAD
        rows = [fresh[index] if result is None else result for index, result in enumerate(results)]
        return torch.stack(rows).to(inputs[0].device)


def _digests(inputs: Sequence[Tensor]) -> list[bytes]:
    hashes = [xxhash.xxh3_128() for _ in inputs[0]]
    for tensor in inputs:
        for running, sample in zip(hashes, tensor.cpu().contiguous().numpy(), strict=True):
            running.update(repr(sample.shape).encode())
            running.update(sample.data)
    return [running.digest() for running in hashes]
