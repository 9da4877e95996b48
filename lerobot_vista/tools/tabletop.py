"""Measurements on tabletop episodes that the checkpoint never saw."""

from collections.abc import Iterator
from contextlib import closing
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

WORKSPACE = torch.tensor([[0.0, -0.3, -0.01], [0.55, 0.3, 0.45]])  # opposite corners, metres
FIRST_SEED = 1000  # as in lerobot-eval
_FRAME_STRIDE = 5
_MIN_ENVS = 2  # so that each episode has another to swap with
_MAX_ENVS = 10


def unseen_views(preprocessor: Any, cameras: list[str], episodes: int) -> Iterator[tuple[Views, Tensor]]:
    """Every fifth frame of new expert episodes: its views (1, V), and a mask (C, H, W) of the arm and objects."""
    env = TabletopEnvConfig()
    with closing(Tabletop(env.task, env.image_size)) as table:
        world = table.world
        for seed in range(FIRST_SEED, FIRST_SEED + episodes):
            for tick, _ in enumerate(demonstrate(table, np.random.default_rng(seed))):
                if tick % _FRAME_STRIDE:
                    continue
                arrays = {key: np.ascontiguousarray(value) for key, value in table.observe(depth=True).items()}
                frame = prepare_observation_for_inference(arrays, torch.device("cpu"), table.instruction)
                views = batch_views(preprocessor(frame | {keys.FRAME: torch.tensor([tick])}))
                moving = torch.tensor(np.stack([world.render_moving(camera) for camera in cameras]))
                yield views, resize_depth(moving.float(), views.cameras.size).bool()


@torch.no_grad()
def depth_errors(policy: VistaPolicy, frames: list[tuple[Views, Tensor]], dataset: LeRobotDataset) -> dict[str, float]:
    """Median depth errors in the scene views, in centimetres, over the workspace and over the things that move.

    `centers` is the depth of each pixel's own Gaussian and `rendered` that of all of them composited. `training_mean`
    is the guess that needs no images: each pixel's mean depth in `dataset`.
    """
    cameras = policy.spec.field_cameras
    first_views, _ = frames[0]
    training_mean = resize_depth(_mean_depth(dataset, cameras), first_views.cameras.size) / 1000
    errors: dict[str, list[Tensor]] = {}
    for views, moving in frames:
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
        inside = ((points > WORKSPACE[0]) & (points < WORKSPACE[1])).all(-1).view_as(moving)
        for name, estimate in estimates.items():
            error = (estimate.cpu() - context.depth[0].cpu()).abs()
            errors.setdefault(f"{name}_workspace", []).append(error[inside])
            errors.setdefault(f"{name}_moving", []).append(error[moving])
    return {name: round(100 * torch.cat(values).median().item(), 2) for name, values in errors.items()}


def _mean_depth(dataset: LeRobotDataset, cameras: list[str]) -> Tensor:
    """(C, H, W) millimetres."""
    depths = []
    for index in range(0, len(dataset), _FRAME_STRIDE):
        frame = dataset[index]
        depths.append(torch.cat([frame[keys.depth(camera)] for camera in cameras]))
    return torch.stack(depths).mean(0)


def success_with_swapped_tokens(checkpoint: Path, episodes: int) -> float:
    """Percent success on lerobot-eval's episodes when each reads the merged Gaussians of another."""
    policy, preprocessor, postprocessor = open_checkpoint(checkpoint)

    def swap(_: object, inputs: tuple) -> tuple:
        tokens, *others = inputs
        return Tokens(*(part.roll(1, 0) for part in vars(tokens).values())), *others

    policy.vla.decoder.register_forward_pre_hook(swap)
    config = TabletopEnvConfig()
    n_envs = max(_MIN_ENVS, min(episodes, _MAX_ENVS))
    with closing(make_task_env(config, n_envs=n_envs)) as env:
        processors = (*make_env_pre_post_processors(config, policy.config), preprocessor, postprocessor)
        info = eval_policy(env, policy, *processors, n_episodes=episodes, start_seed=FIRST_SEED)
    return info["aggregated"]["pc_success"]
