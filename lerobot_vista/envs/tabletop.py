"""A tabletop task as a Gymnasium env. It shows a policy only what a real rig would."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..arms.piper import LOWER_LIMITS, UPPER_LIMITS
from ..data import keys
from ..sim.tabletop import Tabletop
from .registration import as_gym, space_of


class TabletopEnv(gym.Env):
    def __init__(self, task: str, render_every: int, depth: bool, **table_options: Any) -> None:
        self.task = task
        self.table = Tabletop(task, **table_options)
        self._max_episode_steps = self.table.max_ticks
        self._render_every = render_every
        self._depth = depth
        self.action_space = spaces.Box(np.array(LOWER_LIMITS, np.float32), np.array(UPPER_LIMITS, np.float32))
        self.observation_space = space_of(self.reset(seed=0)[0])

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict[str, Any], dict]:
        super().reset(seed=seed)
        self.table.reset(self.np_random)
        self.task_description = self.table.instruction
        self._layout_id = self.table.layout_id()
        self._steps = 0
        return self._observe(), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict]:
        self.table.step(action)
        self._steps += 1
        success = self.table.succeeded
        metrics = self.table.progress.update() | {keys.LAYOUT_ID: self._layout_id}
        return self._observe(), float(success), success, False, {"is_success": success, "metrics": metrics}

    def close(self) -> None:
        self.table.close()

    def _observe(self) -> dict[str, Any]:
        if self._steps % self._render_every == 0:
            self._seen = self.table.observe(self._depth)
        return as_gym(self._seen | {keys.STATE: self.table.world.state})
