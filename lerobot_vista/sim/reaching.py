"""The joint targets that put the simulated gripper somewhere."""

import mink
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from .world import UNITS_PER_QPOS

_IK_ITERATIONS = 3

# Joint 5 cannot point the gripper straight down when it is high, so the gripper leans outwards as it rises.
_LEAN_START_HEIGHT = 0.04  # metres
_LEAN_RATE = 3  # radians a metre
_MAX_LEAN = 0.5  # radians


def least_lean(height: float) -> float:
    """Radians from straight down, away from the base."""
    return float(np.clip(_LEAN_RATE * (height - _LEAN_START_HEIGHT), 0, _MAX_LEAN))


def bearing_of(position: np.ndarray) -> float:
    return float(np.arctan2(position[1], position[0]))


class InverseKinematics:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._configuration = mink.Configuration(model)
        self._task = mink.FrameTask("gripper", "site", position_cost=1.0, orientation_cost=0.1, lm_damping=0.01)
        self._limits = [mink.ConfigurationLimit(model)]

    def joints(self, position: np.ndarray, yaw: float, lean: float, start: np.ndarray) -> np.ndarray:
        """Six angles in degrees, near the `qpos` that it starts from."""
        bearing = bearing_of(position)
        downwards = Rotation.from_euler("Y", np.pi)
        rotation = Rotation.from_euler("ZYZ", [bearing, -lean, yaw - bearing]) * downwards
        pose = mink.SE3.from_rotation_and_translation(mink.SO3.from_matrix(rotation.as_matrix()), position)
        self._task.set_target(pose)
        self._configuration.update(start)
        for _ in range(_IK_ITERATIONS):
            velocity = mink.solve_ik(
                self._configuration, [self._task], dt=1.0, solver="daqp", damping=1e-5, limits=self._limits
            )
            self._configuration.integrate_inplace(velocity, dt=1.0)
        return self._configuration.q[:6] * UNITS_PER_QPOS[:6]
