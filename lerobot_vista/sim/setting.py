"""A world as its cameras see it: the room, its light and table, and the cameras' own faults."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..rig import Rig
from ..rig.board import Board
from . import rooms
from .cameras import lab_rig, simulated_rig, tabletop_rig
from .imperfections import POOR_QUALITY, USUAL_QUALITY, Imperfection, Quality, as_calibrated
from .sensors import RealCameras
from .world import World

WORLDS = ("plain", "lab")

_LOOKS = {"light", "table", "sensor"}  # the variations that move nothing
_SERVO_LAG = 0.07  # seconds, in a lab
_LAB_TIME_FACTOR = 2  # of a task's time limit, since its arm lags and a person takes twice as long as the expert
_ROOM_STREAM = 3  # a second seed word keeps a room independent of every episode


class Setting:
    world: World
    cameras: World | RealCameras

    def __init__(
        self,
        name: str,
        room: int,
        variations: Collection[str],
        image_size: int,
        rig_file: str | None,
        bodies: str,
        board: Board | None,
        fps: int,
    ) -> None:
        if name not in WORLDS:
            raise ValueError(f"Unknown world {name!r}. Choose from {list(WORLDS)}.")
        if room < 0 or (room and name == "plain"):
            raise ValueError(f"The room is {room}. Give a number from 0 on, and with it the lab world.")
        self._variations = variations
        changes = sorted(_LOOKS.intersection(variations))
        self.label = ",".join(changes if name == "plain" else [f"{name} {room}", *changes])  # empty for the usual one
        self._imperfections: dict[str, Imperfection] = {}
        if name == "plain":
            rig = simulated_rig(rig_file) if rig_file else tabletop_rig(image_size)
            self.world = World(rig, bodies, board, fps, rooms.plain_room(changes_table="table" in variations))
            self.time_factor = 1
            self.cameras = self.world
        else:
            lens_rng, room_rng, camera_rng = np.random.default_rng([room, _ROOM_STREAM]).spawn(3)
            rig = simulated_rig(rig_file) if rig_file else lab_rig(image_size, lens_rng)
            self.world = World(rig, bodies, board, fps, rooms.lab_room(room_rng), _SERVO_LAG)
            self.time_factor = _LAB_TIME_FACTOR
            rooms.furnish(self.world.model, room_rng)
            self._draw_imperfections(USUAL_QUALITY, camera_rng)
            self._make_cameras(camera_rng)

    @property
    def calibration(self) -> Rig:
        return as_calibrated(self.world.rig, self._imperfections)

    def vary(self, rng: np.random.Generator) -> None:
        """For a new episode. A seed gives each variation the same, with or without the others."""
        light_rng, table_rng, sensor_rng, noise_rng = rng.spawn(4)
        model = self.world.model
        if "light" in self._variations:
            rooms.set_light(model, rooms.ANY_LIGHT, light_rng)
        if "table" in self._variations:
            rooms.set_surface(model, table_rng)
            self.world.close()  # a renderer keeps its own copy of each texture
        if "sensor" in self._variations:
            self._draw_imperfections(POOR_QUALITY, sensor_rng)
        if self._imperfections:
            self._make_cameras(noise_rng)

    def _make_cameras(self, rng: np.random.Generator) -> None:
        responses = {name: imperfection.response for name, imperfection in self._imperfections.items()}
        self.cameras = RealCameras(self.world, rng, responses)

    def _draw_imperfections(self, quality: Quality, rng: np.random.Generator) -> None:
        for name, camera in self.world.rig.cameras.items():
            self._imperfections[name] = quality.draw(rng)
            self.world.move_camera(name, replace(camera, lag_s=self._imperfections[name].lag))
