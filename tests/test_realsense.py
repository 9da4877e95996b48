"""`vista_realsense` on a stand-in for Intel's SDK, since no camera is at hand."""

import time
from types import SimpleNamespace
from unittest.mock import MagicMock

import cv2
import numpy as np
import pytest
from lerobot.cameras import make_cameras_from_configs
from lerobot.cameras.realsense import camera_realsense

from lerobot_vista.piper.config_realsense import VistaRealSenseConfig
from lerobot_vista.piper.realsense import opencv_lens


def frameset(depth):
    frames = MagicMock()
    frames.get_color_frame().get_data.return_value = np.zeros((4, 6, 3), np.uint8)
    frames.get_depth_frame().get_data.return_value = np.full((4, 6), depth, np.uint16)
    frames.get_depth_frame().get_units.return_value = 0.0001  # a D405's
    return frames


def test_depth_is_aligned_to_colour_and_in_millimetres(monkeypatch):
    rs, raw = MagicMock(), frameset(1)
    rs.pipeline().try_wait_for_frames = lambda **_: time.sleep(1 / 30) or (True, raw)
    rs.align(rs.stream.color).process.side_effect = {raw: frameset(3007)}.get
    monkeypatch.setattr(camera_realsense, "rs", rs)
    monkeypatch.setattr(camera_realsense, "require_package", lambda *_, **__: None)
    config = VistaRealSenseConfig("123", fps=30, width=6, height=4)
    with make_cameras_from_configs({"left": config})["left"] as camera:
        depth = camera.read_latest_depth(max_age_ms=60_000)
    assert depth.dtype == np.uint16 and depth.shape == (4, 6, 1)
    assert (depth == 301).all()


def test_factory_intrinsics_project_as_the_sdk_does(monkeypatch):
    matrix, lens = np.array([[390.0, 0, 322], [0, 389, 243], [0, 0, 1]]), np.array([-0.05, 0.06, 0.001, 0.002, -0.02])

    def project(_, point):
        return cv2.projectPoints(np.array([point]), np.zeros(3), np.zeros(3), matrix, lens)[0][0, 0]

    monkeypatch.setattr(camera_realsense, "rs", SimpleNamespace(rs2_project_point_to_pixel=project))
    found = opencv_lens(SimpleNamespace(width=640, height=480, fx=390, fy=389, ppx=322, ppy=243))
    assert found.size == (480, 640)
    assert found.intrinsics == pytest.approx(matrix)
    assert found.distortion == pytest.approx(lens)
