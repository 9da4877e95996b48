"""The demo, cut short, and the examples on its checkpoint. All use real pretrained weights."""

import json
import os
import re
import sys
from pathlib import Path
from subprocess import CompletedProcess
from types import SimpleNamespace
from unittest.mock import patch

import av
import pytest
import torch
from helpers import LAST, ROOT, command, example, process

from lerobot_vista.runtime import inference_copy
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.tokens import QueryDecoder
from lerobot_vista.vla.scene import scene_tokens

pytestmark = pytest.mark.slow


def in_this_process(words, **_):
    """Runs a command of the demo without importing LeRobot again."""
    program, *flags = words
    command(Path(program).name, *flags)
    return CompletedProcess(words, returncode=0)


@pytest.fixture(scope="module", autouse=True)
def short_episodes():
    """An untrained policy would use up the whole time limit."""
    with patch.object(Tabletop, "max_ticks", 8):
        yield


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    sizes = ["--episodes=1", "--field_steps=6", "--policy_steps=2", "--eval_episodes=1"]
    with patch("lerobot_vista.cli.demo.subprocess", SimpleNamespace(run=in_this_process)):
        command("lerobot-vista", "demo", f"--output_dir={folder}", *sizes)
    return folder


def test_the_demo_leaves_a_report_a_video_and_a_picture(demo):
    assert json.loads((demo / "report.json").read_text())["median_depth_error_cm"]["centers_moving"] > 0
    with av.open(demo / "demo.mp4") as video:
        assert next(video.decode()).to_ndarray(format="rgb24").shape == (480, 640, 3)
    assert (demo / "field.png").stat().st_size > 10_000
    with pytest.raises(SystemExit, match="already holds files"):
        command("lerobot-vista", "demo", f"--output_dir={demo}")


@pytest.mark.long
def test_a_checkpoint_runs_with_no_hub_and_an_empty_cache(demo, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    output = process(sys.executable, ROOT / "examples/run_policy.py", demo / "policy" / LAST, env=offline)
    assert re.search("^(success|failure)$", output, re.MULTILINE)


def test_a_plan_and_the_depth_error_are_printed(demo, capsys):
    example("plan_once.py", demo / "policy" / LAST, "a/b", demo / "dataset")
    assert capsys.readouterr().out.count("[") == 9  # eight actions
    example("depth_error.py", demo / "policy" / LAST, demo / "dataset", "--episodes=1")
    assert float(re.search(r"centers_moving (\S+)", capsys.readouterr().out)[1]) > 0


def test_with_swapped_tokens_each_episode_reads_the_others_scene(demo, capsys, monkeypatch):
    made, read, forward = [], [], QueryDecoder.forward

    def make(*arguments):
        made.append(scene_tokens(*arguments))
        return made[-1]

    def decode(decoder, tokens, *others):
        read.append(tokens)
        return forward(decoder, tokens, *others)

    monkeypatch.setattr(inference_copy, "scene_tokens", make)
    monkeypatch.setattr(QueryDecoder, "forward", decode)
    example("swap_tokens.py", demo / "policy" / LAST, "--episodes=2")
    assert re.search(r"swapped tokens: \d+%", capsys.readouterr().out)
    assert not torch.equal(*made[0].centers)
    assert all(torch.equal(own.centers.flip(0), given.centers) for own, given in zip(made, read, strict=True))


def test_int8_changes_the_actions_a_little(demo, capsys):
    example("compare_precision.py", demo / "policy" / LAST, demo / "dataset", "--frames=3")
    mean = float(re.search(r"joint_2.pos +mean (\S+)", capsys.readouterr().out)[1])
    assert 0 < mean < 1


@pytest.mark.long
def test_the_field_fits_a_real_stereo_pair(capsys):
    example("fit_real_frames.py", "--steps=100")
    before, after = map(float, re.findall(r"(\S+) m$", capsys.readouterr().out, re.MULTILINE))
    assert after < min(before / 4, 0.15)
