"""What a scripted demonstrator means to do next. It reads the simulator's state, and so recovers from any slip."""

from typing import NamedTuple

import numpy as np

from ..arms.piper import UPPER_LIMITS
from .moves import HOVER, Move
from .reaching import bearing_of
from .world import World

OPEN = UPPER_LIMITS[-1]  # millimetres
CLOSED = 0.0

_FUNNEL_SLOPE = 2  # metres of distance for each metre of misalignment
_UP = np.array([0.0, 0, 1])

# Picking, in metres
_YAW_LEVER = 0.03  # turns a yaw error into a misalignment
_PICK_FUNNEL_RADIUS = 0.008
_GRASP_MISALIGNMENT = 0.012
_GRASP_DEPTH_ERROR = 0.007
_REOPEN_DISTANCE = 0.02
_SETTLING_DECISIONS = 2  # before closing, so that an imitator who closes a little early still has the item

# Carrying and retreating, in metres
_CARRY_FUNNEL_RADIUS = 0.012
_RELEASE_MISALIGNMENT = 0.015
_RELEASE_HEIGHT_ERROR = 0.01
_RETREAT_TOLERANCE = 0.025
_STANDSTILL_CLIMB = 1.2  # in hover heights: with this much still to climb, there is no sideways motion
_RELEASED_OPENING = OPEN - 15  # millimetres

_TIPPED_SINE = 0.7  # a body whose y axis rises this steeply lies on its side


class Waypoint(NamedTuple):
    """Where the gripper is heading."""

    position: np.ndarray  # (3,) metres in the base frame
    yaw: float  # radians


class Intent:
    """Works on the first move that is not done."""

    def __init__(self, world: World, moves: list[Move]) -> None:
        self.move = moves[0]
        self.opening = OPEN
        self._world = world
        self._moves = moves
        self._gripper = world.data.site("gripper")
        self._decisions_in_place = 0
        self._retreat_goal: np.ndarray | None = None  # set from a release until the next move starts

    @property
    def yaw(self) -> float:
        """The gripper's, now."""
        return _yaw_of(self._gripper.xmat)

    def decide(self) -> Waypoint:
        """It also sets `opening`."""
        if self._retreat_goal is not None and self._still_to_retreat(self._retreat_goal) < _RETREAT_TOLERANCE:
            self._start_next_move()
        if self._retreat_goal is not None:
            waypoint = self._retreat(self._retreat_goal)
        elif self.opening == CLOSED and self.move.held(self._world):
            waypoint = self._carry()
        else:
            waypoint = self._pick()
        if self.move.lean:  # any other yaw would roll the gripper
            return waypoint._replace(yaw=bearing_of(self._gripper.xpos))
        return waypoint

    def _start_next_move(self) -> None:
        pending = [move for move in self._moves if not move.done(self._world)]
        if pending:
            self.move = pending[0]
            self._retreat_goal = None
            self._decisions_in_place = 0

    def _pick(self) -> Waypoint:
        grip_point = self.move.grip_point(self._world)
        yaw = self._grip_yaw()
        backwards = self._backwards(grip_point)
        error = grip_point - self._gripper.xpos
        depth_error = error @ backwards
        misalignment = np.linalg.norm(error - depth_error * backwards) + _YAW_LEVER * abs(yaw - self.yaw)
        if misalignment < _GRASP_MISALIGNMENT and abs(depth_error) < _GRASP_DEPTH_ERROR:
            self._decisions_in_place += 1
        if np.linalg.norm(error) > _REOPEN_DISTANCE:
            self.opening = OPEN
            self._decisions_in_place = 0
        elif self._decisions_in_place > _SETTLING_DECISIONS:
            self.opening = CLOSED
        return Waypoint(grip_point + backwards * _funnel(misalignment - _PICK_FUNNEL_RADIUS, HOVER), yaw)

    def _grip_yaw(self) -> float:
        if self.move.lean:
            return self.yaw
        if not self.move.boxy:
            return 0.0
        item_yaw = _yaw_of(self._world.data.body(self.move.item).xmat)
        return (item_yaw + np.pi / 2) % np.pi - np.pi / 2  # a box is the same after half a revolution

    def _carry(self) -> Waypoint:
        position = self._gripper.xpos
        error = self.move.release_point(self._world) - self.move.underside(self._world)
        misalignment = np.linalg.norm(error[:2])
        has_arrived = misalignment < _RELEASE_MISALIGNMENT and abs(error[2]) < _RELEASE_HEIGHT_ERROR
        if has_arrived and self.move.lets_go:
            self.opening = OPEN
            self._retreat_goal = position + HOVER * self._backwards(position)
        hover = self.move.travel_height(self._world)
        translation = error + _UP * _funnel(misalignment - _CARRY_FUNNEL_RADIUS, hover)
        if hover > 0:  # rise before travelling
            climb = translation[2] / hover
            translation[:2] *= np.clip(_STANDSTILL_CLIMB - climb, 0, 1) ** 2
        return Waypoint(position + translation, self.yaw)

    def _retreat(self, goal: np.ndarray) -> Waypoint:
        position = self._gripper.xpos.copy()
        if self._world.state[-1] > _RELEASED_OPENING:
            position += self._still_to_retreat(goal) * self._backwards(goal)
        return Waypoint(position, self.yaw)

    def _still_to_retreat(self, goal: np.ndarray) -> float:
        return float((goal - self._gripper.xpos) @ self._backwards(goal))

    def _backwards(self, position: np.ndarray) -> np.ndarray:
        """The unit vector from the fingertips towards the wrist, for a grasp at this position."""
        bearing, lean = bearing_of(position), self.move.lean
        return np.cos(lean) * _UP - np.sin(lean) * np.array([np.cos(bearing), np.sin(bearing), 0])


def _funnel(misalignment: float | np.floating, max_distance: float) -> float:
    """How far to keep from a goal. It falls to zero with the misalignment."""
    return float(np.clip(_FUNNEL_SLOPE * misalignment, 0, max_distance))


def _yaw_of(flat_rotation: np.ndarray) -> float:
    """The yaw of a frame, read from its y axis, along which the fingers close; if it has tipped over, from its x."""
    x_axis, y_axis, _ = flat_rotation.reshape(3, 3).T
    if abs(y_axis[2]) > _TIPPED_SINE:
        return float(np.arctan2(x_axis[1], x_axis[0]))
    return float(np.arctan2(-y_axis[0], y_axis[1]))
