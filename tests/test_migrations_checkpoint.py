"""Checkpoint format 1, beyond test_released_formats.py: it is saved again, tuned further, and refused if edited."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import torch
from helpers import LAST, QUICK, command, saved_spec, settings, weights
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import modify_tasks
from released import acting
from released.weights import unpack
from test_saved_policy import assert_saved_as_trained

from lerobot_vista.migrations.checkpoint import RETIRED_OPTIONS

FIXTURES = Path(__file__).parent / "released/7c42cf9"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    unpack(FIXTURES, folder)
    return folder


def test_the_spec_holds_the_released_constants_and_no_made_up_quantiles(folder):
    spec = saved_spec(folder / "policy")
    assert (spec.route.vggt_keeps_aspect, spec.vla.prompt_tokens_before_images) == (False, 0)
    assert spec.actions.relative_values == (True,) * 6 + (False,)
    assert len(spec.actions.action_range.low) == len(spec.actions.state_range.low) == 1
    assert (spec.provenance.dataset_episodes, spec.provenance.dataset_frames) == (2, 8)


def test_saved_again_it_has_todays_format_and_acts_the_same(folder, tmp_path):
    with chdir(folder):
        loaded, frame = acting.load("policy"), acting.observations()[0]
    for part in loaded:
        part.save_pretrained(tmp_path)
    assert settings(tmp_path)["format_version"] == 2
    assert not RETIRED_OPTIONS & settings(tmp_path).keys()
    assert saved_spec(tmp_path) == saved_spec(folder / "policy")
    assert torch.equal(acting.plan(acting.load(str(tmp_path)), frame), acting.plan(loaded, frame))


@pytest.mark.parametrize(("name", "value"), [("fps", 30), ("near", 0.1), ("relative_actions", False)])
def test_an_edited_config_is_refused(folder, tmp_path, name, value):
    copy = shutil.copytree(folder / "policy", tmp_path / "copy")
    (copy / "config.json").write_text(json.dumps(settings(copy) | {name: value}))
    with pytest.raises(ValueError, match=f"{name}.*Restore its config"):
        acting.load(str(copy))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["policy", "adapter"])
def test_it_is_tuned_further_on_new_instructions_and_saved_whole(folder, tmp_path, name):
    tasks = ["Stack the white bowl.", "Stack the orange one."]
    root = shutil.copytree(folder / "dataset", tmp_path / "dataset")
    modify_tasks(LeRobotDataset(acting.REPO_ID, root), episode_tasks=dict(enumerate(tasks)))
    data = [f"--dataset.repo_id={acting.REPO_ID}", f"--dataset.root={root}"]

    def run_training():
        command(
            "lerobot-train", f"--policy.path={name}", *data, "--steps=2", f"--output_dir={tmp_path / 'run'}", *QUICK
        )

    with chdir(folder):
        assert_saved_as_trained(run_training, tmp_path / "run", acting.observations()[0], tasks)


@pytest.mark.slow
def test_it_gains_keyposes_when_fine_tuning_asks_for_them(folder, tmp_path):
    data = [f"--dataset.repo_id={acting.REPO_ID}", f"--dataset.root={folder / 'dataset'}"]
    flags = ["--policy.keyposes=true", "--steps=2", f"--output_dir={tmp_path / 'run'}", *QUICK]
    command("lerobot-train", f"--policy.path={folder / 'policy'}", *data, *flags)
    assert any(name.startswith("vla.finder.pointer.") for name in weights(tmp_path / "run" / LAST))
