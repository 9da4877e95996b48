import cv2
import numpy as np
import pytest
import torch
from helpers import cameras_near_origin, random_pose, single_precision
from hypothesis import given
from hypothesis import strategies as st

from lerobot_vista.geometry import Views, check_rigid, compose, invert
from lerobot_vista.geometry.resample import random_crop, resize_images, undistort

seeds = st.integers(0, 10_000)
POINT = torch.tensor([[[0.15, -0.1, 1.0]]])


def opencv_pixels(cameras, points, distortion=None):
    camera_from_base = np.linalg.inv(cameras.base_from_camera[0].double().numpy())
    rotation, translation = cv2.Rodrigues(camera_from_base[:3, :3])[0], camera_from_base[:3, 3]
    matrix = cameras.intrinsics[0].double().numpy()
    return torch.tensor(
        cv2.projectPoints(points[0].double().numpy(), rotation, translation, matrix, distortion)[0][:, 0]
    )


def pixel_grid(size):
    return torch.stack(torch.meshgrid(torch.arange(size[1]), torch.arange(size[0]), indexing="xy"), -1).float()


def spot_at(pixel, size):
    return (-(pixel_grid(size) - pixel.float()).square().sum(-1) / 32).exp().expand(1, 3, *size)


def assert_spot_is_at_point(views):
    image = views.images[0, 0]
    found = (pixel_grid(image.shape) * image[..., None]).sum((0, 1)) / image.sum()
    torch.testing.assert_close(found, views.cameras.project(POINT)[0][0, 0], atol=0.08, rtol=0)


@given(seeds)
def test_invert_and_compose_match_linear_algebra(seed):
    first, second = random_pose(seed), random_pose(seed + 1)
    torch.testing.assert_close(compose(invert(first), second), torch.linalg.solve(first, second))


@given(seeds)
def test_unprojected_pixels_project_back_under_opencv(seed):
    cameras = cameras_near_origin(1, (6, 8), seed)
    depth = 0.5 + torch.rand(1, 6, 8, dtype=torch.float64)
    points = cameras.unproject(depth)
    torch.testing.assert_close(opencv_pixels(cameras, points), pixel_grid((6, 8)).flatten(0, 1).double())
    pixels, depths = cameras.project(points)
    torch.testing.assert_close(pixels[0], opencv_pixels(cameras, points))
    torch.testing.assert_close(depths, depth.flatten(1))


def test_geometry_is_untouched_by_autocast():
    cameras, depth = single_precision(cameras_near_origin(1, (6, 8))), torch.ones(1, 6, 8)
    with torch.autocast("cpu", torch.bfloat16):
        points = cameras.unproject(depth)
    assert torch.equal(points, cameras.unproject(depth))


@pytest.mark.parametrize("size", [(48, 48), (60, 80), (224, 224)])
def test_resizing_and_cropping_keep_intrinsics_true(size):
    cameras = single_precision(cameras_near_origin(1, (120, 160)))
    views = Views(resize_images(spot_at(opencv_pixels(cameras, POINT), cameras.size), size), cameras.resized(size))
    assert_spot_is_at_point(views)
    cropped = random_crop(views, 0.8)
    assert not torch.equal(cropped.cameras.intrinsics, views.cameras.intrinsics)
    assert_spot_is_at_point(cropped)


def test_undistorting_shows_at_each_pixel_what_the_lens_bent_away_from_it():
    cameras, lens = single_precision(cameras_near_origin(1, (120, 160))), np.array([-0.4, 0.1, 0.005, -0.005, 0])
    coordinates = pixel_grid(cameras.size).permute(2, 0, 1)[None]
    shown = undistort(coordinates, cameras, torch.tensor(lens)[None])[0].flatten(1).T
    bent = opencv_pixels(cameras, cameras.unproject(torch.ones(1, 120, 160)), lens).float()
    assert (bent - coordinates[0].flatten(1).T).abs().max() > 5
    torch.testing.assert_close(shown, bent, atol=1e-2, rtol=0)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda pose: pose * torch.nan, "NaN"),
        (lambda pose: pose.T, "transposed"),
        (lambda pose: pose * 0, "blank"),
        (lambda pose: pose * torch.tensor([1.1, 1, 1, 1]), "scaled"),
        (lambda pose: pose * torch.tensor([-1, 1, 1, 1]), "mirrored"),
    ],
)
def test_a_pose_that_is_not_rigid_is_refused_with_its_fault(spoil, cause):
    check_rigid(random_pose(0).round(decimals=3), "pose")
    with pytest.raises(ValueError, match=cause):
        check_rigid(spoil(random_pose(0)), "pose")
