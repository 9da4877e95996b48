"""Drive the simulated arm with a checkpoint, in a loop of your own.

python examples/run_policy.py outputs/demo/policy/checkpoints/last/pretrained_model
"""

import sys

from lerobot.envs import make_task_env
from lerobot.envs.utils import prepare_canonical_observation
from lerobot.policies import make_pre_post_processors

from lerobot_vista import TabletopEnvConfig, VistaVLAPolicy

checkpoint = sys.argv[1]
policy = VistaVLAPolicy.from_pretrained(checkpoint)
preprocess, postprocess = make_pre_post_processors(policy.config, checkpoint)

env = make_task_env(TabletopEnvConfig(world="lab"))
observation, _ = env.reset(seed=0)
solved = out_of_time = False
while not (solved or out_of_time):
    batch = prepare_canonical_observation(observation) | {"task": "Put the sponge on the plate."}
    action = postprocess(policy.select_action(preprocess(batch)))
    observation, _, solved, out_of_time, _ = env.step(action.numpy())
env.close()
print("success" if solved else "failure")
