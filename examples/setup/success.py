"""A `plain` policy's success before a bump of both fixed cameras by 5 cm and 10 degrees, after it, and after a repair.

    python examples/setup/success.py CHECKPOINT EPISODES

Each ten episodes have a bump of their own. After it the check is bypassed, by giving each frame the old calibration.
"""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from lerobot.policies.utils import prepare_observation_for_inference
from room import bumped

from lerobot_vista import Rig
from lerobot_vista.arms.piper import FEATURE_NAMES
from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.data import keys
from lerobot_vista.data.calibration import calibration_columns
from lerobot_vista.rig.setup.edges import small_gray
from lerobot_vista.rig.setup.looks import Look
from lerobot_vista.rig.setup.repair import move_between, repair_from_views
from lerobot_vista.sim.tabletop import Tabletop

FIRST_SEED = 3000
EPISODES_PER_BUMP = 10
FIXED = ("left", "right")


def looks_of(table: Tabletop) -> dict[str, Look]:
    state = dict(zip(FEATURE_NAMES, table.world.state.tolist(), strict=True))
    return {name: Look(small_gray(table.world.render(name)), state) for name in table.world.rig.cameras}


def succeeds(checkpoint: tuple, table: Tabletop, rig: Rig, seed: int) -> bool:
    policy, preprocess, postprocess = checkpoint
    world = table.world
    table.reset(np.random.default_rng(seed))
    policy.reset()
    for tick in range(table.max_ticks):
        if tick % policy.config.n_action_steps == 0:  # it looks at no other tick
            images = {keys.image(name): world.render(name) for name in rig.cameras}
        arrays = images | {keys.STATE: world.state} | calibration_columns(rig, world.state, FEATURE_NAMES)
        batch = prepare_observation_for_inference(arrays, torch.device("cpu"), table.instruction)
        world.step(postprocess(policy.select_action(preprocess(batch)))[0].numpy())
        if table.succeeded:
            return True
    return False


def main(folder: Path, episodes: int) -> None:
    checkpoint = open_checkpoint(folder)
    wins = {"before": 0, "bumped": 0, "repaired": 0}
    with closing(Tabletop("place_sponge")) as table:
        rig = table.world.rig
        rng = np.random.default_rng(FIRST_SEED)
        table.reset(rng)
        references = {name: [look] for name, look in looks_of(table).items()}
        seeds = range(FIRST_SEED, FIRST_SEED + episodes)
        wins["before"] = sum(succeeds(checkpoint, table, rig, seed) for seed in seeds)
        for first in seeds[::EPISODES_PER_BUMP]:
            for name in FIXED:
                pose = bumped(rig.cameras[name].mount_from_camera, rng, 0.05, 10)
                table.world.move_camera(name, replace(rig.cameras[name], mount_from_camera=pose))
            table.reset(rng)
            repair = repair_from_views(rig, references, looks_of(table))
            poses = [
                [each.cameras[name].mount_from_camera.numpy() for each in (table.world.rig, repair.rig)]
                for name in FIXED
            ]
            metres, degrees = np.max([move_between(*pair) for pair in poses], axis=0)
            print(f"Repaired within {1000 * metres:.1f} mm and {degrees:.2f} degrees; doubtful: {set(repair.doubtful)}")
            for seed in range(first, min(first + EPISODES_PER_BUMP, seeds.stop)):
                wins["bumped"] += succeeds(checkpoint, table, rig, seed)
                wins["repaired"] += succeeds(checkpoint, table, repair.rig, seed)
    print(f"Successes of {episodes}: {wins}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
