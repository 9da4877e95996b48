"""A scripted operator who moves a leader arm as a person does: late, unevenly, and not the same way twice.

Its timing follows public teleoperated recordings; `examples/demonstration_timing.py` compares them. A pair below is the
range of a uniform distribution, and a spread is a standard deviation.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .intent import OPEN, Intent
from .moves import Move, Slide
from .reaching import InverseKinematics, least_lean
from .tabletop import Tabletop
from .world import World

# Timing. Medians are in seconds, and their spreads are those of their logarithms.
_LATE_START = 1.0
_PAUSE = 0.45
_TIMING_SPREAD = 0.5
_PAUSES_A_SECOND = 0.3
_LINGERING = (0.5, 1.5)  # seconds that are recorded after success
_PATIENCE = 4  # times the scripted expert's time limit

# The hand
_TOP_SPEED = 0.19  # metres a second, as a median
_EPISODE_SPEED_SPREAD = 0.2  # of its logarithm
_MOMENT_SPEED_SPREAD = 0.55
_TOP_TURN = 1.2  # radians a second
_GAIN = 3.5  # of the remaining way, in a second
_SMOOTHING = 0.1  # seconds
_SQUEEZE_SECONDS = (0.3, 0.7)  # to open or close fully
_DRIFT_SECONDS = 0.8  # for which the hand errs one way
_DRIFT_SPREADS = (0.0015, 0.0015, 0.001, 0.03, 0.03)  # metres along each axis, then radians of yaw and of lean
_AIM_SPREAD = 0.18  # of the distance: the hand heads a little to one side, and corrects as it comes near

# Ways of doing a move
_OTHER_WAY = 0.25  # the share of episodes with the other order of items, and of pinches on the other side
_HOVER_FACTORS = (0.8, 1.5)
_LEANS = (-0.05, 0.2)  # radians beyond the least
_OFF_CENTER_GRIP = 0.007  # metres along a box, either way
_RELEASE_SPREAD = 0.1  # of the distance within which an item is in place


def demonstrate_like_a_person(table: Tabletop, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Play one episode, yielding each action while the world still shows what prompted it."""
    table.reset(rng)
    world = table.world
    operator = Operator(world, _own_way(table, rng), rng)
    lingering_ticks = rng.uniform(*_LINGERING) * world.fps
    ticks_solved = 0
    for _ in range(_PATIENCE * table.task.max_steps * world.ticks_per_decision):
        action = operator.act()
        yield action
        table.step(action)
        ticks_solved = ticks_solved + 1 if table.succeeded else 0
        if ticks_solved > lingering_ticks:
            return


class Operator:
    """The arm follows its hand, which is a position, a yaw and a lean."""

    def __init__(self, world: World, moves: list[Move], rng: np.random.Generator) -> None:
        self._world = world
        self._rng = rng
        self._intent = Intent(world, moves)
        self._kinematics = InverseKinematics(world.model)
        self._tick = 0
        self._seconds_to_wait = self._duration(_LATE_START)
        self._squeeze_speed = OPEN / rng.uniform(*_SQUEEZE_SECONDS)
        self._usual_speed = _TOP_SPEED * rng.lognormal(0, _EPISODE_SPEED_SPREAD)
        self._extra_lean = rng.uniform(*_LEANS)

        self._action = world.state
        gripper = world.data.site("gripper")
        lean = np.arccos(-gripper.xmat[8])
        self._hand = np.array([*gripper.xpos, self._intent.yaw, lean])
        self._velocity = np.zeros(5)
        self._drift = np.zeros(5)
        self._haste = rng.standard_normal()
        self._aim = rng.standard_normal(2)

    def act(self) -> np.ndarray:
        """The next action: six joint targets in degrees and an opening in millimetres."""
        period = 1 / self._world.fps
        self._seconds_to_wait -= period
        if self._seconds_to_wait > 0 and self._tick == 0:
            return self._action
        if self._tick % self._world.ticks_per_decision == 0:
            self._waypoint = self._intent.decide()
        self._tick += 1
        if self._seconds_to_wait <= 0 and self._rng.random() < _PAUSES_A_SECOND * period:
            self._seconds_to_wait = self._duration(_PAUSE)

        opening = float(self._action[-1])
        wanted_velocity = np.zeros(5)
        if self._seconds_to_wait <= 0:
            self._wander(period)
            squeeze = self._intent.opening - opening
            opening += np.clip(squeeze, -self._squeeze_speed * period, self._squeeze_speed * period)
            if not squeeze:  # one thing at a time
                wanted_velocity = self._wanted_velocity()
        self._velocity += (wanted_velocity - self._velocity) * (1 - np.exp(-period / _SMOOTHING))
        self._hand += self._velocity * period

        *position, yaw, lean = self._hand + self._drift * _DRIFT_SPREADS
        joints = self._kinematics.joints(np.array(position), yaw, lean, self._world.data.qpos)
        self._action = np.append(joints, opening).astype(np.float32)
        return self._action

    def _wanted_velocity(self) -> np.ndarray:
        way = self._waypoint.position - self._hand[:3]
        way[:2] += _AIM_SPREAD * np.linalg.norm(way[:2]) * self._aim
        top_speed = self._usual_speed * np.exp(_MOMENT_SPEED_SPREAD * self._haste)
        translation = _GAIN * way * top_speed / max(_GAIN * np.linalg.norm(way), top_speed)
        lean = max(least_lean(self._hand[2]), self._intent.move.lean) + self._extra_lean
        turn = np.clip(_GAIN * ([self._waypoint.yaw, lean] - self._hand[3:]), -_TOP_TURN, _TOP_TURN)
        return np.concatenate([translation, turn])

    def _wander(self, period: float) -> None:
        """Each of these is an Ornstein-Uhlenbeck process with a spread of 1."""
        kept = np.exp(-period / _DRIFT_SECONDS)
        fresh = np.sqrt(1 - kept**2)
        self._drift = kept * self._drift + fresh * self._rng.standard_normal(5)
        self._aim = kept * self._aim + fresh * self._rng.standard_normal(2)
        self._haste = kept * self._haste + fresh * self._rng.standard_normal()

    def _duration(self, median: float) -> float:
        return median * self._rng.lognormal(0, _TIMING_SPREAD)


def _own_way(table: Tabletop, rng: np.random.Generator) -> list[Move]:
    moves = [move if isinstance(move, Slide) else _varied(move, rng) for move in table.moves]
    if table.task.in_any_order and rng.random() < _OTHER_WAY:
        moves.reverse()
    return moves


def _varied(move: Move, rng: np.random.Generator) -> Move:
    release = move.release + np.append(rng.normal(0, _RELEASE_SPREAD * move.within, 2), 0)
    return replace(
        move,
        release=tuple(release),
        hover=move.hover * rng.uniform(*_HOVER_FACTORS),
        rim=-move.rim if rng.random() < _OTHER_WAY else move.rim,
        off_center=rng.uniform(-_OFF_CENTER_GRIP, _OFF_CENTER_GRIP) if move.boxy else 0.0,
    )
