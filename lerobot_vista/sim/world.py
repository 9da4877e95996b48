"""The running simulation, commanded and observed in the real arm's units."""

import math
from collections import deque
from dataclasses import replace

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ..arms.piper import LOWER_LIMITS, UPPER_LIMITS
from ..geometry.cameras import Size
from ..rig import Rig, RigCamera
from ..rig.board import Board
from .model import build_model, camera_placement
from .rooms import Room, plain_room

FPS = 10  # the default rate, and the one at which the expert decides
MIN_FPS = 5
MAX_FPS = 30
HOME = np.array([0.0, 65.0, -55.0, 0.0, 62.0, 0.0, 70.0])
UNITS_PER_QPOS = np.array([180 / np.pi] * 6 + [2000.0])  # degrees; millimetres between two fingers
FINGERS = ("left_finger", "right_finger")
TABLE = "world"  # the body that the table belongs to

_CONTROLS_PER_TICK = 10
_RAMP_CONTROLS = 5  # the first of them lead to the target, and the rest stay on it
_ROLL_CLEARANCE = 0.01  # metres
_HISTORY_SECONDS = 0.5  # more than any camera lags


class World:
    def __init__(
        self,
        rig: Rig,
        objects: str,
        board: Board | None = None,
        fps: int = FPS,
        room: Room | None = None,
        servo_lag: float = 0.0,
    ) -> None:
        """`servo_lag` is the time constant, in seconds, with which the joints and the gripper follow a target."""
        if not MIN_FPS <= fps <= MAX_FPS:
            raise ValueError(f"The simulator does not run at {fps} Hz. Choose {MIN_FPS} to {MAX_FPS}.")
        self.rig = rig
        self.fps = fps
        self.model = build_model(rig, objects, room or plain_room(), board)
        self._steps_per_control = math.ceil(round(1 / (fps * _CONTROLS_PER_TICK * self.model.opt.timestep), 6))
        self.model.opt.timestep = 1 / (fps * _CONTROLS_PER_TICK * self._steps_per_control)
        self.data = mujoco.MjData(self.model)
        self._renderers: dict[Size, mujoco.Renderer] = {}
        self._servo_memory = math.exp(-1 / (fps * _CONTROLS_PER_TICK * servo_lag)) if servo_lag else 0.0
        self._command = np.zeros(7)
        self._history: deque[np.ndarray] = deque(maxlen=round(_HISTORY_SECONDS * fps * _CONTROLS_PER_TICK))
        self._past = mujoco.MjData(self.model)

    @property
    def state(self) -> np.ndarray:
        """Six joints in degrees and the gripper's opening in millimetres."""
        return (self.data.qpos[:7] * UNITS_PER_QPOS).astype(np.float32)

    @property
    def target(self) -> np.ndarray:
        """The state that was last commanded."""
        return self._command * UNITS_PER_QPOS

    @property
    def ticks_per_decision(self) -> int:
        """Of the expert."""
        return max(round(self.fps / FPS), 1)

    def reset(self, state: np.ndarray) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self._history.clear()
        self.data.ctrl[:] = self._command = state / UNITS_PER_QPOS
        self.data.qpos[:7] = self.data.ctrl
        self.data.qpos[7] = self.data.qpos[6]  # the right finger mirrors the left
        mujoco.mj_forward(self.model, self.data)

    def place(self, body: str, position: np.ndarray, yaw: float) -> None:
        """Stand a free body, whose origin is at its underside, at `position` (3,), with any lid of its own shut."""
        root_of_joint = self.model.body_rootid[self.model.jnt_bodyid]
        for joint in np.flatnonzero(root_of_joint == self.model.body(body).id):
            self.data.joint(joint).qpos[:] = 0
            self.data.joint(joint).qvel[:] = 0
        self._set_free_pose(body, position, _yaw_quaternion(yaw))
        mujoco.mj_forward(self.model, self.data)

    def roll(self, body: str, angle: float) -> None:
        """Rotate a free body about its own x axis, a little above where it is, and let it settle."""
        item = self.data.body(body)
        rotation = Rotation.from_matrix(item.xmat.reshape(3, 3)) * Rotation.from_euler("x", angle)
        center = item.xipos + np.array([0, 0, _ROLL_CLEARANCE])
        origin = center - rotation.apply(self.model.body(body).ipos)
        self._set_free_pose(body, origin, rotation.as_quat(scalar_first=True))
        for _ in range(self.ticks_per_decision):
            self.step(self.state)

    def place_mocap(self, body: str, position: np.ndarray, yaw: float) -> None:
        """Like `place`, for a mocap body, which stays where it is put."""
        index = self.model.body(body).mocapid[0]
        self.data.mocap_pos[index] = position
        self.data.mocap_quat[index] = _yaw_quaternion(yaw)

    def paint(self, body: str, color: np.ndarray) -> None:
        """With red, green and blue (3,) in [0, 1]."""
        self.model.geom_rgba[self.model.geom_bodyid == self.model.body(body).id, :3] = color

    def move_camera(self, name: str, camera: RigCamera) -> None:
        self.rig = replace(self.rig, cameras=self.rig.cameras | {name: camera})
        position, quaternion = camera_placement(camera)
        self.model.camera(name).pos = position
        self.model.camera(name).quat = quaternion
        mujoco.mj_forward(self.model, self.data)

    def step(self, action: np.ndarray) -> None:
        """Move towards a target state for one control tick."""
        if action.shape != (7,) or not np.isfinite(action).all():
            raise ValueError(f"An action is six joint angles and a gripper opening, all finite; got {action}.")
        target = np.clip(action, LOWER_LIMITS, UPPER_LIMITS) / UNITS_PER_QPOS
        ramp = np.linspace(self._command, target, _RAMP_CONTROLS + 1)[1:]
        self._command = target
        plateau = [target] * (_CONTROLS_PER_TICK - _RAMP_CONTROLS)
        for control in [*ramp, *plateau]:
            self._history.append(self.data.qpos.copy())
            self.data.ctrl[:] = control + self._servo_memory * (self.data.ctrl - control)
            mujoco.mj_step(self.model, self.data, self._steps_per_control)
        mujoco.mj_forward(self.model, self.data)  # a step leaves body and camera poses one step behind the joints

    def touching(self, first: str, second: str) -> bool:
        wanted = sorted([self.model.body(first).id, self.model.body(second).id])
        pairs = np.sort(self.model.geom_bodyid[self.data.contact.geom], axis=1)
        return bool((pairs == wanted).all(axis=1).any())

    def render(self, camera: str, size: Size | None = None, lag: float = 0.0) -> np.ndarray:
        """(H, W, 3) uint8, at the rig's size unless another is given, as things were `lag` seconds ago."""
        return self._renderer_for(camera, size, lag).render()

    def render_depth(self, camera: str, size: Size | None = None, lag: float = 0.0) -> np.ndarray:
        """(H, W, 1) uint16: millimetres along the optical axis."""
        renderer = self._renderer_for(camera, size, lag)
        renderer.enable_depth_rendering()
        depth = renderer.render()
        renderer.disable_depth_rendering()
        return np.rint(depth * 1000).astype(np.uint16)[..., None]

    def close(self) -> None:
        while self._renderers:
            _, renderer = self._renderers.popitem()
            renderer.render()  # makes its GL context current; otherwise closing frees another renderer's buffers
            renderer.close()

    def _set_free_pose(self, body: str, position: np.ndarray, quaternion: np.ndarray) -> None:
        free_joint = self.model.body(body).jntadr[0]
        self.data.joint(free_joint).qpos = [*position, *quaternion]
        self._history.clear()

    def _renderer_for(self, camera: str, size: Size | None = None, lag: float = 0.0) -> mujoco.Renderer:
        size = size or self.rig.cameras[camera].size
        if size not in self._renderers:
            self.model.vis.global_.offheight, self.model.vis.global_.offwidth = size
            self._renderers[size] = mujoco.Renderer(self.model, *size, max_geom=200)
        self._renderers[size].update_scene(self._seconds_ago(lag) if lag else self.data, camera)
        return self._renderers[size]

    def _seconds_ago(self, lag: float) -> mujoco.MjData:
        """Enough of that moment to draw it."""
        newest_first = [self.data.qpos, *reversed(self._history)]
        controls, share = divmod(lag * self.fps * _CONTROLS_PER_TICK, 1)
        later, earlier = (newest_first[min(int(controls) + more, len(self._history))] for more in (0, 1))
        self._past.qpos[:] = later + share * (earlier - later)
        self._past.mocap_pos[:] = self.data.mocap_pos
        self._past.mocap_quat[:] = self.data.mocap_quat
        mujoco.mj_kinematics(self.model, self._past)
        mujoco.mj_camlight(self.model, self._past)
        return self._past


def _yaw_quaternion(yaw: float) -> np.ndarray:
    return np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])
