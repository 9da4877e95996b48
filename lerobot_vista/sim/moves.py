"""A task is a list of moves: one item to one destination. Each has a physical test of being done."""

from dataclasses import dataclass

import numpy as np

from ..geometry.transforms import Point
from .world import FINGERS, World

STAGES = ("approach", "grasp", "lift", "place")
_NEAR, _RAISED = 0.03, 0.015  # metres
_UPRIGHT = np.cos(np.radians(25))


@dataclass(frozen=True)
class Move:
    """Lengths are in metres."""

    item: str
    destination: str
    grip_height: float  # above the item's underside
    release: Point  # where the expert lets go of the item's underside, in the destination's frame
    within: float  # done only if the item's centre is this near the destination's, seen from above
    below: float = np.inf  # and this low over the destination's underside
    upright: bool = False
    rim: float = 0.0  # the radius at which a round item is pinched by its wall
    boxy: bool = False  # whether it is gripped across its y axis, however it is turned, and may fall on its side
    hover: float = 0.07  # how high the expert travels; 0 slides the item

    def grip_point(self, world: World) -> np.ndarray:
        return self.underside(world) + np.array([0, self.rim, self.grip_height])

    def underside(self, world: World) -> np.ndarray:
        """Where the middle of the item's underside would be, were it upright."""
        return world.data.body(self.item).xipos - [0, 0, world.model.body(self.item).ipos[2]]

    def release_point(self, world: World) -> np.ndarray:
        destination = world.data.body(self.destination)
        return destination.xpos + destination.xmat.reshape(3, 3) @ self.release

    def held(self, world: World) -> bool:
        return all(world.touching(self.item, finger) for finger in FINGERS)

    def done(self, world: World) -> bool:
        """The item rests on its destination, clear of the table and of both fingers."""
        item, destination = world.data.body(self.item), world.data.body(self.destination)
        offset = item.xipos - destination.xpos
        return bool(
            np.linalg.norm(offset[:2]) < self.within
            and offset[2] < self.below
            and (not self.upright or item.xmat[8] > _UPRIGHT)
            and np.linalg.norm(item.cvel) < 0.05
            and world.touching(self.item, self.destination)
            and not any(world.touching(self.item, other) for other in (*FINGERS, "world"))
        )


@dataclass(frozen=True)
class Slide(Move):
    """Pushing an item along its rail, to `within` of the release point."""

    hover: float = 0.0

    def done(self, world: World) -> bool:
        return bool(np.linalg.norm(world.data.body(self.item).xpos - self.release_point(world)) < self.within)


class Progress:
    """The stages that an episode has reached so far, each as a share of the items to be carried."""

    def __init__(self, world: World, moves: list[Move]) -> None:
        self._world, self._moves = world, moves
        self._start_heights = [world.data.body(move.item).xipos[2] for move in moves]
        self._reached = np.zeros((len(moves), len(STAGES)), bool)

    def update(self) -> dict[str, float]:
        world = self._world
        for reached, move, start in zip(self._reached, self._moves, self._start_heights, strict=True):
            held = move.held(world)
            near = np.linalg.norm(world.data.site("gripper").xpos - move.grip_point(world)) < _NEAR
            reached |= [
                near or held,
                held,
                held and world.data.body(move.item).xipos[2] > start + _RAISED,
                move.done(world),
            ]
        return dict(zip(STAGES, self._reached.mean(0).tolist(), strict=True))
