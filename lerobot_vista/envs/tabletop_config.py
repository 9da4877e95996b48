"""`--env.type=vista_tabletop`. Importing this loads no simulator."""

from dataclasses import dataclass
from typing import Any

from lerobot.envs import EnvConfig

from ..policies.command import evaluated_policy
from .registration import check_render_every, piper_settings


@EnvConfig.register_subclass("vista_tabletop")
@dataclass
class TabletopEnvConfig(EnvConfig):
    # One task, or several with commas between them.
    task: str = "place_sponge"
    # none, height, position or camera.
    variation: str = "none"
    fps: int = 10
    # The side of each square image, in pixels. Use the size the policy's dataset was collected at.
    image_size: int = 96
    # Ticks between new images. At the policy's n_action_steps it runs faster and acts the same, but videos are jerky.
    render_every: int = 1

    def __post_init__(self) -> None:
        if self.fps != TabletopEnvConfig.fps:
            raise ValueError(f"Tabletop tasks run at {TabletopEnvConfig.fps} Hz. Remove --env.fps={self.fps}.")

    def sim_settings(self) -> dict[str, Any]:
        check_render_every(self.render_every)
        options = {"image_size": self.image_size, "variation": self.variation, "render_every": self.render_every}
        depth = getattr(evaluated_policy(), "scene", None) == "depth"  # no other policy is shown any
        return piper_settings(self, ".tabletop:TabletopEnv", options | {"depth": depth})
