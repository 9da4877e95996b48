"""The policy phase, from a few recorded episodes to a policy that does the task."""

from contextlib import closing

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import command
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_policy, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference

from lerobot_vista import VistaVLAConfig
from lerobot_vista.augment.background import background_by_color
from lerobot_vista.field.field import pool
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.tokens import Tokens
from lerobot_vista.training.phases import Phase
from lerobot_vista.vla import scene

pytestmark = pytest.mark.slow

STEPS = 250
BATCH_SIZE = 12
SIDE = 64  # pixels


def flat_cells(field, views, settings):
    """Stands in for a field, which would take minutes to train: whatever is bright and no table lies 1 cm above it."""
    rays, origins = views.cameras.rays(), views.cameras.positions[:, :, None]
    points = origins + rays * (0.01 - origins[..., 2:]) / rays[..., 2:].clamp(max=-0.3)
    weights = (~background_by_color(views.images) & (views.images.amax(2) > 0.7))[:, :, None] + 0.003
    centers = pool(points.mT.unflatten(3, views.cameras.size), weights)
    features = F.pad(6 * (pool(views.images, weights) - 0.5), (field.codec.decode[0].in_features, 0))
    return Tokens(features, centers, pool(weights, None)[..., 0])


def trained_policy(root):
    """In a loop of our own, on frames that are decoded once."""
    frames = LeRobotDataset("test/sponge", root, delta_timestamps={"action": [step / 10 for step in range(8)]})
    cameras = {"scene_cameras": ["left", "right"], "wrist_camera": "none", "scene_size": SIDE}
    config = VistaVLAConfig(
        preset="nano",
        pretrained_backbones=False,
        device="cpu",
        merge_target=24,
        policy_lr=3e-3,
        restyle=False,
        **cameras,
    )
    policy = make_policy(config, frames.meta).train()
    preprocess, _ = make_pre_post_processors(config)
    everything = preprocess(torch.utils.data.default_collate(list(frames)))

    policy.trained_phase.fill_(Phase.SEMANTICS)
    optimizer = config.get_optimizer_preset().build(policy.get_optim_params())
    policy.clock.shares = (0, 0, 0, 1)
    scheduler = config.get_scheduler_preset().build(optimizer, STEPS)
    for rows in torch.randint(len(frames), (STEPS, BATCH_SIZE)):
        loss, _ = policy({key: values[rows] for key, values in everything.items() if torch.is_tensor(values)})
        loss.backward()
        torch.nn.utils.clip_grad_norm_(policy.vla.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    return policy.eval(), preprocess


def succeeds(policy, preprocess, table, seed):
    table.reset(np.random.default_rng(seed))
    policy.reset()
    for _ in range(table.max_ticks // 8):
        observation = prepare_observation_for_inference(table.observe(False), torch.device("cpu"), table.instruction)
        for action in policy.predict_action_chunk(preprocess(observation))[0, :4]:
            table.step(action.numpy())
        if table.succeeded:
            return True
    return False


def test_from_three_demonstrations_a_policy_does_the_task_on_unseen_layouts(tmp_path, monkeypatch):
    monkeypatch.setattr(scene, "cell_tokens", flat_cells)
    recording = ["--episodes=3", f"--image_size={SIDE}", "--noise=0"]
    command("lerobot-vista", "collect", "--repo_id=test/sponge", f"--root={tmp_path}", *recording)
    policy, preprocess = trained_policy(tmp_path)
    with closing(Tabletop("place_sponge", SIDE)) as table:
        successes = sum(succeeds(policy, preprocess, table, seed) for seed in range(8))
    assert successes >= 3
