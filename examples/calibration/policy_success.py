"""From a recording like a user's to a success rate: 640 x 480 video at 30 Hz, with no depth and no calibration.

It records `place_sponge` in the lab, calibrates the cameras from that recording, trains `nano`, and runs it on colour
and joints alone. Run it again to go on from the last finished step.

    python examples/calibration/policy_success.py FOLDER
"""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from lerobot.policies.utils import prepare_observation_for_inference

from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.data.staging import staged
from lerobot_vista.sim.humanlike import demonstrate_like_a_person
from lerobot_vista.sim.recording import record
from lerobot_vista.sim.tabletop import Tabletop

REPO_ID = "local/place_sponge"
DEMONSTRATIONS = 50
EVALUATION_SEEDS = range(2000, 2050)
LAST = "checkpoints/last/pretrained_model"


def train(recording: Path, rig: Path, folder: Path) -> Path:
    """The field, and then the policy."""
    data = [f"--dataset.repo_id={REPO_ID}", f"--dataset.root={recording}", f"--policy.rig={rig}"]
    for stage, flags in {"field": [], "policy": [f"--policy.field={folder / 'field' / LAST}"]}.items():
        if not (folder / stage / LAST).exists():
            options = [f"--config_path=configs/nano_{stage}.yaml", *data, *flags, f"--output_dir={folder / stage}"]
            subprocess.run(["lerobot-train", *options, "--trackio.enable=false"], check=True)
    return folder / "policy" / LAST


def succeeds(checkpoint: tuple, table: Tabletop, seed: int) -> bool:
    policy, preprocess, postprocess = checkpoint
    table.reset(np.random.default_rng(seed))
    policy.reset()
    preprocess.reset()
    steps = policy.config.n_action_steps
    for _ in range(table.max_ticks // steps):
        seen = table.observe(depth=False, calibration=False)
        batch = prepare_observation_for_inference(seen, torch.device("cpu"), table.instruction)
        for action in policy.predict_action_chunk(preprocess(batch)).unbind(1)[:steps]:
            table.step(postprocess(action)[0].numpy())
            if table.succeeded:
                return True
    return False


def main(folder: Path) -> None:
    recording, rig = folder / "recording", folder / "rig.json"
    with closing(Tabletop("place_sponge", image_size=480, fps=30, world="lab")) as table:
        if not recording.exists():
            with staged(recording) as draft:
                options = {"seed": 0, "video": True, "color_only": True}
                record(table, demonstrate_like_a_person, DEMONSTRATIONS, REPO_ID, draft.folder, **options)
        if not rig.exists():
            options = [f"--repo_id={REPO_ID}", f"--root={recording}", f"--rig={rig}"]
            subprocess.run(["lerobot-vista", "calibrate", *options], check=True)
        checkpoint = open_checkpoint(train(recording, rig, folder), [f"--rig={rig}"])
        failures = [seed for seed in EVALUATION_SEEDS if not succeeds(checkpoint, table, seed)]
    print(f"{len(EVALUATION_SEEDS) - len(failures)} of {len(EVALUATION_SEEDS)} succeeded. These failed: {failures}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
