"""Check that a policy really uses its Gaussian tokens, by giving each episode those of another.

python examples/swap_tokens.py outputs/demo/policy/checkpoints/last/pretrained_model
"""

import argparse
from pathlib import Path

from lerobot_vista.tools.tabletop import success_with_swapped_tokens

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoint", type=Path)
parser.add_argument("--episodes", type=int, default=50)
parser.add_argument("--world", default="lab")
options = parser.parse_args()
percent = success_with_swapped_tokens(options.checkpoint, options.episodes, options.world)
print(f"success with swapped tokens: {percent:.0f}%")
