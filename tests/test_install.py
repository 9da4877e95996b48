"""The plugin as users install it, outside the checkout."""

import json
import os
import shutil
import sys

import pytest
from helpers import BIN, LAST, QUICK, ROOT, TINY_VLA, data_flags, process


def wheel(folder):
    process(BIN / "uv", "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "outputs", "__pycache__"))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--message=test"]):
        process(*git, *words)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_collects_trains_and_evaluates(source, tmp_path):
    scripts = tmp_path / "venv/bin"
    process(BIN / "uv", "venv", "--python", sys.executable, scripts.parent)
    requirement = f"lerobot_policy_vista[sim] @ {source(tmp_path / 'source')}"
    process(BIN / "uv", "pip", "install", "--python", scripts / "python", requirement, cwd=tmp_path)

    def run(name, *flags):
        process(scripts / name, *flags, cwd=tmp_path, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})

    run("lerobot-vista", "collect", "--episodes=1", "--image_size=32", "--repo_id=test/sponge", "--root=data")
    run("lerobot-train", *data_flags("data"), *QUICK, *TINY_VLA, "--steps=4", "--output_dir=run")
    run(
        "lerobot-eval",
        f"--policy.path=run/{LAST}",
        "--env.type=vista_tabletop",
        "--eval.n_episodes=1",
        "--output_dir=eval",
    )
    assert json.loads((tmp_path / "eval/eval_info.json").read_text())["overall"]["n_episodes"] == 1
    shutil.rmtree(scripts.parent)
