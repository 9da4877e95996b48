import pytest
import torch
from helpers import TINY_VLA, command, train
from hypothesis import settings

from lerobot_vista.piper.simulated_table import simulated_table

settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    command("lerobot-vista", "collect", "--repo_id=test/sponge", f"--root={root}", "--episodes=2", "--image_size=48")
    return root


@pytest.fixture(scope="session")
def run(dataset, tmp_path_factory):
    """Twelve steps, three in each phase, with a checkpoint after every second one."""
    output = tmp_path_factory.mktemp("run") / "run"
    train(dataset, output, *TINY_VLA, "--steps=12", "--save_freq=2", "--policy.crop_scale=0.9")
    return output


@pytest.fixture(scope="session")
def checkpoint(run):
    return run / "checkpoints/last/pretrained_model"


@pytest.fixture
def table():
    """A fresh simulated table, with its arm on can0."""
    table = simulated_table()
    table.plug_arm("can0")
    yield table
    table.close()
