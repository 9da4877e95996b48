"""Plan from a dataset's first frame: python examples/plan_once.py CHECKPOINT_OR_REPO DATASET_REPO [DATASET_FOLDER]"""

import sys

from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_pre_post_processors

from lerobot_vista import VistaVLAPolicy

policy = VistaVLAPolicy.from_pretrained(sys.argv[1])
preprocess, postprocess = make_pre_post_processors(policy.config, sys.argv[1])
frame = LeRobotDataset(*sys.argv[2:])[0]
observation = {key: value for key, value in frame.items() if key.startswith(("observation", "task"))}
print(postprocess(policy.predict_action_chunk(preprocess(observation)))[0])
