"""A RealSense whose depth is aligned to colour and in millimetres, whatever the model's own unit."""

from dataclasses import asdict
from typing import Any

import cv2
import numpy as np
from lerobot.cameras.realsense import RealSenseCameraConfig, camera_realsense
from lerobot.cameras.realsense.camera_realsense import RealSenseCamera

from ..rig.lenses import Lens
from .config_realsense import VistaRealSenseConfig


class VistaRealSense(RealSenseCamera):
    def __init__(self, config: VistaRealSenseConfig) -> None:
        super().__init__(RealSenseCameraConfig(**asdict(config)))
        self._align: Any = None
        self._millimetres_per_unit = 1.0

    def factory_lens(self) -> Lens:
        """The colour stream's intrinsics."""
        rs: Any = camera_realsense.rs
        return opencv_lens(self.rs_profile.get_stream(rs.stream.color).as_video_stream_profile().get_intrinsics())

    def _read_from_hardware(self) -> Any:
        frames = super()._read_from_hardware()
        if not self.use_depth:
            return frames
        rs: Any = camera_realsense.rs
        self._align = self._align or rs.align(rs.stream.color)
        frames = self._align.process(frames)
        self._millimetres_per_unit = 1000 * frames.get_depth_frame().get_units()
        return frames

    def _postprocess_image(self, image: np.ndarray, depth_frame: bool = False) -> np.ndarray:
        if depth_frame:
            millimetres = np.rint(image * np.float32(self._millimetres_per_unit))
            image = np.where(millimetres < 2**16, millimetres, 0).astype(np.uint16)
        return super()._postprocess_image(image, depth_frame)


def opencv_lens(factory: Any) -> Lens:
    """RealSense has several distortion models of its own, so OpenCV's is fitted to the SDK's projection."""
    matrix = np.array([[factory.fx, 0, factory.ppx], [0, factory.fy, factory.ppy], [0, 0, 1]])
    pixels = np.stack(np.meshgrid(np.linspace(0, factory.width, 9), np.linspace(0, factory.height, 9), 1), -1)
    rays = pixels.reshape(-1, 3) @ np.linalg.inv(matrix).T
    rs: Any = camera_realsense.rs
    bent = np.array([rs.rs2_project_point_to_pixel(factory, ray.tolist()) for ray in rays])
    straight, jacobian = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), matrix, np.zeros(5))
    distortion = np.linalg.lstsq(jacobian[:, -5:], (bent - straight[:, 0]).flatten())[0]
    return Lens((factory.height, factory.width), matrix, distortion)
