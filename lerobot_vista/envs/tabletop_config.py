"""`--env.type=vista_tabletop`. Importing this loads no simulator."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from lerobot.envs import EnvConfig

from ..rig.piper import FEATURE_NAMES

GYM_ID = "lerobot_vista/Tabletop-v0"

# Any wrapper would hide `task_description`, and LeRobot would silently use the task's name as the instruction.
gym.register(GYM_ID, "lerobot_vista.envs.tabletop:TabletopEnv", order_enforce=False, disable_env_checker=True)


@EnvConfig.register_subclass("vista_tabletop")
@dataclass
class TabletopEnvConfig(EnvConfig):
    task: str = "place_sponge"
    fps: int = 10
    # The side of each square image, in pixels. Use the size the policy's dataset was collected at.
    image_size: int = 96

    def __post_init__(self) -> None:
        if self.fps != TabletopEnvConfig.fps:
            raise ValueError(f"Tabletop tasks run at {TabletopEnvConfig.fps} Hz. Remove --env.fps={self.fps}.")

    def sim_settings(self) -> dict[str, Any]:
        return piper_settings(self, GYM_ID, {"task": self.task, "image_size": self.image_size})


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
