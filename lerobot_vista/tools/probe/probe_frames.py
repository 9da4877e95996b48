"""Frames with depth for the probe: of a LeRobot dataset, of NYU Depth V2, or the openings of evaluated episodes."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.utils.seeding import np_random

from ...data import keys
from ...data.depth import METRES_PER_UNIT
from ...policies.config import VistaConfig
from ..compare.episodes import read_evaluation

type Frame = dict[str, Any]  # as a dataset gives it, with depth in millimetres

_HELD_OUT = 0.2  # of episodes
_NYU_LENS = (518.86, 0, 325.58, 0, 519.47, 253.74, 0, 0, 1)  # at 640 x 480


def dataset_frames(dataset: Any, count: int) -> tuple[Iterable[Frame], Iterable[Frame]]:
    """About `count` evenly spaced frames: those for training, and those of held-out episodes."""
    if not dataset.meta.depth_keys or dataset.num_episodes < 2:
        raise ValueError("The probe needs a dataset with depth streams and at least two episodes. Record one.")
    episodes = np.array(dataset.hf_dataset.with_format("numpy")[keys.EPISODE])
    shuffled = np.random.default_rng(0).permutation(np.unique(episodes))
    held_count = max(round(_HELD_OUT * dataset.num_episodes), 1)
    is_held = np.isin(episodes, shuffled[:held_count])

    def spaced(indices: np.ndarray) -> Iterable[Frame]:
        share = max(count * len(indices) // len(episodes), 2)
        chosen = np.unique(np.linspace(0, len(indices) - 1, share).astype(int))
        return (dataset[index] for index in indices[chosen].tolist())

    return spaced(np.flatnonzero(~is_held)), spaced(np.flatnonzero(is_held))


def nyu_frames(source: str, count: int, config: Any) -> tuple[Iterable[Frame], Iterable[Frame]]:
    """Its two splits. Each image stands for every camera, all at the base, with a state of 0."""
    from datasets import load_dataset

    def frame(row: dict[str, Any]) -> Frame:
        image = np.array(row["image"].convert("RGB"))
        depth = np.array(row["depth_map"], np.float32)[..., None] / METRES_PER_UNIT["mm"]
        lens = np.reshape(_NYU_LENS, (3, 3)) * [[image.shape[1] / 640], [image.shape[0] / 480], [1]]
        arrays = {keys.STATE: np.zeros(state.shape)} if (state := config.robot_state_feature) else {}
        arrays[keys.BASE_FROM_GRIPPER] = np.eye(4).ravel()
        for name in cameras:
            arrays |= {keys.image(name): image, keys.intrinsics(name): lens.ravel()}
            arrays[keys.base_from_camera(name)] = np.eye(4).ravel()
        return _as_recorded(arrays | {keys.depth(cameras[0]): depth}, "Look around.")

    cameras = [name for key in config.image_features if (name := keys.camera_of(key))]
    if isinstance(config, VistaConfig) and (novel := config.spec.cameras.novel_camera) and novel not in cameras:
        cameras.append(novel)
    path, _, revision = source.partition("@")
    splits = load_dataset(path, revision=revision or None, streaming=True)
    if not {"train", "validation"} <= splits.keys():
        raise ValueError(f"--nyu={source} has the splits {list(splits)}. Give a copy with train and validation.")
    held = max(round(_HELD_OUT * count), 1)
    return map(frame, splits["train"].shuffle(0).take(count - held)), map(frame, splits["validation"].take(held))


def opening_frames(evaluation: Path, rig: Path) -> Iterator[Frame]:
    """The first frame of each episode of a tabletop evaluation, with its outcome."""
    from ...sim.tabletop import Tabletop
    from ...sim.tasks import variations_of

    episodes = [(task, episode) for (task, _), run in read_evaluation(evaluation).items() for episode in run]
    for number, (task, episode) in enumerate(episodes):
        for variation in variations_of(task):
            with closing(Tabletop(task, variation=variation, rig=str(rig))) as table:
                table.reset(np_random(episode.metrics["seed"])[0])
                if table.layout_id() == episode.metrics.get(keys.LAYOUT_ID):
                    outcome = {keys.EPISODE: torch.tensor(number), keys.SUCCESS: torch.tensor(episode.success)}
                    yield _as_recorded(table.observe(depth=True), table.instruction) | outcome
                    break
        else:
            raise ValueError(
                f"The layouts in {evaluation} cannot be rebuilt. Evaluate on the rig of this dataset, "
                "in the plain world, with one variation at most."
            )


def _as_recorded(arrays: dict[str, np.ndarray], task: str) -> Frame:
    frame: Frame = {keys.TASK: task, keys.FRAME: torch.tensor(0)}
    for key, array in arrays.items():
        tensor = torch.tensor(array.astype(np.float32))
        if keys.camera_of(key):
            tensor = tensor / 255
        frame[key] = tensor.movedim(-1, 0) if tensor.ndim == 3 else tensor
    return frame
