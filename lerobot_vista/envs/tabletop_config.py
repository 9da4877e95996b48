"""`--env.type=vista_tabletop`. Importing this loads no simulator."""

from dataclasses import dataclass
from typing import Any

from lerobot.envs import EnvConfig

from .piper_config import piper_settings
from .registration import check_render_every, shows_depth


@EnvConfig.register_subclass("vista_tabletop")
@dataclass
class TabletopEnvConfig(EnvConfig):
    # One task, or several with commas between them.
    task: str = "place_sponge"
    # plain or lab, and which lab: those that the policy's dataset was collected in.
    world: str = "plain"
    room: int = 0
    # none, height, position, camera, light, table, clutter, sensor, wording or pairing; or several, with commas.
    variation: str = "none"
    # 5 to 30: the rate that the policy was trained at.
    fps: int = 10
    # The height of each image, in pixels. Use the size the policy's dataset was collected at.
    image_size: int = 96
    # A rig file whose cameras replace the usual three, with their own names and sizes.
    rig: str | None = None
    # Ticks between new images. At the policy's n_action_steps it runs faster and acts the same, but videos are jerky.
    render_every: int = 1

    def sim_settings(self) -> dict[str, Any]:
        check_render_every(self.render_every)
        names = ("world", "room", "variation", "fps", "image_size", "rig", "render_every")
        options = {name: getattr(self, name) for name in names}
        return piper_settings(self, ".tabletop:TabletopEnv", options | {"depth": shows_depth()})
