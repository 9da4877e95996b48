"""The demo, cut short, and the examples on its checkpoint. All use real pretrained weights."""

import json
import os
import re
import sys

import pytest
from helpers import LAST, ROOT, command, example, process


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    sizes = ["--episodes=1", "--field_steps=6", "--policy_steps=2", "--eval_episodes=1"]
    command("lerobot-vista", "demo", f"--output_dir={folder}", *sizes)
    return folder


def test_the_demo_leaves_a_report_a_video_and_a_picture(demo):
    assert json.loads((demo / "report.json").read_text())["median_depth_error_cm"]["centers_moving"] > 0
    assert next((demo / "eval/videos").rglob("*.mp4")).stat().st_size > 1000
    assert (demo / "field.png").stat().st_size > 10_000
    with pytest.raises(SystemExit, match="already holds files"):
        command("lerobot-vista", "demo", f"--output_dir={demo}")


def test_a_checkpoint_runs_with_no_hub_and_an_empty_cache(demo, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    output = process(sys.executable, ROOT / "examples/run_policy.py", demo / "policy" / LAST, env=offline)
    assert re.search("^(success|failure)$", output, re.MULTILINE)


def test_a_plan_and_the_depth_error_are_printed(demo, capsys):
    example("plan_once.py", demo / "policy" / LAST, "a/b", demo / "dataset")
    assert capsys.readouterr().out.count("[") == 9  # eight actions
    example("depth_error.py", demo / "policy" / LAST, demo / "dataset", "--episodes=1")
    assert float(re.search(r"centers_moving (\S+)", capsys.readouterr().out)[1]) > 0


def test_an_untrained_policy_fails_with_swapped_tokens(demo, capsys):
    example("swap_tokens.py", demo / "policy" / LAST, "--episodes=2")
    assert "swapped tokens: 0%" in capsys.readouterr().out


def test_int8_changes_the_actions_a_little(demo, capsys):
    example("compare_precision.py", demo / "policy" / LAST, demo / "dataset", "--frames=3")
    mean = float(re.search(r"joint_2.pos +mean (\S+)", capsys.readouterr().out)[1])
    assert 0 < mean < 1


def test_the_field_fits_a_real_stereo_pair(capsys):
    example("fit_real_frames.py", "--steps=100")
    before, after = map(float, re.findall(r"(\S+) m$", capsys.readouterr().out, re.MULTILINE))
    assert after < min(before / 4, 0.15)
