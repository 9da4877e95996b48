"""The whole recipe, from a recording to a policy that does the task."""

from contextlib import closing

import numpy as np
import pytest
import torch
from helpers import command, train
from lerobot.policies.utils import prepare_observation_for_inference

from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.sim.demonstrations import collection_rng
from lerobot_vista.sim.tabletop import Tabletop

pytestmark = pytest.mark.slow

SMALL = ["--policy.scene_size=32", "--policy.teacher_grid=4", "--policy.tower_size=32", "--policy.merge_target=32"]
STEPS = ["--steps=250", "--batch_size=8", "--policy.phase_shares=[1,8,1,240]"]


def test_a_policy_learns_to_do_what_one_demonstration_shows(tmp_path):
    """From a start that the demonstration did not have. Other layouts would take minutes to learn."""
    dataset = tmp_path / "dataset"
    recording = ["--episodes=1", "--image_size=32", "--noise=0"]
    command("lerobot-vista", "collect", "--repo_id=test/sponge", f"--root={dataset}", *recording)
    flags = ["--policy.type=vistavla", "--policy.preset=nano", "--policy.pretrained_backbones=false", *SMALL, *STEPS]
    policy, preprocess, _ = open_checkpoint(train(dataset, tmp_path / "run", *flags))

    with closing(Tabletop("place_sponge", 32)) as table:
        rng = collection_rng(0)
        table.world.reset(table.start_state(rng) + np.array([3, -2, 2, 0, 0, 5, 0]))
        table.scatter(rng)
        for _ in range(table.max_ticks):
            observation = prepare_observation_for_inference(
                table.observe(False), torch.device("cpu"), table.instruction
            )
            table.step(policy.select_action(preprocess(observation))[0].numpy())
            if table.succeeded:
                break
        assert table.succeeded, table.progress.update()
