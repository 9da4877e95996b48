"""Chunks without pauses, from datasets that LeRobot wrote."""

import numpy as np
import pytest
import torch
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_policy, make_pre_post_processors

from lerobot_vista import VistaVLAConfig
from lerobot_vista.data.columns import Columns
from lerobot_vista.data.facts import Robot
from lerobot_vista.data.trajectories import Trajectories

NAMES = ("shoulder.pos", "elbow.pos", "gripper.pos")
SPEED = 20  # degrees a second
CLOSING_SECONDS = 1.0


def demonstration(fps):
    """Wait 2 s, reach, wait 1 s with a tremor, shut a slow gripper with one command, creep, lift, and rest."""
    seconds = np.arange(12 * fps) / fps
    shoulder = np.interp(seconds, [2, 4, 7, 9, 11], [0, 2 * SPEED, 2 * SPEED, 2 * SPEED + 2, 4 * SPEED])
    tremor = np.random.default_rng(0).uniform(-0.02, 0.02, len(seconds))
    actions = np.column_stack([shoulder + tremor, -shoulder / 2, np.where(seconds < 5, 70, 0)])
    states = np.column_stack([actions[:, :2], np.interp(seconds, [5, 5 + CLOSING_SECONDS], [70, 30])])
    return states.astype("f4"), actions.astype("f4")


@pytest.fixture(scope="module", params=[10, 30])
def recorded(request, tmp_path_factory):
    """Its rate, one episode's actions, and the pauses of the last two of three such episodes."""
    fps = request.param
    feature = {"dtype": "float32", "shape": (3,), "names": list(NAMES)}
    root = tmp_path_factory.mktemp("pauses") / "dataset"
    dataset = LeRobotDataset.create("a/b", fps, {"observation.state": feature, "action": feature}, root)
    states, actions = demonstration(fps)
    for _ in range(3):
        for state, action in zip(states, actions, strict=True):
            dataset.add_frame({"observation.state": state, "action": action, "task": "lift"})
        dataset.save_episode()
    dataset.finalize()
    robot = Robot(fps=fps, state_dim=3, state_names=NAMES, action_dim=3, action_names=NAMES)
    return (
        fps,
        torch.tensor(actions),
        Trajectories(Columns(LeRobotDataset("a/b", root).meta, episodes=[1, 2]), robot, True),
    )


def chunk_at(recorded, second, seconds, episode=1):
    fps, actions, trajectories = recorded
    frame = torch.tensor([round(second * fps)])
    rows = trajectories.rows_of(episode * len(actions) + frame, actions[frame])
    chunk, is_pad = trajectories.chunks(rows, torch.arange(round(seconds * fps)))
    return chunk[0], is_pad[0]


def test_a_chunk_from_the_late_start_sets_off_at_once_and_at_the_recorded_speed(recorded):
    chunk, is_pad = chunk_at(recorded, 0.5, 0.8)
    assert chunk[-1, 0] == pytest.approx(0.8 * SPEED, abs=0.3) and not is_pad.any()


def test_a_hesitation_goes_but_the_wait_for_the_gripper_stays(recorded):
    fps = recorded[0]
    chunk, _ = chunk_at(recorded, 4.2, 3)
    assert chunk[0, 2] == 0
    first_motion = (chunk[:, 0] > 2 * SPEED + 0.1).nonzero()[0] / fps
    assert CLOSING_SECONDS + 0.2 < first_motion < CLOSING_SECONDS + 0.6


def test_no_step_is_longer_than_the_demonstrations_longest_and_creeping_makes_no_jump(recorded):
    fps = recorded[0]
    chunk, _ = chunk_at(recorded, 0, 12)
    steps = chunk[:, 0].diff().abs() * fps
    assert steps.max() < 1.25 * SPEED
    is_creeping = (chunk[1:, 0] > 2 * SPEED + 0.1) & (chunk[1:, 0] < 2 * SPEED + 2)
    assert is_creeping.any() and steps[is_creeping].max() < 0.4 * SPEED


@pytest.mark.parametrize("episode", [1, 2])
def test_the_final_rest_stays_and_no_chunk_runs_into_the_next_episode(recorded, episode):
    chunk, is_pad = chunk_at(recorded, 11.5, 1, episode)
    assert is_pad.float().mean() == pytest.approx(0.5, abs=0.04) and (chunk[:, 0] > 4 * SPEED - 0.1).all()


def test_a_held_out_frame_is_not_taken_for_one_that_is_trained_on(recorded):
    _, actions, trajectories = recorded
    assert trajectories.rows_of(torch.tensor([5]), actions[5:6]) is None


@pytest.mark.slow
def test_a_policy_is_trained_on_the_chunks_without_pauses_unless_told_otherwise(dataset):
    frames = LeRobotDataset("test/sponge", dataset, delta_timestamps={"action": [step / 10 for step in range(8)]})
    batch = torch.utils.data.default_collate([frames[3]])
    stalled = batch | {"action": batch["action"][:, :1].expand(-1, 8, -1)}
    for skips in (True, False):
        config = VistaVLAConfig(
            preset="nano", scene="images", pretrained_backbones=False, device="cpu", skip_pauses=skips
        )
        policy = make_policy(config, frames.meta).eval()
        preprocess, _ = make_pre_post_processors(config)
        losses = [policy(preprocess(each))[0].item() for each in (batch, stalled)]
        assert (losses[0] == losses[1]) == skips
