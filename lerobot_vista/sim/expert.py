"""A scripted expert that goes straight for each waypoint, by feedback."""

import numpy as np

from .intent import Intent
from .moves import Move
from .reaching import InverseKinematics, least_lean
from .world import World

_GAIN = 0.5  # the share of the remaining error closed in one decision
_MAX_TRANSLATION = 0.018  # metres in one decision
_MAX_TURN = 0.12  # radians in one decision


class Expert:
    def __init__(self, world: World, moves: list[Move]) -> None:
        self._world = world
        self._intent = Intent(world, moves)
        self._kinematics = InverseKinematics(world.model)
        self._lean = 0.0

    def act(self) -> np.ndarray:
        """The next action: six joint targets in degrees and an opening in millimetres."""
        intent, data = self._intent, self._world.data
        waypoint = intent.decide()
        present = data.site("gripper").xpos
        translation = _GAIN * (waypoint.position - present)
        position = present + translation * _MAX_TRANSLATION / max(np.linalg.norm(translation), _MAX_TRANSLATION)
        yaw = intent.yaw + np.clip(_GAIN * (waypoint.yaw - intent.yaw), -_MAX_TURN, _MAX_TURN)
        self._lean = max(least_lean(position[2]), min(intent.move.lean, self._lean + _MAX_TURN))
        joints = self._kinematics.joints(position, yaw, self._lean, data.qpos)
        return np.append(joints, intent.opening).astype(np.float32)
