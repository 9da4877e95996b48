"""Expert episodes, and recording them as a LeRobot dataset."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from datasets import disable_progress_bars
from lerobot.datasets import LeRobotDataset
from lerobot.utils.constants import ACTION, OBS_STR
from lerobot.utils.feature_utils import hw_to_dataset_features
from tqdm import tqdm

from ..data import keys
from ..data.calibration import calibration_columns, column_feature
from ..rig.piper import FEATURE_NAMES
from .cameras import tabletop_rig
from .tasks import Task, make_task
from .world import FPS, World

_NOISE_SHAPE = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 0.0])
_FUMBLE_HORIZON, _FUMBLE_TICKS, _FUMBLE_NOISE = 30, 4, 3.0
_CLOSING_TICKS = 3  # recorded after success, so that the last action chunks show the retreat
_MAX_FAILURES = 20  # in a row


def demonstrate(world: World, task: Task, rng: np.random.Generator, noise: float = 0.0) -> Iterator[np.ndarray]:
    """Play one episode, yielding each expert action while the world still shows what prompted it.

    So that the episode shows corrections, the arm is pushed `noise` degrees (one standard deviation) off each action,
    and some episodes have a fumble: a larger push, during which the gripper closes.
    """
    task.reset(world, rng)
    expert = task.expert(world)
    ticks_solved = 0
    fumble_start, fumble = rng.integers(_FUMBLE_HORIZON), _FUMBLE_NOISE * rng.standard_normal(7)
    for tick in range(task.max_steps):
        action = expert.act()
        yield action
        push = noise * _NOISE_SHAPE * rng.standard_normal(7)
        if noise and 0 <= tick - fumble_start < _FUMBLE_TICKS and not ticks_solved:
            push += noise * _NOISE_SHAPE * fumble
            action = np.append(world.state[:-1], 0.0)
        world.step(action + push)
        ticks_solved = ticks_solved + 1 if task.succeeded(world) else 0
        if ticks_solved > _CLOSING_TICKS:
            return


def observe(world: World, depth: bool) -> dict[str, np.ndarray]:
    """What a real rig would give: joints, images, calibration and, on request, depth in millimetres."""
    state = world.state
    observation = {keys.STATE: state, **calibration_columns(world.rig, state, FEATURE_NAMES)}
    for name in world.rig.cameras:
        observation[keys.image(name)] = world.render(name)
        if depth:
            observation[keys.depth(name)] = world.render_depth(name)
    return observation


def record(
    task_name: str, episodes: int, repo_id: str, root: Path, *, image_size: int, noise: float, seed: int, video: bool
) -> None:
    """Write `episodes` successful demonstrations, and the rig as `rig.json`, to the new folder `root`."""
    task = make_task(task_name)
    world = World(tabletop_rig(image_size), task.objects)
    # A second seed word keeps these layouts apart from those of every evaluation seed.
    rng = np.random.default_rng([seed, 1])
    disable_progress_bars()
    dataset = LeRobotDataset.create(
        repo_id, FPS, _features(world, video), root, "vista_piper", use_videos=video, image_writer_threads=1
    )
    try:
        world.rig.save(root / "rig.json")
        for _ in tqdm(range(episodes), desc="Collecting", unit="episode"):
            for frame in _successful_episode(world, task, rng, noise):
                dataset.add_frame(frame)
            dataset.save_episode(parallel_encoding=False)
    finally:
        dataset.finalize()
        world.close()


def _successful_episode(world: World, task: Task, rng: np.random.Generator, noise: float) -> list[dict[str, Any]]:
    for _ in range(_MAX_FAILURES):
        frames = [
            {**observe(world, depth=True), keys.ACTIONS: action, keys.TASK: task.instruction}
            for action in demonstrate(world, task, rng, noise)
        ]
        if task.succeeded(world):
            return frames
    raise ValueError(f"The expert failed {_MAX_FAILURES} episodes in a row. Lower --noise (now {noise}).")


def _features(world: World, video: bool) -> dict[str, dict[str, Any]]:
    joints: dict[str, Any] = dict.fromkeys(FEATURE_NAMES, float)
    streams: dict[str, Any] = {}
    for name, camera in world.rig.cameras.items():
        streams |= {name: (*camera.size, 3), keys.depth_stream(name): (*camera.size, 1)}
    calibration = {
        key: column_feature(value) for key, value in calibration_columns(world.rig, world.state, FEATURE_NAMES).items()
    }
    return (
        hw_to_dataset_features(joints, ACTION) | hw_to_dataset_features(joints | streams, OBS_STR, video) | calibration
    )
