"""A tabletop task as a Gymnasium env. It shows a policy only what a real rig would."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..data import keys
from ..rig.piper import LOWER_LIMITS, UPPER_LIMITS
from ..sim.cameras import tabletop_rig
from ..sim.demonstrations import observe
from ..sim.tasks import make_task
from ..sim.world import FPS, World


class TabletopEnv(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": FPS}  # noqa: RUF012

    def __init__(self, task: str, image_size: int, render_mode: str = "rgb_array") -> None:
        self._task = make_task(task)
        self.world = World(tabletop_rig(image_size), self._task.objects)
        self.task, self.task_description = task, self._task.instruction
        self._max_episode_steps = self._task.max_steps
        self.render_mode = render_mode
        self.action_space = spaces.Box(np.array(LOWER_LIMITS, np.float32), np.array(UPPER_LIMITS, np.float32))
        self.observation_space = _space_of(self._observe())

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict[str, Any], dict]:
        super().reset(seed=seed)
        self._task.reset(self.world, self.np_random)
        return self._observe(), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict]:
        self.world.step(action)
        success = self._task.succeeded(self.world)
        return self._observe(), float(success), success, False, {"is_success": success}

    def render(self) -> Any:
        return self.world.render(next(iter(self.world.rig.cameras)))

    def close(self) -> None:
        self.world.close()

    def _observe(self) -> dict[str, Any]:
        observation = observe(self.world, depth=False)
        pixels = {name: observation.pop(keys.image(name)) for name in self.world.rig.cameras}
        return {"pixels": pixels, "agent_pos": observation.pop(keys.STATE), **observation}


def _space_of(example: dict[str, Any] | np.ndarray) -> spaces.Space:
    if isinstance(example, dict):
        return spaces.Dict({key: _space_of(value) for key, value in example.items()})
    return (
        spaces.Box(0, 255, example.shape, np.uint8)
        if example.dtype == np.uint8
        else spaces.Box(-np.inf, np.inf, example.shape)
    )
