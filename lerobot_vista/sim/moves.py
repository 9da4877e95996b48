"""A task is a list of moves: one item to one destination. Each has a physical test of being done."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..geometry.transforms import Point
from .world import FINGERS, TABLE, World

STAGES = ("approach", "grasp", "lift", "place")
HOVER = 0.07  # metres: how high the expert usually travels

_APPROACH_DISTANCE = 0.03  # metres from the grip point
_LIFT_HEIGHT = 0.015  # metres above where the item started
_MAX_TILT = np.radians(25)  # of an item that must stand upright
_RESTING_SPEED = 0.05  # the norm of angular and linear velocity together, in SI units
_WIPED_WITHIN = 0.022  # metres from the middle of a sponge
_WIPING_HEIGHT = 0.004  # metres


@dataclass(frozen=True)
class Move:
    """Lengths are in metres."""

    item: str
    destination: str
    grip_height: float  # above the item's underside
    release: Point  # where the expert lets go of the item's underside, in the destination's frame
    within: float  # done only if the item's centre is this near the destination's, seen from above
    below: float = np.inf  # and this low over the destination's underside
    upright: bool = False  # and, if set, standing upright
    rim: float = 0.0  # the radius at which a round item is pinched by its wall
    boxy: bool = False  # whether it is gripped across its y axis, whatever its yaw, and may fall on its side
    hover: float = HOVER  # how high the expert travels; 0 slides the item
    lean: float = 0.0  # radians from straight down, for a grasp from the side
    off_center: float = 0.0  # how far along its x axis the item is gripped

    lets_go: ClassVar[bool] = True

    def start(self, world: World) -> None:
        """Undo what `advance` did in an earlier episode."""

    def advance(self, world: World) -> None:
        """After each tick: whatever the move changes that physics does not."""

    def travel_height(self, world: World) -> float:
        return self.hover

    def grip_point(self, world: World) -> np.ndarray:
        x_axis = world.data.body(self.item).xmat.reshape(3, 3)[:, 0]
        return self.underside(world) + np.array([0, self.rim, self.grip_height]) + self.off_center * x_axis

    def underside(self, world: World) -> np.ndarray:
        """Where the middle of the item's underside would be, were it upright."""
        center_height = world.model.body(self.item).ipos[2]
        return world.data.body(self.item).xipos - [0, 0, center_height]

    def release_point(self, world: World) -> np.ndarray:
        destination = world.data.body(self.destination)
        return destination.xpos + destination.xmat.reshape(3, 3) @ self.release

    def held(self, world: World) -> bool:
        return all(world.touching(self.item, finger) for finger in FINGERS)

    def done(self, world: World) -> bool:
        """The item rests on its destination, clear of the table and of both fingers."""
        item = world.data.body(self.item)
        offset = item.xipos - world.data.body(self.destination).xpos
        in_place = np.linalg.norm(offset[:2]) < self.within and offset[2] < self.below
        tilt_cosine = item.xmat.reshape(3, 3)[2, 2]
        well_oriented = not self.upright or tilt_cosine > np.cos(_MAX_TILT)
        at_rest = np.linalg.norm(item.cvel) < _RESTING_SPEED
        if not (in_place and well_oriented and at_rest):
            return False
        held_up_elsewhere = any(world.touching(self.item, other) for other in (*FINGERS, TABLE))
        return world.touching(self.item, self.destination) and not held_up_elsewhere


@dataclass(frozen=True)
class Choice(Move):
    """Of one item among its `rivals`, none of which may end up on the destination too."""

    rivals: tuple[str, ...] = ()

    def done(self, world: World) -> bool:
        return super().done(world) and not any(world.touching(rival, self.destination) for rival in self.rivals)


@dataclass(frozen=True)
class Slide(Move):
    """Pushing an item along its rail, to `within` of the release point."""

    hover: float = 0.0

    def done(self, world: World) -> bool:
        offset = world.data.body(self.item).xpos - self.release_point(world)
        return bool(np.linalg.norm(offset) < self.within)


@dataclass(frozen=True)
class Wipe(Move):
    """Rubbing an item over every spot of a stain, which is the destination. A spot that is wiped turns transparent."""

    lets_go: ClassVar[bool] = False

    def start(self, world: World) -> None:
        world.model.geom_rgba[self._spots(world), 3] = 1

    def advance(self, world: World) -> None:
        underside, spots = self.underside(world), self._spots(world)
        if self.held(world) and underside[2] < _WIPING_HEIGHT:
            distances = np.linalg.norm(world.data.geom_xpos[spots, :2] - underside[:2], axis=1)
            world.model.geom_rgba[spots[distances < _WIPED_WITHIN], 3] = 0

    def travel_height(self, world: World) -> float:
        return 0.0 if self._has_begun(world) else self.hover

    def release_point(self, world: World) -> np.ndarray:
        """The nearer end of the stain, and from there on its nearest spot. The stroke is carried through to the end,
        since nobody sees the last spot vanish under the sponge."""
        underside, spots = self.underside(world), self._remaining(world)
        if not self._has_begun(world) or self.done(world):
            spots = self._spots(world)[[0, -1]]
        points = world.data.geom_xpos[spots] * [1, 1, 0]
        return min(points, key=lambda point: np.linalg.norm(point - underside))

    def done(self, world: World) -> bool:
        return not len(self._remaining(world))

    def _spots(self, world: World) -> np.ndarray:
        return np.flatnonzero(world.model.geom_bodyid == world.model.body(self.destination).id)

    def _remaining(self, world: World) -> np.ndarray:
        spots = self._spots(world)
        return spots[world.model.geom_rgba[spots, 3] > 0]

    def _has_begun(self, world: World) -> bool:
        return len(self._remaining(world)) < len(self._spots(world))


class Progress:
    """The stages that an episode has reached so far, each as a share of the items to be carried."""

    def __init__(self, world: World, moves: list[Move]) -> None:
        self._world = world
        self._moves = moves
        self._start_heights = [world.data.body(move.item).xipos[2] for move in moves]
        self._reached = np.zeros((len(moves), len(STAGES)), bool)

    def update(self) -> dict[str, float]:
        for index, move in enumerate(self._moves):
            self._reached[index] |= self._stages_now(move, self._start_heights[index])
        shares = self._reached.mean(0).tolist()
        return dict(zip(STAGES, shares, strict=True))

    def _stages_now(self, move: Move, start_height: float) -> list[bool]:
        world = self._world
        distance = np.linalg.norm(world.data.site("gripper").xpos - move.grip_point(world))
        grasped = move.held(world)
        approached = grasped or bool(distance < _APPROACH_DISTANCE)
        lifted = grasped and world.data.body(move.item).xipos[2] > start_height + _LIFT_HEIGHT
        return [approached, grasped, lifted, move.done(world)]
