"""A tabletop field's median depth errors, in centimetres, on episodes that it never saw.

python examples/depth_error.py outputs/demo/field/checkpoints/last/pretrained_model outputs/demo/dataset
"""

import argparse

from lerobot.datasets import LeRobotDataset

from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.tools.tabletop import depth_errors, unseen_views

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoint")
parser.add_argument("dataset", help="the folder of its training data, for the guess that needs no images")
parser.add_argument("--episodes", type=int, default=10)
parser.add_argument("--world", default="lab")
options = parser.parse_args()

# The processor passes depth on only for a field that is to learn from it.
policy, preprocess, _ = open_checkpoint(options.checkpoint)
next(step for step in preprocess.steps if hasattr(step, "use_depth")).use_depth = True
frames = list(unseen_views(preprocess, options.episodes, options.world))
for name, error in depth_errors(policy, frames, LeRobotDataset("local/tabletop", options.dataset)).items():
    print(name, error)
