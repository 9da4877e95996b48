"""`lerobot-vista demo`"""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch
from lerobot.datasets import LeRobotDataset
from lerobot.utils.io_utils import write_video

from ..checkpoint.opening import open_checkpoint
from ..envs.tabletop_config import TabletopEnvConfig
from ..sim.tabletop import Tabletop
from ..sim.world import FPS
from ..spec.horizon import default_action_steps, default_chunk_size
from ..tools.study.jobs import launcher
from ..tools.study.plan import LAST
from ..tools.tabletop import FIRST_SEED, depth_errors, unseen_views
from ..tools.view.field_picture import draw_field
from ..tools.view.film import film

_REPO_ID = "local/place_sponge"
_FILMED_EPISODES = 2
_MEASURED_EPISODES = 5  # for the depth errors


@dataclass
class Config:
    """Collect scripted demonstrations, train the nano preset through all four phases, and evaluate it."""

    # A new folder for the dataset, checkpoints, videos and report.
    output_dir: Path = Path("outputs/demo")
    # lab, or plain: the tidy world, whose cameras are also those of the simulated CAN arm.
    world: str = "lab"
    episodes: int = 50
    field_steps: int = 600
    policy_steps: int = 800
    eval_episodes: int = 30
    seed: int = 1000


def run(config: Config) -> None:
    start = time.monotonic()
    folder = config.output_dir
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} already holds files. Remove it, or choose another --output_dir.")
    dataset = folder / "dataset"
    checkpoint = folder / "policy" / LAST
    training = {
        "policy.preset": "nano",
        "dataset.repo_id": _REPO_ID,
        "dataset.root": dataset,
        "seed": config.seed,
        "log_freq": 100,
        "trackio.enable": "false",
    }
    recording = {"world": config.world, "operator": "humanlike", "episodes": config.episodes}
    _call("lerobot-vista collect", {"repo_id": _REPO_ID, "root": dataset} | recording)
    # Two runs, because the field learns fastest from small batches and the policy from larger ones.
    field = {"policy.type": "vista_field", "steps": config.field_steps, "batch_size": 4, "output_dir": folder / "field"}
    _call("lerobot-train", field | {"num_workers": 0} | training)
    policy = {"policy.type": "vistavla", "policy.field": folder / "field" / LAST, "steps": config.policy_steps}
    policy |= {"batch_size": 16, "num_workers": 1, "output_dir": folder / "policy"}
    # Reading a batch takes as long as learning from it, so the loader gets a core to itself.
    _call("lerobot-train", policy | training, OMP_NUM_THREADS=str(max(torch.get_num_threads() - 1, 1)))
    evaluation = {"policy.path": checkpoint, "env.type": "vista_tabletop", "eval.n_episodes": config.eval_episodes}
    evaluation |= {"env.world": config.world, "env.render_every": default_action_steps(FPS, default_chunk_size(FPS))}
    # A batch of episodes would run for as long as its slowest.
    evaluation |= {"eval.batch_size": 1, "eval.use_async_envs": "false", "output_dir": folder / "eval"}
    _call("lerobot-eval", evaluation)
    _film(checkpoint, config.world, min(config.eval_episodes, _FILMED_EPISODES), folder / "demo.mp4")

    report = {
        "success_percent": json.loads((folder / "eval/eval_info.json").read_text())["overall"]["pc_success"],
        "median_depth_error_cm": _inspect_field(folder, config.world, min(config.eval_episodes, _MEASURED_EPISODES)),
        "minutes": round((time.monotonic() - start) / 60, 1),
    }
    (folder / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    print(json.dumps(report, indent=2))
    print(f"Policy:  {checkpoint}\nVideo:   {folder / 'demo.mp4'}\nPicture: {folder / 'field.png'}")


def _call(command: str, options: dict[str, object], **environment: str) -> None:
    """Run a command as a user would type it."""
    program, *words = command.split()
    words += [f"--{name}={value}" for name, value in options.items()]
    print("\n$", *map("=".join, environment.items()), shlex.join([program, *words]), flush=True)
    if status := subprocess.run([*launcher(program), *words], env=os.environ | environment, check=False).returncode:
        sys.exit(f"The demo stopped, because {command} failed with status {status}.")


def _film(checkpoint: Path, world: str, episodes: int, path: Path) -> None:
    """The evaluation's first episodes, however they end."""
    policy, preprocessor, _ = open_checkpoint(checkpoint)
    with closing(Tabletop(TabletopEnvConfig.task, world=world)) as table:
        seeds = range(FIRST_SEED, FIRST_SEED + episodes)
        write_video(path, [picture for seed in seeds for picture in film(policy, preprocessor, table, seed)], FPS)


def _inspect_field(folder: Path, world: str, episodes: int) -> dict[str, float]:
    field, preprocessor, _ = open_checkpoint(folder / "field" / LAST)
    frames = list(unseen_views(preprocessor, episodes, world))
    draw_field(field, frames[1], folder / "field.png")
    return depth_errors(field, frames, LeRobotDataset(_REPO_ID, folder / "dataset"))
