"""The scripted expert's episodes, with mistakes for it to correct."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .expert import Expert
from .intent import CLOSED
from .tabletop import Tabletop
from .world import World

type Demonstrator = Callable[[Tabletop, np.random.Generator], Iterator[np.ndarray]]  # like `demonstrate`

DEFAULT_NOISE = 0.6  # degrees

_NOISE_BY_JOINT = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 0.0])  # times `noise`; the gripper gets none
_PUSHED_SHARE = 0.2  # of ticks; pushes on every tick would blur every chunk of recorded actions
_FUMBLE_TICKS = 4
_FUMBLE_NOISE = 3.0  # times `noise`
_TIPPED_SHARE = 0.2  # of episodes
_STRAYED_SHARE = 0.5  # of episodes
_STRAY_TICKS = 20
_STRAY_HEIGHT = 0.085  # metres; the gripper stops here, above the wrong thing
_CLOSING_TICKS = 3  # recorded after success, so that the last action chunks show the retreat
_COLLECTION_STREAM = 1  # a second seed word keeps collected layouts apart from those of every evaluation seed


def demonstrate(table: Tabletop, rng: np.random.Generator, noise: float = 0.0) -> Iterator[np.ndarray]:
    """Play one episode, yielding each expert action while the world still shows what prompted it.

    So that the episode shows corrections, the arm is pushed off some actions, by `noise` degrees (root mean square
    over all). Most episodes also have a fumble: a longer push, with the gripper closing. Some start as if after a
    mistake, with an item on its side or the gripper over the wrong thing.
    """
    table.reset(rng)
    if noise and rng.random() < _TIPPED_SHARE:
        table.tip_over(rng)
    if noise and rng.random() < _STRAYED_SHARE:
        _stray(table, rng)
    world = table.world
    expert = Expert(world, table.moves)
    joint_noise = noise * _NOISE_BY_JOINT
    fumble_start = rng.integers(table.task.max_steps // 4)
    fumble_ticks = range(fumble_start, fumble_start + _FUMBLE_TICKS)
    fumble_push = joint_noise * (_FUMBLE_NOISE * rng.standard_normal(7))
    ticks_solved = 0
    for tick in range(table.max_ticks // world.ticks_per_decision):
        action = expert.act()
        push = _occasional_push(joint_noise, rng)
        executed = action + push
        if noise and tick in fumble_ticks and ticks_solved == 0:
            executed = np.append(world.state[:-1], np.float64(CLOSED)) + (push + fumble_push)
        for recorded_step, executed_step in zip(_ramp(world, action), _ramp(world, executed), strict=True):
            yield recorded_step
            table.step(executed_step)
        ticks_solved = ticks_solved + 1 if table.succeeded else 0
        if ticks_solved > _CLOSING_TICKS:
            return


def _ramp(world: World, action: np.ndarray) -> list[np.ndarray]:
    """A decision as one action a tick. The joints lead there from the present target, and the gripper goes at once."""
    present = np.append(world.target[:-1], action[-1])
    on_the_way = np.linspace(present, action, world.ticks_per_decision, endpoint=False)[1:]
    return [*on_the_way.astype(action.dtype), action]


def collection_rng(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, _COLLECTION_STREAM])


def _occasional_push(joint_noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(7,) Zero on most ticks, and large enough on the others that its root mean square is `joint_noise`."""
    push = joint_noise * rng.standard_normal(7) / _PUSHED_SHARE**0.5
    return push if rng.random() < _PUSHED_SHARE else np.zeros(7)


def _stray(table: Tabletop, rng: np.random.Generator) -> None:
    """Bring the gripper over the wrong thing: one that another instruction names, if there is one."""
    first = table.moves[0]
    rivals = [moves[0].item for moves in table.task.goals.values() if moves[0].item != first.item]
    others = [name for name in table.things if name != first.item]
    wrong = rng.choice(rivals or others)
    expert = Expert(table.world, [replace(first, item=wrong, boxy=False)])
    for _ in range(_STRAY_TICKS):
        if table.world.data.site("gripper").xpos[2] > _STRAY_HEIGHT:
            for action in _ramp(table.world, expert.act()):
                table.world.step(action)
