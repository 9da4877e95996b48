from contextlib import closing

import numpy as np
import pytest
import torch
from helpers import command
from lerobot.datasets import LeRobotDataset
from lerobot.envs import make_task_env

from lerobot_vista import TabletopEnvConfig
from lerobot_vista.geometry import Cameras
from lerobot_vista.rig.piper import FEATURE_NAMES
from lerobot_vista.sim.cameras import tabletop_rig
from lerobot_vista.sim.demonstrations import demonstrate
from lerobot_vista.sim.tasks import make_task
from lerobot_vista.sim.world import World


def test_the_expert_succeeds_and_only_once_it_has_let_go():
    task, rng = make_task("place_sponge"), np.random.default_rng(0)
    world, solved = World(tabletop_rig(32), task.objects), 0
    for _ in range(40):
        for _ in demonstrate(world, task, rng):
            assert not (task.succeeded(world) and world.touching("sponge", "left_finger"))
        solved += task.succeeded(world)
    assert solved >= 38


def test_a_sponge_beside_the_plate_is_no_success():
    task = make_task("place_sponge")
    world = World(tabletop_rig(32), task.objects)
    task.reset(world, np.random.default_rng(0))
    world.place("sponge", world.data.body("plate").xpos[:2] + np.array([0, 0.085]), yaw=0)
    for _ in range(5):
        world.step(world.state)
    assert not task.succeeded(world)


@pytest.mark.parametrize("camera", ["left", "right", "wrist"])
def test_recorded_depth_and_calibration_put_the_table_at_height_zero(dataset, camera):
    frames = LeRobotDataset("test/sponge", dataset)
    assert frames.meta.features["action"]["names"] == list(FEATURE_NAMES)
    for frame in (frames[0], frames[7]):
        matrices = frame[f"observation.intrinsics.{camera}"], frame[f"observation.base_from_camera.{camera}"]
        cameras = Cameras(matrices[0].view(3, 3), matrices[1].view(4, 4), (48, 48))
        heights = cameras.unproject(frame[f"observation.images.{camera}_depth"][0] / 1000)[:, 2]
        assert heights.min() > -0.001
        assert (heights.abs() < 0.001).float().mean() > 0.3


def test_the_env_repeats_a_seed_and_shows_only_what_a_rig_would():
    with closing(make_task_env(TabletopEnvConfig(image_size=32))) as env:
        first, other, again = (env.reset(seed=seed)[0] for seed in (1, 2, 1))
        assert env.call("task_description") == ("Put the sponge on the plate.",)
    kinds = {key.split(".")[1] for key in first}
    assert kinds == {"images", "state", "intrinsics", "distortion", "base_from_camera", "base_from_gripper"}
    assert not any("depth" in key for key in first)
    assert all(np.array_equal(first[key], again[key]) for key in first)
    assert not np.array_equal(first["observation.images.left"], other["observation.images.left"])


def test_videos_hold_the_same_episode_as_images(dataset, tmp_path):
    flags = ["--repo_id=test/sponge", f"--root={tmp_path}", "--episodes=1", "--image_size=48", "--video=true"]
    command("lerobot-vista", "collect", *flags)
    video, image = (LeRobotDataset("test/sponge", root)[5] for root in (tmp_path, dataset))
    assert torch.equal(video["action"], image["action"])
    assert (video["observation.images.left_depth"] - image["observation.images.left_depth"]).abs().max() < 3


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--task=juggle", "place_sponge"),
        ("--episodes=0", "at least 1"),
        ("--image_size=3", "16 to"),
        ("--noise=nan", "noise"),
    ],
)
def test_collect_refuses_bad_options_and_leaves_nothing(tmp_path, flag, cause):
    with pytest.raises(SystemExit, match=cause):
        command("lerobot-vista", "collect", "--repo_id=a/b", f"--root={tmp_path / 'new'}", flag)
    assert not (tmp_path / "new").exists()


def test_collect_never_overwrites(dataset):
    with pytest.raises(SystemExit, match="already exists"):
        command("lerobot-vista", "collect", "--repo_id=a/b", f"--root={dataset}")
    assert LeRobotDataset("test/sponge", dataset).num_episodes == 2
