"""Recording demonstrations as a LeRobot dataset."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from datasets import disable_progress_bars
from lerobot.datasets import LeRobotDataset
from tqdm import tqdm

from ..arms.piper import FEATURE_NAMES, ROBOT_TYPE
from ..data import keys
from ..data.features import features_of
from .demonstrations import Demonstrator, collection_rng
from .tabletop import Tabletop

type Observation = dict[str, np.ndarray]
type Episode = list[dict[str, Any]]  # its frames

_MAX_FAILURES = 20  # in a row


def record(
    table: Tabletop,
    demonstrator: Demonstrator,
    episodes: int,
    repo_id: str,
    root: Path,
    *,
    seed: int,
    video: bool,
    color_only: bool = False,
) -> None:
    """Write `episodes` successful demonstrations to the new folder `root`. Unless they are `color_only`, they have
    depth and calibration, and the rig is saved as `rig.json`."""
    observe = partial(table.observe, depth=not color_only, calibration=not color_only)
    rng = collection_rng(seed)
    dataset = new_recording(repo_id, root, observe(), FEATURE_NAMES, ROBOT_TYPE, table.world.fps, video)
    try:
        if not color_only:
            table.setting.calibration.save(root / "rig.json")
        played = (successful_episode(table, demonstrator, rng, observe) for _ in range(episodes))
        save_episodes(dataset, tqdm(played, desc="Collecting", unit="episode", total=episodes))
    finally:
        dataset.finalize()


def new_recording(
    repo_id: str, root: Path, frame: Observation, names: Sequence[str], robot_type: str, fps: int, video: bool = True
) -> LeRobotDataset:
    """An empty dataset for observations like `frame`. Videos have LeRobot's usual coding."""
    disable_progress_bars()
    features = features_of(frame, names, names, video)
    return LeRobotDataset.create(
        repo_id, fps, features, root, robot_type, video, streaming_encoding=video, encoder_drop_on_full=False
    )


def save_episodes(dataset: LeRobotDataset, episodes: Iterable[Episode]) -> None:
    """Each is saved while the next is played, which takes about as long."""
    with ThreadPoolExecutor(1) as writer:
        saving = writer.submit(lambda: None)
        for frames in episodes:
            saving.result()
            saving = writer.submit(_save, dataset, frames)
        saving.result()


def _save(dataset: LeRobotDataset, frames: Episode) -> None:
    for frame in frames:
        dataset.add_frame(frame)
    dataset.save_episode(parallel_encoding=False)


def successful_episode(
    table: Tabletop, demonstrator: Demonstrator, rng: np.random.Generator, observe: Callable[[], Observation]
) -> Episode:
    for _ in range(_MAX_FAILURES):
        frames = [
            {**observe(), keys.ACTIONS: action, keys.TASK: table.instruction} for action in demonstrator(table, rng)
        ]
        if table.succeeded:
            return frames
    raise ValueError(f"{_MAX_FAILURES} episodes in a row failed. Lower --noise, or raise --fps.")
