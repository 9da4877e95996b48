import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lerobot_vista.training.cache import FrozenCache
from lerobot_vista.training.muon import MuonConfig
from lerobot_vista.training.phases import Phase, PhaseClock, PhaseScheduler, parameter_groups, phase_starts


@given(st.lists(st.sampled_from([0, 0.001, 0.2, 1]), min_size=4, max_size=4).filter(any), st.integers(4, 100_000))
def test_every_wanted_phase_gets_its_share_and_at_least_a_step(shares, steps):
    starts = phase_starts(shares, steps)
    for share, start, end in zip(shares, starts, [*starts[1:], steps], strict=True):
        assert (end > start) == (share > 0)
        assert abs(end - start - steps * share / sum(shares)) <= 3


def test_too_few_steps_are_refused():
    with pytest.raises(ValueError, match="Raise --steps"):
        phase_starts([1, 1, 1, 1], 3)


def schedule(steps):
    clock = PhaseClock()
    parts = [([torch.nn.Parameter(torch.zeros(1))], 1.0, [phase]) for phase in Phase]
    optimizer = torch.optim.AdamW(parameter_groups(clock, parts))
    scheduler = PhaseScheduler(optimizer, [1, 1, 1, 1], steps)
    optimizer.step()
    return clock, optimizer, scheduler


def test_each_phase_warms_up_and_only_its_own_weights_learn():
    clock, optimizer, scheduler = schedule(400)
    for step in range(400):
        rates = [group["lr"] for group in optimizer.param_groups[1:]]
        assert clock.phase == step // 100
        assert [rate > 0 for rate in rates] == [phase == clock.phase for phase in Phase]
        assert max(rates) == pytest.approx({0: 0.2, 4: 1, 99: 0.02}.get(step % 100, max(rates)), abs=0.01)
        scheduler.step()


def test_resuming_with_more_steps_reopens_no_phase():
    *_, scheduler = schedule(8)
    for _ in range(8):
        scheduler.step()
    clock, _, longer = schedule(100)
    longer.load_state_dict(scheduler.state_dict())
    assert clock.phase == Phase.POLICY


@pytest.mark.parametrize("max_bytes", [0, 3000, 10**6])
def test_the_cache_is_bounded_and_never_serves_a_stale_result(max_bytes):
    network, computed = torch.nn.Linear(4, 64), []
    cache = FrozenCache(network, max_bytes)

    def compute(first, second):
        computed.append(len(first))
        return network(first + second)

    def check(*inputs):
        torch.testing.assert_close(cache(compute, *inputs), network(sum(inputs)))
        assert cache.used_bytes <= max_bytes

    first, second = torch.randn(2, 6, 4)
    check(first, second)
    check(first.flip(0), second.flip(0))
    assert sum(computed) == {0: 12, 3000: 10, 10**6: 6}[max_bytes]
    check(first, second + 1)
    network.load_state_dict(torch.nn.Linear(4, 64).state_dict())
    check(first, second)
    network(first).sum().backward()
    torch.optim.AdamW(network.parameters(), lr=0.1, fused=True).step()
    check(first, second)


@pytest.mark.parametrize(
    ("shape", "phase"), [((48, 64), Phase.POLICY), ((8, 64), Phase.POLICY), ((48, 64), Phase.CODEC)]
)
def test_muon_steps_as_pytorchs_muon_on_the_policys_matrices_and_as_adamw_on_the_rest(shape, phase):
    ours, theirs = (torch.nn.Parameter(torch.ones(shape)) for _ in range(2))
    reference = torch.optim.AdamW([theirs], 0.01)
    if phase == Phase.POLICY and min(shape) >= 32:
        reference = torch.optim.Muon([theirs], 0.02, weight_decay=0.005, adjust_lr_fn="match_rms_adamw")
    optimizer = MuonConfig(lr=0.01).build([{"params": [ours], "phases": [phase]}])
    for gradient in torch.randn(4, *shape):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        optimizer.step()
        reference.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - 1).norm()
