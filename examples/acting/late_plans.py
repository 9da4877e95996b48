"""Success when each plan arrives late, in simulated time: python late_plans.py CHECKPOINT --delays 0 0.3"""

import argparse
import math
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from lerobot.policies.utils import prepare_observation_for_inference
from torch import Tensor

from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.piper.limits import limit_target
from lerobot_vista.runtime.plan_queue import Planner, PlanQueue
from lerobot_vista.sim.tabletop import Tabletop

SPEED_LIMIT = 90  # degrees a second, as the driver's default


class LateThread:
    """Stands for the planning thread. It plans at once, and hands the result over `seconds` of ticks later."""

    def __init__(self, seconds: float, fps: float) -> None:
        self.seconds = seconds
        self._ticks = math.ceil(round(seconds * fps, 6))
        self._tick = 0
        self._due: dict[int, tuple[Future, Any]] = {}

    def submit(self, _: Any, plan: Planner) -> Future:
        future: Future = Future()
        delay = self._ticks if self._tick else 0  # the arm stands still until the first plan
        self._due[self._tick + delay] = future, (plan(), self.seconds)
        self.begin_tick(self._tick)
        return future

    def begin_tick(self, tick: int) -> None:
        self._tick = tick
        if tick in self._due:
            future, result = self._due.pop(tick)
            future.set_result(result)


def succeeds(policy: Any, preprocess: Any, table: Tabletop, seconds: float) -> bool:
    spec, world = policy.spec, table.world
    queue, pacing = PlanQueue(), replace(spec.pacing, in_background=True)
    thread = LateThread(seconds, world.fps)

    def plan() -> Tensor:
        arrays = {key: np.ascontiguousarray(value) for key, value in table.observe(depth=False).items()}
        frame = prepare_observation_for_inference(arrays, torch.device("cpu"), table.instruction)
        return policy.predict_action_chunk(preprocess(frame))

    with patch("lerobot_vista.runtime.plan_queue._PLANNING_THREAD", thread):
        for tick in range(table.max_ticks):
            thread.begin_tick(tick)
            action = spec.fence.enforce(queue.pop(plan, pacing)[:, None], torch.tensor(world.state)[None])[0, 0]
            world.step(limit_target(action.numpy(), world.target, world.state, 1 / world.fps, SPEED_LIMIT))
            if table.succeeded:
                return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--delays", type=float, nargs="+", default=[0, 0.3], help="seconds")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()

    policy, preprocess, _ = open_checkpoint(options.checkpoint, ["--device=cpu"])
    with closing(Tabletop("place_sponge", fps=round(policy.spec.robot.fps))) as table:
        for seconds in options.delays:
            successes = 0
            for seed in range(options.seed, options.seed + options.episodes):
                table.reset(np.random.default_rng(seed))
                successes += succeeds(policy, preprocess, table, seconds)
            print(f"{1000 * seconds:.0f} ms: {successes} of {options.episodes}", flush=True)


if __name__ == "__main__":
    main()
