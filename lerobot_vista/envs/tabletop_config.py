"""`--env.type=vista_tabletop`. Importing this loads no simulator."""

from dataclasses import dataclass
from typing import Any

from lerobot.envs import EnvConfig

from .registration import piper_settings, register_env

GYM_ID = register_env("Tabletop", "lerobot_vista.envs.tabletop:TabletopEnv")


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
