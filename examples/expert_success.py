"""Count how often each task's scripted expert succeeds, under each variation that moves something.

python examples/expert_success.py --episodes=50
"""

import argparse

import numpy as np

from lerobot_vista.sim.demonstrations import demonstrate
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.sim.tasks import TASKS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--episodes", type=int, default=50)
episodes = parser.parse_args().episodes

for task in TASKS:
    for variation in ("none", "height", "position", "camera"):
        table, successes = Tabletop(task, 96, variation), 0
        for seed in range(2000, 2000 + episodes):
            list(demonstrate(table, np.random.default_rng(seed)))
            successes += table.succeeded
        print(f"{task}, {variation}: {successes} of {episodes}")
