"""Restyling, against what the simulator knows of each pixel."""

from contextlib import closing
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from test_restage import CAMERAS, rendered

from lerobot_vista.augment.background import background_of, repainted
from lerobot_vista.augment.restyle import restyled, restyled_apart
from lerobot_vista.sim.tabletop import Tabletop


def moving_things(world, camera):
    """(H, W) true on the arm and the objects."""
    with mujoco.Renderer(world.model, *world.rig.cameras[camera].size) as renderer:
        renderer.enable_segmentation_rendering()
        renderer.update_scene(world.data, camera)
        geoms = renderer.render()[..., 0]
    return (geoms >= 0) & (world.model.geom_bodyid[geoms] > 0)


def scene(task, table_level=None):
    """Two views (1, 2), and where they show the arm or a thing."""
    with closing(Tabletop(task, 96)) as table:
        table.reset(np.random.default_rng(0))
        if table_level is not None:
            table.world.model.tex_data[:] = table_level
        things = torch.tensor(np.stack([moving_things(table.world, name) for name in CAMERAS]))[None]
        return rendered(table.world), things


@pytest.mark.parametrize("has_depth", [True, False])
@pytest.mark.parametrize("task", ["wipe_stain", "place_plate"])
def test_the_table_is_background_and_a_flat_stain_or_mat_is_not(task, has_depth):
    views, things = scene(task)
    on_table = views.cameras.unproject(views.depth)[..., 2].view_as(things).abs() < 0.008
    background, _ = background_of(views if has_depth else replace(views, depth=None))
    assert background[on_table & ~things].float().mean() > 0.98
    assert (on_table & things).sum() > 50 and background[on_table & things].float().mean() < 0.02


def test_depth_tells_a_white_box_from_a_white_table():
    views, things = scene("stack_boxes", table_level=240)
    is_high = things & (views.cameras.unproject(views.depth)[..., 2].view_as(things) > 0.025)
    by_color, with_depth = (background_of(each)[0][is_high] for each in (replace(views, depth=None), views))
    assert with_depth.float().mean() < by_color.float().mean() / 3


def test_a_new_pattern_lies_on_the_table_for_both_cameras_and_things_keep_their_colours():
    views, _ = scene("place_sponge")
    views = views[[0] * 8]
    background, positions = background_of(views)
    images = repainted(views.images, background, positions)
    assert torch.equal(images.movedim(2, -1)[~background], views.images.movedim(2, -1)[~background])

    pixels, _ = views.cameras[:, 1].project(views.cameras[:, 0].unproject(views.depth[:, 0]))
    grid = ((pixels + 0.5) / 48 - 1).view(8, 96, 96, 2)
    other = F.grid_sample(torch.cat([images[:, 1], background[:, 1, None]], 1), grid, align_corners=False)
    shared = background[:, 0] & (other[:, 3] > 0.99)
    matched, shifted = ((images[:, 0].roll(by, -1) - other[:, :3]).abs().mean(1)[shared].mean() for by in (0, 5))
    assert matched < shifted / 2


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_blank_pictures_and_missing_depth_give_valid_images(level):
    views, _ = scene("place_sponge")
    blank = replace(views, images=torch.full_like(views.images, level), depth=0 * views.depth)[[0] * 4]
    for images in (restyled(blank.images, *background_of(blank)), restyled_apart(blank.images)):
        assert 0 <= images.min() <= images.max() <= 1
