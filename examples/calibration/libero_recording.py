"""Scripted LIBERO-Object demonstrations as a Franka's owner would record them: colour videos and joints at 10 Hz."""

from contextlib import closing
from pathlib import Path

import h5py
import mujoco
import numpy as np
import torch
from scipy.interpolate import CubicSpline

from lerobot_vista.arms.franka import franka_arm
from lerobot_vista.data import keys
from lerobot_vista.geometry.cameras import OPENCV_FROM_OPENGL
from lerobot_vista.libero.protocol import FPS as SIMULATOR_FPS
from lerobot_vista.libero.replay import SUFFIX
from lerobot_vista.libero.task import TASKS, LiberoTask
from lerobot_vista.libero.views import body_pose
from lerobot_vista.rig import Rig
from lerobot_vista.sim.recording import new_recording
from lerobot_vista.sim.sensors import Sensor
from lerobot_vista.sim.webcams import random_fixed_pair, random_wrist

FPS = 10
SIZE = (480, 640)
NAMES = [*(f"panda_joint{number}" for number in range(1, 8)), "gripper"]
TARGET = (0.5, 0.0, 0.2)  # metres
DISTANCES = (0.9, 1.3)  # metres
FLANGE_OFFSET = 0.107  # metres from the last link
BUFFER_SIDE = 1024  # pixels


def record(demonstrations: Path, root: Path, seed: int) -> Rig:
    """Replay a file of `script_libero_demos.py` before random cameras, and return their rig."""
    rng = np.random.default_rng([seed, 2])
    suite, task_id = TASKS[demonstrations.name.removesuffix(SUFFIX)]
    with closing(LiberoTask(suite, task_id, BUFFER_SIDE)) as task, h5py.File(demonstrations) as file:
        task.reset(0)
        viewer = task.viewer
        model, data = viewer.model, viewer.data
        model.mat_reflectance[:] = 0  # reflections would triple the time to render

        def flange() -> np.ndarray:
            pose = body_pose(data.body("robot0_link7"))
            pose[:3, 3] += FLANGE_OFFSET * pose[:3, 2]
            return pose

        hand_eye = np.linalg.inv(flange()) @ body_pose(data.camera("robot0_eye_in_hand")) @ OPENCV_FROM_OPENGL
        cameras = dict(zip(("left", "right"), random_fixed_pair(rng, SIZE, TARGET, DISTANCES), strict=True))
        cameras["wrist"] = random_wrist(rng, SIZE, torch.from_numpy(hand_eye))
        sensors = {name: Sensor(camera, rng) for name, camera in cameras.items()}

        def take(name: str, positions: np.ndarray) -> np.ndarray:
            data.qpos[:] = positions
            mujoco.mj_kinematics(model, data)
            camera, sensor = cameras[name], sensors[name]
            mount = flange() if camera.mount == "flange" else np.linalg.inv(viewer.base_from_world)
            pose = mount @ camera.mount_from_camera.numpy() @ OPENCV_FROM_OPENGL
            return sensor.expose(viewer.draw(pose, sensor.ideal_fovy, sensor.ideal_size)[0])

        blank = {keys.image(name): np.zeros((*SIZE, 3), np.uint8) for name in cameras}
        dataset = new_recording("local/plain", root, blank, NAMES, "panda", FPS)
        for demonstration in file["data"].values():
            positions = demonstration["states"][:, 1 : 1 + model.nq]
            times = np.arange(len(positions)) / SIMULATOR_FPS
            motion = CubicSpline(times, positions)
            for time in times[:: SIMULATOR_FPS // FPS]:
                frame = {keys.image(name): take(name, motion(max(time - cameras[name].lag_s, 0))) for name in cameras}
                state = motion(time)[: len(NAMES)].astype(np.float32)
                dataset.add_frame(frame | {keys.STATE: state, keys.ACTIONS: state, keys.TASK: task.task_description})
            dataset.save_episode()
        dataset.finalize()
    return Rig(cameras, franka_arm())
