"""The simulated rig: two fixed cameras facing the arm, and one on its wrist."""

import math

import torch

from ..geometry.transforms import Point, look_at
from ..rig import Rig, RigCamera
from ..rig.piper import piper_arm

MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 16, 2048


def tabletop_rig(image_size: int) -> Rig:
    if not MIN_IMAGE_SIZE <= image_size <= MAX_IMAGE_SIZE:
        raise ValueError(f"image_size is {image_size}. Choose {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE} pixels.")

    def camera(mount: str, eye: Point, target: Point, up: Point, field_of_view: float) -> RigCamera:
        focal, middle = image_size / 2 / math.tan(math.radians(field_of_view) / 2), (image_size - 1) / 2
        intrinsics = torch.tensor([[focal, 0, middle], [0, focal, middle], [0, 0, 1]], dtype=torch.float64)
        return RigCamera((image_size, image_size), intrinsics, torch.zeros(5), mount, look_at(eye, target, up))

    cameras = {
        "left": camera("base", (0.74, 0.2, 0.46), (0.3, 0, 0.04), (0, 0, 1), 48),
        "right": camera("base", (0.74, -0.2, 0.46), (0.3, 0, 0.04), (0, 0, 1), 48),
        "wrist": camera("flange", (-0.065, 0, 0.04), (0, 0, 0.16), (-1, 0, 0), 70),
    }
    return Rig(cameras, piper_arm())
