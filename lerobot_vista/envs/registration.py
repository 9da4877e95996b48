"""How LeRobot finds and describes our Gymnasium envs."""

from typing import Any

import gymnasium as gym
from lerobot.envs import EnvConfig

from ..rig.piper import FEATURE_NAMES


def register_env(name: str, entry_point: str) -> str:
    """Register an env without importing it, and return its id."""
    gym_id = f"lerobot_vista/{name}-v0"
    # Any wrapper would hide `task_description`, and LeRobot would silently use the task's name as the instruction.
    gym.register(gym_id, entry_point, order_enforce=False, disable_env_checker=True)
    return gym_id


def piper_settings(config: EnvConfig, gym_id: str, gym_kwargs: dict[str, Any]) -> dict[str, Any]:
    """LeRobot's description of a Gymnasium env that commands a Piper's joints."""
    return {
        "type": "gym",
        "task": config.task,
        "fps": config.fps,
        "control_mode": "position",
        "semantics": "vista-piper-position-v1",
        "state_names": FEATURE_NAMES,
        "action_names": FEATURE_NAMES,
        "robot_type": "vista_piper",
        "kwargs": {"gym_id": gym_id, "gym_kwargs": gym_kwargs},
    }
