"""`--env.type=vista_libero`. Importing this loads no simulator."""

from dataclasses import dataclass, field
from typing import Any

from lerobot.envs import EnvConfig

from ..libero.protocol import (
    ACTION_NAMES,
    EPISODE_STEPS,
    FPS,
    IMAGE_SIZE,
    STATE_NAMES,
    SWAP,
    TASKS_PER_SUITE,
    check_size,
)
from .registration import INTEGRATION, check_render_every, shows_depth, ticks_between_looks


@EnvConfig.register_subclass("vista_libero")
@dataclass
class VistaLiberoConfig(EnvConfig):
    # Suites, with commas between them: libero_spatial, libero_object, libero_goal, libero_10, or any with _swap.
    task: str = ",".join(EPISODE_STEPS)
    task_ids: list[int] = field(default_factory=lambda: list(range(TASKS_PER_SUITE)))
    fps: int = FPS
    # The side of each square image, in pixels. Use the size that the policy's dataset was converted at.
    image_size: int = IMAGE_SIZE
    # Ticks between new images. The default is the policy's n_action_steps; 1 gives smooth videos.
    render_every: int | None = None
    # A folder with LIBERO-PRO's bddl_files and init_files. The default is to download them from its authors.
    swap_dir: str | None = None

    def __post_init__(self) -> None:
        if self.fps != FPS:
            raise ValueError(f"LIBERO runs at {FPS} Hz. Remove --env.fps={self.fps}.")
        for suite in self.task.split(","):
            if suite.strip().removesuffix(SWAP) not in EPISODE_STEPS:
                raise ValueError(f"Unknown suite {suite!r}. Choose from {list(EPISODE_STEPS)}, or add {SWAP} to one.")
        if not self.task_ids or not set(self.task_ids) <= set(range(TASKS_PER_SUITE)):
            raise ValueError(f"--env.task_ids is {self.task_ids}. Choose from 0 to {TASKS_PER_SUITE - 1}.")
        check_size(self.image_size)

    def sim_settings(self) -> dict[str, Any]:
        render_every = ticks_between_looks() if self.render_every is None else self.render_every
        check_render_every(render_every)
        options = {"image_size": self.image_size, "render_every": render_every, "swap_dir": self.swap_dir}
        return {
            "type": INTEGRATION,
            "task": self.task,
            "fps": self.fps,
            "control_mode": "delta",
            "semantics": "vista-libero-delta-v1",
            "state_names": STATE_NAMES,
            "action_names": ACTION_NAMES,
            "robot_type": "panda",
            "kwargs": {
                "entry_point": ".libero:VistaLiberoEnv",
                "options": options | {"depth": shows_depth()},
                "task_ids": self.task_ids,
            },
        }
