"""Train and run a `place_sponge` policy with one of the rig files that `accuracy.py` wrote, true or calibrated.

The cameras are those of that rig's seed, with their distortion, noise and lag, at a fifth of their resolution. The
recording, which has neither depth nor calibration, is shared between the runs in FOLDER.

    python examples/calibration/policy_success.py FOLDER RIG_FILE SEED
"""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from lerobot.policies.utils import prepare_observation_for_inference

from lerobot_vista import Rig
from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.data import keys
from lerobot_vista.geometry.cameras import resize_intrinsics
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.sim.webcams import Webcams, random_tabletop_rig, record_plain

SIZE = (96, 128)
DEMONSTRATIONS = 50
EVALUATION_SEEDS = range(1000, 1100)
LAST = "checkpoints/last/pretrained_model"


def shrunk(rig: Rig) -> Rig:
    cameras = {
        name: replace(camera, size=SIZE, intrinsics=resize_intrinsics(camera.intrinsics, camera.size, SIZE))
        for name, camera in rig.cameras.items()
    }
    return Rig(cameras, rig.arms)


def train(recording: Path, rig_file: Path, output: Path) -> Path:
    """The field, and then the policy."""
    common = ["--dataset.repo_id=local/plain", f"--dataset.root={recording}", f"--policy.rig={rig_file}"]
    common += ["--policy.preset=nano", "--num_workers=0", "--trackio.enable=false"]
    stages = {
        "field": ["--policy.type=vista_field", "--steps=1000", "--batch_size=4"],
        "policy": [
            "--policy.type=vistavla",
            "--steps=1500",
            "--batch_size=16",
            f"--policy.field={output}/field/{LAST}",
        ],
    }
    for stage, flags in stages.items():
        if not (output / stage / LAST).exists():
            subprocess.run(["lerobot-train", *common, *flags, f"--output_dir={output / stage}"], check=True)
    return output / "policy" / LAST


def succeeds(checkpoint: tuple, table: Tabletop, webcams: Webcams, seed: int) -> bool:
    policy, preprocess, postprocess = checkpoint
    table.reset(np.random.default_rng(seed))
    policy.reset()
    preprocess.reset()
    for tick in range(table.task.max_steps):
        if tick % policy.config.n_action_steps == 0:  # it looks at no other tick
            seen = webcams.observe()
        arrays = seen | {keys.STATE: table.world.state}
        batch = prepare_observation_for_inference(arrays, torch.device("cpu"), table.instruction)
        table.world.step(postprocess(policy.select_action(preprocess(batch)))[0].numpy())
        if table.succeeded:
            return True
    return False


def main(folder: str, rig_file: str, seed: str) -> None:
    cameras = random_tabletop_rig(int(seed), SIZE)
    recording, output = Path(folder) / "recording", Path(folder) / Path(rig_file).stem
    if not recording.exists():
        with closing(Tabletop("place_sponge")) as table:
            record_plain(table, cameras, DEMONSTRATIONS, recording, int(seed), video=False)
    output.mkdir(exist_ok=True)
    shrunk(Rig.load(rig_file)).save(output / "rig.json")
    checkpoint = open_checkpoint(train(recording, output / "rig.json", output), [f"--rig={output / 'rig.json'}"])

    with closing(Tabletop("place_sponge")) as table:
        view = Webcams(table.world, cameras.cameras, np.random.default_rng(0))
        failures = [episode for episode in EVALUATION_SEEDS if not succeeds(checkpoint, table, view, episode)]
    print(f"{len(EVALUATION_SEEDS) - len(failures)} of {len(EVALUATION_SEEDS)} succeeded. These failed: {failures}")


if __name__ == "__main__":
    main(*sys.argv[1:])
