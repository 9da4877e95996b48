"""Measurements on tabletop episodes that the checkpoint never saw."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.datasets import LeRobotDataset
from lerobot.envs import make_env_pre_post_processors, make_task_env
from lerobot.policies.utils import prepare_observation_for_inference
from lerobot.scripts.lerobot_eval import eval_policy
from torch import Tensor

from ..checkpoint.opening import open_checkpoint
from ..data import keys
from ..data.batches import batch_views
from ..envs.tabletop_config import TabletopEnvConfig
from ..field import render
from ..geometry import Views
from ..geometry.resample import resize_depth
from ..policies.base import VistaPolicy
from ..sim.demonstrations import demonstrate
from ..sim.tabletop import Tabletop
from ..tokens import Tokens
from ..vla import Inputs

WORKSPACE = torch.tensor([[0.0, -0.3, -0.01], [0.55, 0.3, 0.45]])  # opposite corners, metres
FIRST_SEED = 1000  # as in lerobot-eval
_STANDING = 0.015  # metres above the table
_FRAME_STRIDE = 5
_MIN_ENVS = 2  # so that each episode has another to swap with
_MAX_ENVS = 10


def unseen_views(preprocessor: Any, episodes: int, world: str) -> Iterator[Views]:
    """Every fifth frame of new expert episodes: its views (1, V)."""
    env = TabletopEnvConfig()
    with closing(Tabletop(env.task, env.image_size, world=world)) as table:
        for seed in range(FIRST_SEED, FIRST_SEED + episodes):
            for tick, _ in enumerate(demonstrate(table, np.random.default_rng(seed))):
                if tick % _FRAME_STRIDE:
                    continue
                arrays = {key: np.ascontiguousarray(value) for key, value in table.observe(depth=True).items()}
                frame = prepare_observation_for_inference(arrays, torch.device("cpu"), table.instruction)
                views = batch_views(preprocessor(frame | {keys.FRAME: torch.tensor([tick])}))
                yield views


@torch.no_grad()
def depth_errors(policy: VistaPolicy, frames: list[Views], dataset: LeRobotDataset) -> dict[str, float]:
    """Median depth errors in the scene views, in centimetres, over the workspace and over what stands in it.

    `centers` is the depth of each pixel's own Gaussian and `rendered` that of all of them composited. `training_mean`
    is the guess that needs no images: each pixel's mean depth in `dataset`.
    """
    cameras = policy.spec.field_cameras
    training_mean = resize_depth(_mean_depth(dataset, cameras), frames[0].cameras.size) / 1000
    errors: dict[str, list[Tensor]] = {}
    for views in frames:
        context = views[:, : len(cameras)]
        assert context.depth is not None
        encoding = policy.field.encoder(context)
        gaussians = policy.field.gaussians(context, encoding, with_features=False)
        estimates = {
            "centers": encoding.depth[0],
            "rendered": render(gaussians[[0] * len(cameras)], context.cameras[0]).depth,
            "training_mean": training_mean,
        }
        points = context.cameras.unproject(context.depth).cpu()
        inside = ((points > WORKSPACE[0]) & (points < WORKSPACE[1])).all(-1).view(context.depth.shape[1:])
        moving = inside & (points[..., 2] > _STANDING).view_as(inside)
        for name, estimate in estimates.items():
            error = (estimate.cpu() - context.depth[0].cpu()).abs()
            errors.setdefault(f"{name}_workspace", []).append(error[inside])
            errors.setdefault(f"{name}_moving", []).append(error[moving])
    return {name: round(100 * torch.cat(values).median().item(), 2) for name, values in errors.items()}


def _mean_depth(dataset: LeRobotDataset, cameras: list[str]) -> Tensor:
    """(C, H, W) millimetres, over the frames in which a pixel was measured."""
    depths = []
    for index in range(0, len(dataset), _FRAME_STRIDE):
        frame = dataset[index]
        depths.append(torch.cat([frame[keys.depth(camera)] for camera in cameras]))
    stacked = torch.stack(depths)
    return stacked.sum(0) / (stacked > 0).sum(0).clamp(min=1)


def success_with_swapped_tokens(checkpoint: Path, episodes: int, world: str) -> float:
    """Percent success on lerobot-eval's episodes when each reads the merged Gaussians of another."""
    policy, preprocessor, postprocessor = open_checkpoint(checkpoint)

    def swap(_: object, arguments: tuple) -> Inputs:
        (inputs,) = arguments
        return replace(inputs, scene=Tokens.of_rows(inputs.scene.rows().roll(1, 0)))

    policy.vla.register_forward_pre_hook(swap)
    config = TabletopEnvConfig(world=world)
    n_envs = max(_MIN_ENVS, min(episodes, _MAX_ENVS))
    with closing(make_task_env(config, n_envs=n_envs)) as env:
        processors = (*make_env_pre_post_processors(config, policy.config), preprocessor, postprocessor)
        info = eval_policy(env, policy, *processors, n_episodes=episodes, start_seed=FIRST_SEED)
    return info["aggregated"]["pc_success"]
