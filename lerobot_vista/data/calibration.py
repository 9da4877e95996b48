"""Calibration as flat per-frame columns, which survive LeRobot's split, merge and streaming."""

from collections.abc import Sequence

import numpy as np
import torch

from ..rig import Rig
from . import keys


def calibration_columns(rig: Rig, state: np.ndarray, state_names: Sequence[str]) -> dict[str, np.ndarray]:
    """The calibration of one frame, whose joint state is `state` (S,)."""
    joints = torch.from_numpy(state).double()
    columns = {}
    for name, camera in rig.cameras.items():
        columns[keys.intrinsics(name)] = camera.intrinsics
        columns[keys.distortion(name)] = camera.distortion
        columns[keys.base_from_camera(name)] = rig.base_from_camera(name, joints, state_names)
    if rig.arm is not None:
        columns[keys.BASE_FROM_GRIPPER] = rig.arm.base_from_gripper(joints, state_names)
    return {key: value.flatten().float().numpy() for key, value in columns.items()}
