"""Tabletop tasks: what is on the table, where it starts, and what counts as success."""

from abc import ABC, abstractmethod

import numpy as np

from .expert import PickAndPlace
from .world import FINGERS, HOME, World

WORKSPACE = np.array([[0.22, -0.17], [0.40, 0.17]])  # corners of the area where a task's objects start
CLUTTER_AREA = np.array([[0.15, -0.25], [0.48, 0.25]])
_START_SPREAD = np.array([12.0, 5.0, 5.0, 0.0, 5.0, 10.0, 0.0])

_DISTRACTORS = {
    "can": '<geom type="cylinder" size=".02 .022" pos="0 0 .022" rgba=".8 .15 .15 1" mass=".06"/>',
    "block": '<geom type="box" size=".018 .018 .018" pos="0 0 .018" rgba=".15 .3 .8 1" mass=".04"/>',
    "lid": '<geom type="cylinder" size=".028 .008" pos="0 0 .008" rgba=".55 .25 .65 1" mass=".03"/>',
}


class Task(ABC):
    instruction: str
    max_steps: int
    shapes: dict[str, str]  # the MJCF geoms of each free body
    clearances: dict[str, float]  # the radius each of the task's own objects keeps free, in metres

    @property
    def bodies(self) -> dict[str, str]:
        return self.shapes | _DISTRACTORS

    @property
    def objects(self) -> str:
        return "".join(f'<body name="{name}"><freejoint/>{geoms}</body>' for name, geoms in self.bodies.items())

    def reset(self, world: World, rng: np.random.Generator) -> None:
        world.reset(self.start_state(rng))
        self.scatter(world, rng)

    def start_state(self, rng: np.random.Generator) -> np.ndarray:
        return HOME + _START_SPREAD * rng.uniform(-1, 1, 7)

    def scatter(self, world: World, rng: np.random.Generator) -> None:
        radii = self.clearances | dict.fromkeys(_DISTRACTORS, 0.035)
        low, high = np.stack([WORKSPACE if name in self.clearances else CLUTTER_AREA for name in radii], axis=1)
        gaps = np.add.outer(*[list(radii.values())] * 2) * (1 - np.eye(len(radii)))
        while True:
            positions = rng.uniform(low, high, low.shape)
            if (np.linalg.norm(positions[:, None] - positions, axis=-1) >= gaps).all():
                break
        for name, position in zip(radii, positions, strict=True):
            world.place(name, position, rng.uniform(-np.pi / 4, np.pi / 4))

    @abstractmethod
    def succeeded(self, world: World) -> bool: ...

    @abstractmethod
    def expert(self, world: World) -> PickAndPlace: ...


class PlaceSponge(Task):
    PLATE_RADIUS, PLATE_HEIGHT, SPONGE_HEIGHT = 0.065, 0.012, 0.03

    instruction = "Put the sponge on the plate."
    max_steps = 120

    def __init__(self) -> None:
        half = self.PLATE_HEIGHT / 2
        self.clearances = {"sponge": 0.06, "plate": self.PLATE_RADIUS + 0.005}
        self.shapes = {
            "sponge": """<geom type="box" size=".032 .019 .015" pos="0 0 .015" rgba=".95 .85 .15 1" mass=".02"/>
                         <geom type="box" size=".0323 .0193 .003" pos="0 0 .004" rgba=".1 .5 .25 1" mass="0"
                               contype="0" conaffinity="0"/>""",
            "plate": f"""<geom type="cylinder" size="{self.PLATE_RADIUS} {half}" pos="0 0 {half}"
                               rgba=".95 .95 .95 1" mass=".3"/>""",
        }

    def succeeded(self, world: World) -> bool:
        """The sponge lies at rest on the plate, clear of the table and of both fingers."""
        sponge, plate = world.data.body("sponge"), world.data.body("plate")
        return bool(
            np.linalg.norm(sponge.xipos[:2] - plate.xpos[:2]) < self.PLATE_RADIUS - 0.015
            and np.linalg.norm(sponge.cvel) < 0.05
            and world.touching("sponge", "plate")
            and not any(world.touching("sponge", other) for other in (*FINGERS, "world"))
        )

    def expert(self, world: World) -> PickAndPlace:
        return PickAndPlace(world, "sponge", "plate", self.SPONGE_HEIGHT / 2, self.PLATE_HEIGHT)


TASKS: dict[str, type[Task]] = {"place_sponge": PlaceSponge}


def make_task(name: str) -> Task:
    if name not in TASKS:
        raise ValueError(f"Unknown task {name!r}. Choose from {list(TASKS)}.")
    return TASKS[name]()
