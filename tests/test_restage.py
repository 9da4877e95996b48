from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

from lerobot_vista.augment.restage import restage
from lerobot_vista.geometry import Views
from lerobot_vista.sim.tabletop import Tabletop

CAMERAS = ("left", "right")


def rendered(world):
    cameras = [world.rig.cameras[name] for name in CAMERAS]
    images = torch.tensor(np.stack([world.render(name) for name in CAMERAS])).permute(0, 3, 1, 2) / 255
    depth = torch.tensor(np.stack([world.render_depth(name)[..., 0] for name in CAMERAS]) / 1000)
    parts = images, torch.stack([c.intrinsics for c in cameras]), torch.stack([c.mount_from_camera for c in cameras])
    return Views.of(*(part[None].float() for part in (*parts, depth)))


@pytest.fixture
def world():
    with closing(Tabletop("organize_sponge", 96)) as table:
        table.reset(np.random.default_rng(0))
        yield table.world


def test_restaged_views_match_what_the_simulator_renders_from_there(world):
    original = rendered(world)
    restaged = restage(original, shift=0.15)
    for name, pose in zip(CAMERAS, restaged.cameras.base_from_camera[0], strict=True):
        world.move_camera(name, replace(world.rig.cameras[name], mount_from_camera=pose.double()))
    truth, seen = rendered(world), restaged.depth > 0
    assert seen.float().mean() > 0.7
    assert (restaged.depth - truth.depth).abs()[seen].median() < 0.005 < (original.depth - truth.depth).abs().median()
    errors = [(views.images - truth.images).abs().mean(2)[seen].mean() for views in (restaged, original)]
    assert errors[0] < errors[1] / 3


def test_a_stereo_cameras_holes_do_not_tear_the_picture(world):
    whole = rendered(world)
    holey = replace(whole, depth=whole.depth * (torch.rand_like(whole.depth) > 0.05))
    pictures = []
    for views in (whole, holey):
        torch.manual_seed(1)
        pictures.append(restage(views, shift=0.1).images)
    assert ((pictures[0] - pictures[1]).abs().amax(2) > 0.2).float().mean() < 0.005


def test_a_sample_without_depth_stays_as_it_is(world):
    views = rendered(world)
    restaged = restage(replace(views, depth=0 * views.depth), shift=0.1)
    torch.testing.assert_close(restaged.tensors(), views.tensors())
    assert not restaged.depth.any()
