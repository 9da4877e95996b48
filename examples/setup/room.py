"""A simulated table whose light, objects, cameras and arm can be disturbed. The other scripts here measure on it."""

import os
from dataclasses import replace

os.environ.setdefault("MUJOCO_GL", "egl")  # needs no display; MuJoCo reads this when first imported

import cv2
import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from lerobot_vista.arms.piper import FEATURE_NAMES
from lerobot_vista.rig.setup.edges import small_gray
from lerobot_vista.rig.setup.looks import MAX_PICTURES, Look, References
from lerobot_vista.sim.imperfections import random_direction
from lerobot_vista.sim.sensors import Sensor
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.sim.webcams import random_tabletop_rig
from lerobot_vista.sim.world import HOME, World

SURFACES = ("checks", "cloth", "plain")
SIZE = (360, 480)
POSE_SPREAD = np.array([35.0, 25, 20, 25, 8, 40, 0])  # degrees either way from home
PARKED = np.array([0.0, 0, 0, 0, 0, 0, 70])
LOWEST_GRIPPER = 0.06  # metres
CLOTH_PIXEL = 0.002  # metres
CLOTH_SIDE = 1500  # pixels
SKIN = (205, 150, 125)


def surface_of(seed: int) -> str:
    return SURFACES[seed % len(SURFACES)]


def bumped(pose: torch.Tensor, rng: np.random.Generator, metres: float, degrees: float) -> torch.Tensor:
    """Moved by exactly so much, along and about random axes."""
    move = np.eye(4)
    move[:3, :3] = Rotation.from_rotvec(degrees * random_direction(rng), degrees=True).as_matrix()
    move[:3, 3] = metres * random_direction(rng)
    return pose @ torch.from_numpy(move)


def move_base(world: World, rng: np.random.Generator, metres: float, degrees: float) -> np.ndarray:
    """Slide and turn the arm on its table. Returns the base's new pose."""
    model = world.model
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("z", degrees * rng.choice([-1, 1]), degrees=True).as_matrix()
    pose[:2, 3] = metres * random_direction(rng, 2)
    is_foot = (model.geom_bodyid == 0) & (model.geom_type == mujoco.mjtGeom.mjGEOM_CYLINDER)
    model.geom_pos[is_foot, :2] = pose[:2, 3]
    model.geom_sameframe[is_foot] = 0
    model.body("link_1").pos[:2] = pose[:2, 3]
    model.body("link_1").quat = Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)
    mujoco.mj_forward(model, world.data)
    return pose


def cover(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Behind a cap, tape, a finger or a rag: out of focus, of any brightness, and with the sensor's noise."""
    blotches = cv2.resize(rng.uniform(0.7, 1, (3, 4)), image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    colour = rng.choice([4, 40, 180]) * rng.uniform(0.6, 1, 3)
    return (blotches[..., None] * colour + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def reach_in(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With a forearm from one side to the middle. It is 15 to 35% of the picture's height across."""
    height, width = image.shape[:2]
    start = (int(rng.choice([0, width])), int(rng.integers(height)))
    end = (int(width * rng.uniform(0.3, 0.7)), int(height * rng.uniform(0.3, 0.7)))
    return cv2.line(image.copy(), start, end, SKIN, int(height * rng.uniform(0.15, 0.35)), cv2.LINE_AA)


class Room:
    """Each seed has its own cameras, with distortion and noise. `rig` is their calibration before any bump."""

    def __init__(self, seed: int, surface: str) -> None:
        self.rng = np.random.default_rng([seed, 15])
        self.rig = random_tabletop_rig(seed, SIZE)
        self.table = Tabletop("place_sponge")
        self.world = self.table.world
        self.cameras = dict(self.rig.cameras)  # where they really are
        self.exposure = 1.0
        self._sensors = {name: Sensor(camera, self.rng) for name, camera in self.cameras.items()}
        self._cloth = self._weave() if surface == "cloth" else None
        model = self.world.model
        model.vis.quality.offsamples = 4
        model.vis.quality.shadowsize = 1024
        if surface != "checks":
            model.tex_data[:] = 170
        for name, sensor in self._sensors.items():
            model.camera(name).fovy = sensor.ideal_fovy
        self.restore()

    def restore(self) -> None:
        for name, camera in self.rig.cameras.items():
            self.cameras[name] = camera
            self.world.move_camera(name, camera)
        move_base(self.world, self.rng, 0, 0)

    def bump(self, name: str, metres: float, degrees: float) -> None:
        camera = self.cameras[name]
        self.cameras[name] = replace(
            camera, mount_from_camera=bumped(camera.mount_from_camera, self.rng, metres, degrees)
        )
        self.world.move_camera(name, self.cameras[name])

    def change_light(self) -> None:
        """Two lamps from anywhere above, in any tint, with hard shadows half of the time."""
        model, rng = self.world.model, self.rng
        for light in range(model.nlight):
            model.light_dir[light] = np.append(rng.uniform(-1.2, 1.2, 2), -1)
            model.light_dir[light] /= np.linalg.norm(model.light_dir[light])
            model.light_pos[light] = np.array([0.3, 0, 0]) - model.light_dir[light]
            model.light_diffuse[light] = rng.uniform(0.1, 0.6) * rng.uniform(0.8, 1, 3)
        model.light_ambient[0] = rng.uniform(0.15, 0.45)
        model.light_castshadow[0] = rng.random() < 0.5
        self.exposure = rng.uniform(0.5, 1.3)

    def rearrange(self, anywhere: bool = False) -> None:
        """New places for the objects, and the arm at an episode's start or else `anywhere` above the table."""
        state = self.table.start_state(self.rng)
        if anywhere:
            state = self._any_state()
        self.world.reset(state)
        self.table.scatter(self.rng)

    def pose_arm(self, state: np.ndarray) -> None:
        self.world.data.qpos[:6] = np.radians(state[:6])
        mujoco.mj_forward(self.world.model, self.world.data)

    def image(self, name: str) -> np.ndarray:
        sensor = self._sensors[name]
        ideal = self.world.render(name, sensor.ideal_size).astype(np.float32)
        if self._cloth is not None:
            ideal *= self._cloth_seen_by(name)[..., None]
        return sensor.expose((self.exposure * ideal).clip(0, 255))

    def images(self) -> dict[str, np.ndarray]:
        return {name: self.image(name) for name in self.cameras}

    def looks(self, images: dict[str, np.ndarray] | None = None) -> dict[str, Look]:
        state = dict(zip(FEATURE_NAMES, self.world.state.tolist(), strict=True))
        return {name: Look(small_gray(image), state) for name, image in (images or self.images()).items()}

    def references(self, count: int = MAX_PICTURES) -> References:
        """As calibration keeps them: from the starts of some episodes, and from their middles."""
        moments = []
        for index in range(count):
            self.rearrange(anywhere=index >= (count + 1) // 2)
            moments.append(self.looks())
        return {name: [looks[name] for looks in moments] for name in self.cameras}

    def close(self) -> None:
        self.table.close()

    def _any_state(self) -> np.ndarray:
        if self.rng.random() < 0.1:
            return PARKED
        while True:
            state = HOME + POSE_SPREAD * self.rng.uniform(-1, 1, 7)
            state[-1] = self.rng.choice([0, self.rng.uniform(0, 70), 70])
            if self.rig.arm.base_from_gripper(torch.from_numpy(state), FEATURE_NAMES)[2, 3] > LOWEST_GRIPPER:
                return state

    def _weave(self) -> np.ndarray:
        """Soft-edged blotches a few centimetres across, which never repeat."""
        noise = cv2.GaussianBlur(self.rng.standard_normal((CLOTH_SIDE, CLOTH_SIDE), np.float32), (0, 0), 8)
        return 0.85 + 0.12 * np.tanh(4 * noise / noise.std())

    def _cloth_seen_by(self, name: str) -> np.ndarray:
        sensor = self._sensors[name]
        height, width = sensor.ideal_size
        camera = self.world.data.camera(name)
        columns, rows = np.meshgrid(*(np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in (width, height)))
        rays = np.dstack([columns, -rows, np.full_like(rows, -sensor.ideal_focal)]) / sensor.ideal_focal
        rays = rays @ camera.xmat.reshape(3, 3).T.astype(np.float32)
        distance = float(camera.xpos[2]) / np.maximum(-rays[..., 2], 1e-6)
        measured = self.world.render_depth(name, sensor.ideal_size)[..., 0] / 1000
        texels = (camera.xpos[:2] + distance[..., None] * rays[..., :2]) / CLOTH_PIXEL + CLOTH_SIDE / 2
        shade = cv2.remap(self._cloth, texels.astype(np.float32), None, cv2.INTER_LINEAR, borderValue=1)
        return np.where(abs(measured / distance - 1) < 0.01, shade, 1)
