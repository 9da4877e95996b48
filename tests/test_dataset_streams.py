"""Telling a dataset's value names, cameras and depth from its features."""

import numpy as np
import pytest
import torch
from dataset_helpers import (
    REPO,
    SIZE,
    joints,
    picture,
    record,
    vector,
)
from lerobot.configs import DepthEncoderConfig

from lerobot_vista.data import keys
from lerobot_vista.data.columns import open_dataset
from lerobot_vista.data.depth import NotMetric, depth_stream
from lerobot_vista.data.layout import Layout, picture_size
from lerobot_vista.data.names import value_names

DEPTH = picture(1, is_depth_map=True)
TOP, WRIST = keys.image("top"), keys.image("wrist")
ARRAY = {"dtype": "float32", "shape": SIZE, "names": None}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a", "b"], ["a", "b"]),
        ([["a", "b"]], ["a", "b"]),
        ({"motors": ["a", "b"]}, ["a", "b"]),
        ({"axes": [["a"], ["b"]]}, ["a", "b"]),
        ({"b": 1, "a": 0}, ["a", "b"]),
        ({"arm": ["a"], "gripper": "b"}, ["a", "b"]),
        ({"left": ["a"], "right": ["a"]}, ["left_a", "right_a"]),
        ({"motors": ["gripper", "gripper"]}, ["gripper", "gripper"]),
        (["state"], []),
        ("ab", []),
        ({"motors": None}, []),
        (None, []),
    ],
)
def test_names_in_any_shape(names, expected):
    assert value_names(vector(2, names)) == expected


@pytest.mark.parametrize(
    ("shape", "names"),
    [((24, 32, 3), ["height", "width", "rgb"]), ((3, 24, 32), ["channels", "height", "width"]), ((24, 32), None)],
)
def test_a_pictures_size_whatever_its_axes(shape, names):
    assert picture_size({"shape": shape, "names": names}) == (24, 32)


@pytest.mark.parametrize(
    ("colour", "depth", "camera"),
    [
        ("observation.images.top", "observation.images.top_depth", "top"),
        ("observation.images.top_rgb", "observation.images.top_depth", "top_rgb"),
        ("observation.images.top", "observation.depths.top", "top"),
        ("observation.image.top", "observation.depth.top", "top"),
        ("observation.images.rgb.head", "observation.images.depth.head", "rgb.head"),
        ("observation.images.cam1", "observation.images.depth_cam1", "cam1"),
        ("observation.images.wrist_image", "observation.depth.wrist_m", "wrist_image"),
        ("observation.image", "observation.depth", "image"),
        ("image", "depth", "image"),
    ],
)
def test_depth_finds_its_camera(colour, depth, camera):
    layout = Layout.of({"observation.images.cam2": picture(), colour: picture(), depth: ARRAY}, {})
    assert (layout.cameras[camera], layout.depths, layout.unusable) == (colour, {camera: [depth]}, {})


def test_pictures_that_are_no_camera_have_a_reason():
    features = dict.fromkeys(map(keys.image, ("top", "side", "depth_cam")), picture())
    features |= {"observation.depth": DEPTH, keys.depth("top"): picture(1, size=(24, 48)), "infrared": picture(1)}
    layout = Layout.of(features, {})
    assert list(layout.cameras) == ["top", "side", "depth_cam"]
    assert "which colour camera" in layout.unusable["observation.depth"]
    assert "not aligned" in layout.unusable[keys.depth("top")]
    assert "not an RGB image" in layout.unusable["infrared"]


@pytest.mark.parametrize(
    ("feature", "sample", "reason"),
    [
        (picture(3, "video"), None, "ordinary video"),
        (picture(3, "video", **{"video.is_depth_map": True, "video.pix_fmt": "yuv420p"}), None, "12-bit"),
        (picture(1, is_depth_map=True, depth_unit="mm"), np.array([[3, 200]], np.uint8), "8 bits"),
        (ARRAY, np.array([[0, 0.4, 1], [0, 0.5, 1]]), "scaled to end at 1"),
        (ARRAY, np.array([[0.98, 0.995]]), "depth buffer"),
        (ARRAY, np.array([[-0.6, -0.7]]), "negative"),
    ],
)
def test_depth_that_is_not_metric(feature, sample, reason):
    with pytest.raises(NotMetric, match=reason):
        depth_stream("depth", feature, sample)


def test_every_metric_depth_reads_as_millimetres_with_its_holes_empty(tmp_path):
    millimetres = np.full((*SIZE, 1), 600, np.uint16)
    millimetres[:8] = 0
    stored = {
        "observation.images.a_depth": (picture(1, "video", is_depth_map=True), millimetres),
        "observation.depths.b": (ARRAY, (millimetres[..., 0] / 1000).astype(np.float32)),
        "observation.depth.c": (ARRAY | {"shape": (*SIZE, 1)}, millimetres.astype(np.float32)),
        "depth_d": (DEPTH, (millimetres / 1000).astype(np.float32)),
    }
    features = joints() | {keys.image(camera): picture() for camera in "abcd"} | {keys.depth("b"): picture()}
    features |= {key: feature for key, (feature, _) in stored.items()}
    values = {key: value for key, (_, value) in stored.items()}
    record(tmp_path / "d", features, given=lambda *_: values, depth_encoder=DepthEncoderConfig(depth_min=0.1))

    dataset = open_dataset(REPO, tmp_path / "d")
    for name in "abcd":
        expected = torch.tensor(millimetres.astype(np.float32)).permute(2, 0, 1)
        torch.testing.assert_close(dataset[1][keys.depth(name)], expected, atol=1, rtol=0)
    assert list(dataset.columns.unusable) == [keys.depth("b")]
    assert dataset.columns.episode_rows() == {0: slice(0, 6)}
