"""The lab world, its variations and the humanlike operator."""

from contextlib import closing

import cv2
import numpy as np
import pytest
import torch
from helpers import command, long
from lerobot.datasets import LeRobotDataset
from lerobot.envs import make_task_env

from lerobot_vista import Rig, TabletopEnvConfig
from lerobot_vista.geometry import Cameras
from lerobot_vista.sim.demonstrations import demonstrate
from lerobot_vista.sim.humanlike import demonstrate_like_a_person
from lerobot_vista.sim.sensors import Sensor
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.sim.tasks import TASKS
from lerobot_vista.sim.world import HOME

LEFT = "observation.images.left"


def lab(task="place_sponge", size=48, **options):
    return closing(Tabletop(task, size, world="lab", **options))


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_the_humanlike_operator_starts_late_moves_smoothly_and_succeeds(task):
    with lab(task, fps=15) as table:
        actions = np.array(list(demonstrate_like_a_person(table, np.random.default_rng(0))))
        assert table.succeeded
    assert (actions[:3] == actions[0]).all()
    assert abs(np.diff(actions[:, :6], axis=0)).max() * 15 < 180  # degrees a second, which a Piper can follow


def test_a_bottle_is_grasped_from_the_side():
    table = Tabletop("place_bottle")
    for _ in demonstrate(table, np.random.default_rng(0)):
        if table.moves[0].held(table.world):
            assert np.degrees(np.arccos(-table.world.data.site("gripper").xmat[8])) > 55
    assert table.succeeded


def test_a_stain_goes_only_under_a_sponge_that_is_held_on_the_table_and_is_back_in_the_next_episode():
    table = Tabletop("wipe_stain")
    list(demonstrate(table, np.random.default_rng(0)))
    assert table.succeeded
    table.reset(np.random.default_rng(0))
    table.world.place("sponge", table.world.data.body("stain").xpos.copy(), yaw=0)
    for _ in range(3):
        table.step(table.world.state)
    assert (table.world.model.geom_rgba[:, 3] == 1).all() and not table.succeeded


def test_a_labs_servos_and_cameras_lag_by_what_they_should():
    with lab(fps=20) as table:
        world = table.world
        world.reset(HOME)
        for tick in range(1, 13):
            world.step(HOME + np.array([2 * tick, 0, 0, 0, 0, 0, 0]))  # 40 degrees a second
            if tick == 10:
                earlier = world.render("left")
        assert 0.07 < (world.target[0] - world.state[0]) / 40 < 0.13
        changes = [abs(world.render("left", lag=lag).astype(int) - earlier).sum() for lag in (0.05, 0.1, 0.15)]
    assert changes[1] == 0 < min(changes[0], changes[2])


def test_a_labs_depth_and_calibration_are_a_few_millimetres_off():
    with lab(size=96) as table:
        table.reset(np.random.default_rng(0))
        depth = table.observe(depth=True)[f"{LEFT}_depth"][..., 0]
        true, believed = table.world.rig.cameras["left"], table.setting.calibration.cameras["left"]
    assert (true.mount_from_camera - believed.mount_from_camera)[:3, 3].norm() == pytest.approx(0.003)
    assert 0.01 < (depth == 0).mean() < 0.15
    lens = believed.intrinsics.numpy()
    maps = cv2.initUndistortRectifyMap(lens, believed.distortion.numpy(), None, lens, (128, 96), cv2.CV_32FC1)
    metres = torch.tensor(cv2.remap(depth, *maps, cv2.INTER_NEAREST) / 1000)
    heights = Cameras(believed.intrinsics, believed.mount_from_camera, (96, 128)).unproject(metres)[:, 2]
    assert 0.0005 < heights[heights.abs() < 0.02].abs().median() < 0.006


def test_stereo_leaves_a_shadow_of_the_width_that_parallax_gives_and_fattens_what_is_near():
    camera = Tabletop("place_sponge", 200).world.rig.cameras["left"]
    sensor = Sensor(camera, np.random.default_rng(0))
    ideal = np.full((*sensor.ideal_size, 1), 1000, np.uint16)
    ideal[:, 100:140] = 500
    row = np.median(sensor.measure(ideal)[..., 0], axis=0)
    assert (row == 0).sum() == pytest.approx(sensor.ideal_focal * 0.05 * (1 / 0.5 - 1 / 1.0), abs=1.5)
    assert np.flatnonzero(row == 0).max() < 100 and (abs(row - 500) < 10).sum() > 40


@pytest.mark.slow
@pytest.mark.parametrize("world", ["plain", long("lab")])
def test_each_variation_changes_the_pictures_but_not_the_layout(world):
    def first_look(variation):
        with closing(Tabletop("place_sponge", 48, variation, world=world)) as table:
            for seed in (1, 0):
                table.reset(np.random.default_rng(seed))
                image = table.observe(depth=False)[LEFT].astype(int)
            ids.add(table.layout_id())
            return image, [table.world.data.body(name).xpos.tolist() for name in table.things]

    ids = set()
    usual, layout = first_look("none")
    for variation in ("light", "table", "clutter", "sensor", "light,table,clutter,sensor"):
        image, own_layout = first_look(variation)
        assert own_layout == layout and (abs(image - usual) > 10).mean() > 0.003, variation
    assert len(ids) == 6


@pytest.mark.slow
def test_collect_and_the_env_show_the_same_room(tmp_path):
    flags = ["--world=lab", "--operator=humanlike", "--room=3", "--episodes=1", "--image_size=24", "--fps=5"]
    command("lerobot-vista", "collect", "--repo_id=a/b", f"--root={tmp_path}", *flags)
    frame = LeRobotDataset("a/b", tmp_path)[0]
    assert frame[LEFT].shape == (3, 24, 32) and Rig.load(tmp_path / "rig.json").cameras["left"].lag_s > 0
    poses = []
    for room in (3, 4):
        with closing(make_task_env(TabletopEnvConfig(world="lab", room=room, image_size=24))) as env:
            poses.append(np.asarray(env.reset(seed=0)[0]["observation.base_from_camera.left"]).ravel())
    assert [np.allclose(pose, frame["observation.base_from_camera.left"]) for pose in poses] == [True, False]
