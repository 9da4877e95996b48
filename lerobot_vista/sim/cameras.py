"""The simulated rig: two fixed cameras facing the arm, and one on its wrist."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..arms.piper import piper_arm
from ..geometry.cameras import Size, centered_intrinsics
from ..geometry.transforms import look_at
from ..rig import Rig, RigCamera

MIN_IMAGE_SIZE = 16  # pixels
MAX_IMAGE_SIZE = 2048  # pixels

_FIXED_FIELD_OF_VIEW = 48  # degrees
_WRIST_FIELD_OF_VIEW = 70  # degrees
_FIXED_TARGET = (0.3, 0, 0.04)  # metres in the base frame

# A lab's cameras are 4:3, and see as much as a RealSense D435 and D405 do.
_LAB_FIELDS_OF_VIEW = {"base": 42, "flange": 58}  # degrees, vertically
_LAB_ASPECT = 4 / 3
_CENTER_SPREAD = 0.01  # of the image's height
_RADIAL_DISTORTION = ((-0.2, 0.0), (0.1, 0.06))  # the least k1 and k2, and the greatest


def tabletop_rig(image_size: int) -> Rig:
    size = (image_size, image_size)

    def camera(mount: str, mount_from_camera: torch.Tensor, field_of_view: float) -> RigCamera:
        intrinsics = _pinhole_intrinsics(size, focal_length(image_size, field_of_view))
        return RigCamera(size, intrinsics, torch.zeros(5), mount, mount_from_camera)

    base_from_left = look_at(eye=(0.74, 0.2, 0.46), target=_FIXED_TARGET, up=(0, 0, 1))
    base_from_right = look_at(eye=(0.74, -0.2, 0.46), target=_FIXED_TARGET, up=(0, 0, 1))
    flange_from_wrist = look_at(eye=(-0.065, 0, 0.04), target=(0, 0, 0.16), up=(-1, 0, 0))
    cameras = {
        "left": camera("base", base_from_left, _FIXED_FIELD_OF_VIEW),
        "right": camera("base", base_from_right, _FIXED_FIELD_OF_VIEW),
        "wrist": camera("flange", flange_from_wrist, _WRIST_FIELD_OF_VIEW),
    }
    return Rig(cameras, piper_arm())


def lab_rig(image_height: int, rng: np.random.Generator) -> Rig:
    """The usual three cameras, each with a lens of its own."""
    size = (image_height, 2 * round(_LAB_ASPECT * image_height / 2))
    cameras = {}
    for name, camera in tabletop_rig(image_height).cameras.items():
        intrinsics = _pinhole_intrinsics(size, focal_length(image_height, _LAB_FIELDS_OF_VIEW[camera.mount]))
        intrinsics[:2, 2] += torch.from_numpy(image_height * rng.normal(0, _CENTER_SPREAD, 2))
        distortion = torch.tensor([*rng.uniform(*_RADIAL_DISTORTION), 0, 0, 0])
        cameras[name] = replace(camera, size=size, intrinsics=intrinsics, distortion=distortion)
    return Rig(cameras, piper_arm())


def simulated_rig(path: str | Path) -> Rig:
    """A rig file's cameras around a Piper, as the centred pinhole cameras that the simulator draws."""
    cameras = {}
    for name, camera in Rig.load(path).cameras.items():
        intrinsics = _pinhole_intrinsics(camera.size, focal=camera.intrinsics[1, 1].item())
        cameras[name] = replace(camera, intrinsics=intrinsics, distortion=torch.zeros(5))
    return Rig(cameras, piper_arm())


def focal_length(height: int, fovy: float) -> float:
    """In pixels, for an image `height` pixels high with a vertical field of view of `fovy` degrees."""
    return height / 2 / math.tan(math.radians(fovy) / 2)


def vertical_field_of_view(height: int, focal: float) -> float:
    """In degrees, as MuJoCo's `fovy`; the inverse of `focal_length`."""
    return math.degrees(2 * math.atan(height / 2 / focal))


def _pinhole_intrinsics(size: Size, focal: float) -> torch.Tensor:
    if min(size) < MIN_IMAGE_SIZE or max(size) > MAX_IMAGE_SIZE:
        raise ValueError(f"The image_size is {size}. Choose {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE} pixels.")
    return centered_intrinsics(size, focal)
