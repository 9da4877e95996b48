"""A MuJoCo Piper at a table, its tasks and their scripted experts."""

import os
import sys
from importlib.util import find_spec

if find_spec("mujoco") is None or find_spec("mink") is None:
    raise ModuleNotFoundError("The simulator is not installed. Install lerobot_policy_vista with its [sim] extra.")
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")  # needs no display; MuJoCo reads this when first imported
