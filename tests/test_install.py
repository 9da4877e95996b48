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


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """Of an environment that holds nothing of this checkout."""
    folder = tmp_path_factory.mktemp("venv")
    process(BIN / "uv", "venv", "--python", sys.executable, folder)
    yield folder / "bin"
    shutil.rmtree(folder)


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_collects_trains_and_evaluates(source, scripts, tmp_path):
    requirement = f"lerobot_policy_vista[sim] @ {source(tmp_path / 'source')}"
    install = [BIN / "uv", "pip", "install", "--reinstall-package=lerobot_policy_vista"]
    process(*install, "--python", scripts / "python", requirement, cwd=tmp_path)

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
