"""A task on a table: laying out an episode, under a variation, and judging it."""

import zlib
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..arms.piper import FEATURE_NAMES
from ..data import keys
from ..data.calibration import calibration_columns
from ..geometry import Cameras
from ..rig import RigCamera
from ..rig.board import Board
from . import orders, shapes
from .imperfections import random_direction
from .moves import Move, Progress, Slide
from .setting import Setting
from .tasks import DISTRACTORS, TASKS, UNSEEN_THINGS, WORKSPACE, variations_in, variations_of
from .wordings import REWORDINGS
from .world import FPS, HOME

MIN_RISER_HEIGHT = 0.03  # metres
MAX_RISER_HEIGHT = 0.05  # metres
MIN_OUTSIDE = 0.03  # metres beyond the workspace
MAX_OUTSIDE = 0.10  # metres beyond the workspace
CAMERA_TRANSLATION = 0.08  # metres
CAMERA_ROTATION = np.radians(5)

_MIN_REACH = 0.2  # metres from the base, with the gripper pointing down
_MAX_REACH = 0.47  # metres
_VIEW_MARGIN = 0.06  # of an image's side
_START_SPREAD = np.array([12.0, 5.0, 5.0, 0.0, 5.0, 10.0, 0.0])  # degrees either way; the gripper starts open
_CLUTTER_TRIES = 200  # for each thing; the last and emptiest places lie farther out
_CLUTTER_OVERFLOW = 0.15  # metres
_FLOAT32_BITS = 24  # of a whole number that it holds exactly
_RISER = f'<body name="riser" mocap="true">{shapes.box(0.09, 0.09, MAX_RISER_HEIGHT, "cardboard", mass=0)}</body>'


class Tabletop:
    """A `lab` has the textures, light and cameras of its `room`, a seed. The variations are for testing, and are
    drawn anew for each episode."""

    instruction: str
    moves: list[Move]
    progress: Progress

    def __init__(
        self,
        task: str,
        image_size: int = 96,
        variation: str = "none",
        rig: str | None = None,
        board: Board | None = None,
        fps: int = FPS,
        world: str = "plain",
        room: int = 0,
    ) -> None:
        if task not in TASKS:
            raise ValueError(f"Unknown task {task!r}. Choose from {list(TASKS)}.")
        self.task = TASKS[task]
        self.variations = variations_in(variation)
        if unfit := sorted(self.variations.difference(variations_of(task))):
            raise ValueError(f"{task} has no variation {unfit[0]!r}. Choose from {variations_of(task)}.")
        self._distractors = {} if self.task.draws_orders else DISTRACTORS
        self.things = self.task.things | self._distractors
        self._unseen_things = UNSEEN_THINGS if "clutter" in self.variations else {}
        bodies = "".join(
            f'<body name="{name}"><freejoint/>{thing.geoms}</body>'
            for name, thing in (self.things | self._unseen_things).items()
        )
        if "height" in self.variations:
            bodies += _RISER
        self.setting = Setting(world, room, self.variations, image_size, rig, bodies, board, fps)
        self.world = self.setting.world
        self._rig = self.world.rig

    def reset(self, rng: np.random.Generator) -> None:
        self.world.reset(self.start_state(rng))
        self.scatter(rng)

    def start_state(self, rng: np.random.Generator) -> np.ndarray:
        return HOME + _START_SPREAD * rng.uniform(-1, 1, 7)

    def scatter(self, rng: np.random.Generator) -> None:
        """Draw a goal and a layout. A seed gives the same under each variation, but for what that varies."""
        positions = self._draw_positions(rng)
        yaws = [rng.uniform(-thing.max_yaw, thing.max_yaw) for thing in self.things.values()]
        goals = list(self.task.goals)
        goal = goals[rng.integers(len(goals))]
        self.moves = self.task.goals[goal]
        carrying_moves = [move for move in self.moves if not isinstance(move, Slide)]
        varied_item = carrying_moves[rng.integers(len(carrying_moves))].item
        varied = list(self.things).index(varied_item)

        heights = np.zeros(len(positions))
        if "position" in self.variations:
            self._move_outside(positions, varied, rng)
        if "height" in self.variations:
            heights[varied] = rng.uniform(MIN_RISER_HEIGHT, MAX_RISER_HEIGHT)
            riser_base = heights[varied] - MAX_RISER_HEIGHT  # a lower riser is sunk into the table
            self.world.place_mocap("riser", np.append(positions[varied], riser_base), yaws[varied])
        if "camera" in self.variations:
            self._move_cameras(rng)
        setting_rng, clutter_rng = rng.spawn(2)
        self.setting.vary(setting_rng)
        self._add_clutter(positions, clutter_rng)
        self.instruction = self._order(goal, positions, *clutter_rng.spawn(1))
        for name, position, height, yaw in zip(self.things, positions, heights, yaws, strict=True):
            self.world.place(name, np.append(position, height), yaw)
        for move in self.moves:
            move.start(self.world)
        self.progress = Progress(self.world, carrying_moves)

    def step(self, action: np.ndarray) -> None:
        self.world.step(action)
        for move in self.moves:
            move.advance(self.world)

    def observe(self, depth: bool, calibration: bool = True) -> dict[str, np.ndarray]:
        """What a real rig would give: joints, images and, on request, depth in millimetres and calibration."""
        state, cameras = self.world.state, self.setting.cameras
        observation = {keys.STATE: state}
        if calibration:
            observation |= calibration_columns(self.setting.calibration, state, FEATURE_NAMES)
        for name in self.world.rig.cameras:
            observation[keys.image(name)] = cameras.render(name)
            if depth:
                observation[keys.depth(name)] = cameras.render_depth(name)
        return observation

    def tip_over(self, rng: np.random.Generator) -> None:
        """Roll a box-shaped item onto its side, as a bad grasp does."""
        move = self.moves[rng.integers(len(self.moves))]
        if move.boxy:
            self.world.roll(move.item, rng.choice([-np.pi, np.pi]) / 2)

    @property
    def max_ticks(self) -> int:
        return self.setting.time_factor * self.task.max_steps * self.world.ticks_per_decision

    @property
    def succeeded(self) -> bool:
        return all(move.done(self.world) for move in self.moves)

    def layout_id(self) -> int:
        """A digest of the goal, the setting and where everything is. It is short enough for LeRobot's float32."""
        poses = np.concatenate([self.world.data.qpos, self.world.model.cam_pos.ravel()])
        thousandths = np.rint(poses * 1000).astype("<i4")
        return zlib.crc32(thousandths.tobytes() + (self.instruction + self.setting.label).encode()) % 2**_FLOAT32_BITS

    def close(self) -> None:
        self.world.close()

    def _draw_positions(self, rng: np.random.Generator) -> np.ndarray:
        """(N, 2): each thing within its area, and clear of the others."""
        low, high = np.stack([thing.area for thing in self.things.values()], axis=1)
        while True:
            positions = rng.uniform(low, high, size=low.shape)
            if self._spaced(positions):
                return positions

    def _spaced(self, positions: np.ndarray) -> bool:
        radii = [thing.clearance for thing in self.things.values()]
        least_distances = np.add.outer(radii, radii)
        np.fill_diagonal(least_distances, 0)
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1)
        return bool((distances >= least_distances).all())

    def _order(self, goal: str, positions: np.ndarray, rng: np.random.Generator) -> str:
        """The instruction for a goal. Where it names things by colour, they are painted too."""
        if self.task.draws_orders:
            colors = orders.draw_colors(goal, self.variations, rng)
            for body, color in colors.items():
                self.world.paint(body, shapes.rgb(color))
            places = dict(zip(self.things, positions, strict=True))
            return orders.draw_order(goal, colors, places, self.variations, rng)
        return str(rng.choice(REWORDINGS[goal])) if "wording" in self.variations else goal

    def _add_clutter(self, positions: np.ndarray, rng: np.random.Generator) -> None:
        """In the gaps between the other things, which are at `positions` (N, 2)."""
        radii = np.array([thing.clearance for thing in self.things.values()])
        for name, thing in self._unseen_things.items():
            for overflow in np.linspace(0, _CLUTTER_OVERFLOW, _CLUTTER_TRIES):
                low, high = np.array(thing.area)
                position = rng.uniform(low - [0, overflow], high + overflow)
                if (np.linalg.norm(positions - position, axis=1) >= radii + thing.clearance).all():
                    break
            self.world.place(name, np.append(position, 0), rng.uniform(-thing.max_yaw, thing.max_yaw))
            self.world.paint(name, rng.uniform(0, 1, 3))
            positions = np.vstack([positions, position])
            radii = np.append(radii, thing.clearance)

    def _move_outside(self, positions: np.ndarray, index: int, rng: np.random.Generator) -> None:
        """Distractors are drawn again too, so that there is always room."""
        low, high = np.array(WORKSPACE)
        while True:
            position = rng.uniform(low - MAX_OUTSIDE, high + MAX_OUTSIDE)
            positions[index] = position
            for row, thing in enumerate(self._distractors.values(), len(self.task.things)):
                positions[row] = rng.uniform(*thing.area)
            distance_outside = np.linalg.norm(position - position.clip(low, high))
            just_outside = MIN_OUTSIDE <= distance_outside <= MAX_OUTSIDE
            in_reach = _MIN_REACH <= np.linalg.norm(position) <= _MAX_REACH
            if just_outside and in_reach and self._spaced(positions) and self._in_view(position):
                return

    def _in_view(self, position: np.ndarray) -> bool:
        """Whether every fixed camera sees this point (2,) of the table."""
        point = torch.tensor([[*position, 0.0]], dtype=torch.float64)
        for camera in self._fixed_cameras().values():
            pixel, _ = Cameras(camera.intrinsics, camera.mount_from_camera, camera.size).project(point)
            height, width = camera.size
            from_center = pixel / torch.tensor([width, height]) - 0.5
            if from_center.abs().max() > 0.5 - _VIEW_MARGIN:
                return False
        return True

    def _move_cameras(self, rng: np.random.Generator) -> None:
        for name, camera in self._fixed_cameras().items():
            translation = CAMERA_TRANSLATION * random_direction(rng)
            rotation = Rotation.from_rotvec(CAMERA_ROTATION * random_direction(rng))
            pose = camera.mount_from_camera.numpy().copy()
            pose[:3, :3] = rotation.as_matrix() @ pose[:3, :3]
            pose[:3, 3] += translation
            self.world.move_camera(name, replace(camera, mount_from_camera=torch.from_numpy(pose)))

    def _fixed_cameras(self) -> dict[str, RigCamera]:
        """Where the rig has them, before any variation."""
        return {name: camera for name, camera in self._rig.cameras.items() if camera.mount == "base"}
