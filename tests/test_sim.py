from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import command
from lerobot.datasets import LeRobotDataset
from lerobot.envs import make_env, make_task_env
from scipy.spatial.transform import Rotation

from lerobot_vista import TabletopEnvConfig
from lerobot_vista.arms.piper import FEATURE_NAMES
from lerobot_vista.geometry import Cameras
from lerobot_vista.sim.demonstrations import demonstrate
from lerobot_vista.sim.expert import Expert
from lerobot_vista.sim.moves import STAGES
from lerobot_vista.sim.recording import record, save_episodes
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.sim.tasks import TASKS, WORKSPACE


def play(table, seed=0):
    for _ in demonstrate(table, np.random.default_rng(seed)):
        yield table.progress.update()


def positions(table):
    return np.array([table.world.data.body(name).xpos for name in table.task.things])


@pytest.mark.parametrize("variation", ["none", "height", "position"])
@pytest.mark.parametrize("task", TASKS)
def test_the_expert_passes_the_stages_in_order_and_succeeds_only_once_it_has_let_go(task, variation):
    table = Tabletop(task, 32, variation)
    for stages in play(table):
        last = table.moves[-1]
        assert list(stages.values()) == sorted(stages.values(), reverse=True)
        assert not (table.succeeded and last.lets_go and table.world.touching(last.item, "left_finger"))
    assert table.succeeded
    assert stages == dict.fromkeys(STAGES, 1)


@pytest.mark.parametrize("task", ["stack_boxes", "stack_bowls"])
def test_doing_what_the_other_instruction_asks_is_no_success(task):
    table = Tabletop(task, 32)
    table.reset(np.random.default_rng(0))
    (other,) = (moves for instruction, moves in table.task.goals.items() if instruction != table.instruction)
    expert = Expert(table.world, other)
    for _ in range(80):
        table.world.step(expert.act())
    assert other[0].done(table.world)
    assert not table.succeeded


@pytest.mark.parametrize(
    ("task", "offset"),
    [
        ("place_sponge", [0, 0.085, 0]),
        ("organize_sponge", [0.03, 0.08, 0.03]),
        ("throw_trash", [-0.02, 0.032, 0.06]),
        ("stack_bowls", [0.11, 0, 0]),
    ],
    ids=["beside the plate", "on the tray's rim", "on the shut lid", "beside the bowl"],
)
def test_a_near_miss_is_no_success(task, offset):
    table = Tabletop(task, 32)
    table.reset(np.random.default_rng(0))
    move = table.moves[-1]
    table.world.place(move.destination, np.array([0.6, 0.4, 0]), yaw=0)
    table.world.place(move.item, np.array([0.6, 0.4, 0]) + offset, yaw=0)
    for _ in range(8):
        table.world.step(table.world.state)
    assert not move.done(table.world)


@pytest.mark.parametrize("task", TASKS)
def test_a_variation_changes_one_item_by_what_it_says(task):
    tables = [Tabletop(task, 32, variation) for variation in ("none", "height", "position")]
    for seed in range(10):
        for table in tables:
            table.reset(np.random.default_rng(seed))
        plain, raised, outside = map(positions, tables)
        (index,) = np.flatnonzero((raised != plain).any(1))
        assert 0.03 <= raised[index, 2] <= 0.05
        assert np.flatnonzero((outside != plain).any(1)) == [index]
        assert 0.03 <= np.linalg.norm(outside[index, :2] - outside[index, :2].clip(*np.array(WORKSPACE))) <= 0.1
        assert len({table.layout_id() for table in tables}) == 3


def test_moved_cameras_keep_a_true_calibration():
    with closing(Tabletop("place_sponge", 48, "camera")) as table:
        before = table.world.rig.base_from_camera("left").numpy()
        for seed in range(2):
            table.reset(np.random.default_rng(seed))
            frame = {key: torch.tensor(value.astype("f4")) for key, value in table.observe(depth=True).items()}
            pose = frame["observation.base_from_camera.left"].view(4, 4)
            change = np.linalg.inv(before) @ pose.numpy()
            assert np.linalg.norm(change[:3, 3]) == pytest.approx(0.08, abs=1e-5)
            assert Rotation.from_matrix(change[:3, :3]).magnitude() == pytest.approx(np.radians(5), abs=1e-5)
            cameras = Cameras(frame["observation.intrinsics.left"].view(3, 3), pose, (48, 48))
            assert cameras.unproject(frame["observation.images.left_depth"][..., 0] / 1000)[:, 2].median().abs() < 0.001


def test_one_env_config_holds_several_tasks_with_their_own_limits():
    envs = make_env(TabletopEnvConfig(task="stack_boxes,throw_trash", image_size=32))
    assert {task: suite[0].call("_max_episode_steps")[0] for task, suite in envs.items()} == {
        "stack_boxes": 120,
        "throw_trash": 240,
    }
    for suite in envs.values():
        suite[0].close()


def test_old_images_are_never_shown_to_a_policy_that_may_look():
    with pytest.raises(ValueError, match="old images"):
        make_task_env(TabletopEnvConfig(render_every=4))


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


def test_a_colour_only_recording_holds_nothing_that_a_plain_robot_would_lack(tmp_path):
    with closing(Tabletop("place_sponge", 16)) as table:
        record(table, demonstrate, 1, "a/b", tmp_path / "new", seed=0, video=False, color_only=True)
    observed = [key for key in LeRobotDataset("a/b", tmp_path / "new").features if key.startswith("observation")]
    assert observed == ["observation.state", *(f"observation.images.{name}" for name in ("left", "right", "wrist"))]
    assert not (tmp_path / "new/rig.json").exists()


def test_a_failure_to_save_stops_the_recording():
    dataset = Mock(save_episode=Mock(side_effect=OSError("The disk is full.")))
    episodes = iter([[]] * 5)
    with pytest.raises(OSError, match="full"):
        save_episodes(dataset, episodes)
    assert len(list(episodes)) == 3


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--task=juggle", "place_sponge"),
        ("--variation=light,dark", "'dark'.*height"),
        ("--world=moon", "lab"),
        ("--room=2", "lab world"),
        ("--operator=robot", "humanlike"),
        ("--fps=60", "5 to 30"),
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
