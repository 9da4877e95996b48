"""Action chunks without the demonstrator's pauses.

A policy has no memory. Where most frames of a pose wait, it would learn to wait there for ever.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from . import keys
from .facts import Robot

if TYPE_CHECKING:  # it loads PyArrow, and every LeRobot command imports this module
    from .columns import Columns

_BRISK_QUANTILE = 0.75  # of the frames' speeds
_SLOWEST = 0.2  # of that speed: a pause is left out, and slower motion is brought up to this
_LEAST_SPAN = 0.2  # of the joints' median span, so that a joint that only jitters does not count as moving
_GRIPPING_SECONDS = 0.3  # that stay after a gripper has moved, while its force builds up
_GRIPPER_SPEED = 0.1  # of its span in a second


class Pauses:
    """Of a dataset whose actions are targets for its state."""

    def __init__(self, columns: "Columns", robot: Robot) -> None:
        states, actions, indices = (columns.get(key) for key in (keys.STATE, keys.ACTIONS, keys.FRAME))
        assert states is not None and actions is not None and indices is not None and robot.fps
        self._actions = actions.float()
        self._indices = indices[:, 0]
        followers = [robot.state_names.index(name) for name in robot.action_names]
        is_gripper = np.array(robot.gripper_values)
        targets, positions = (_in_spans(values.numpy(), is_gripper) for values in (actions, states[:, followers]))
        episodes = list(columns.episode_rows().values())
        speeds = np.concatenate([abs(np.diff(targets[rows], axis=0))[:, ~is_gripper] for rows in episodes])
        least_step = _SLOWEST * np.quantile(speeds.max(1, initial=0), _BRISK_QUANTILE) if len(speeds) else 0.0

        kept = np.zeros(len(targets), bool)
        self._ends = torch.zeros(len(targets), dtype=torch.long)  # of each row's episode
        for rows in episodes:
            grippers = np.hstack([targets[rows][:, is_gripper], positions[rows][:, is_gripper]])
            kept[rows] = _progressing(targets[rows][:, ~is_gripper], least_step, _gripping(grippers, robot.fps))
            self._ends[rows] = rows.stop
        self._kept_rows = torch.from_numpy(np.flatnonzero(kept))

    def skipped(self, indices: Tensor, chunks: Tensor, is_pad: Tensor) -> tuple[Tensor, Tensor]:
        """For frames (B,) of the dataset: their chunks (B, T, A), and which steps (B, T) lie past the episode's end.

        A frame that is not among this dataset's, such as a held-out one, keeps the chunk that it came with.
        """
        indices = indices.cpu().flatten()
        rows = torch.searchsorted(self._indices, indices).clamp(max=len(self._indices) - 1)
        is_own = (self._indices[rows] == indices) & (self._actions[rows] == chunks[:, 0].cpu()).all(1)
        ranks = torch.searchsorted(self._kept_rows, rows)[:, None] + torch.arange(chunks.shape[1])
        later = self._kept_rows[ranks.clamp(max=len(self._kept_rows) - 1)]
        ends = self._ends[rows, None]
        is_past_end = (later >= ends) | (ranks >= len(self._kept_rows))
        moving = self._actions[later.minimum(ends - 1)].to(chunks)
        is_own = is_own[:, None].to(chunks.device)
        return moving.where(is_own[..., None], chunks), is_past_end.to(chunks.device).where(is_own, is_pad)


def _in_spans(values: np.ndarray, is_gripper: np.ndarray) -> np.ndarray:
    """Values (N, A) over the range that each covers, so that units do not matter."""
    spans = np.ptp(values, axis=0).astype(float)
    if not is_gripper.all():
        spans[~is_gripper] = spans[~is_gripper].clip(min=_LEAST_SPAN * np.median(spans[~is_gripper]))
    return values / np.where(spans > 0, spans, 1)


def _gripping(grippers: np.ndarray, fps: float) -> np.ndarray:
    """(T,): whether a gripper, or its target, moves or has only just stopped. The task needs these waits."""
    steps = abs(np.diff(grippers, axis=0, prepend=grippers[:1])).max(1, initial=0)
    window = np.ones(1 + math.ceil(_GRIPPING_SECONDS * fps))
    return np.convolve(steps * fps > _GRIPPER_SPEED, window)[: len(grippers)] > 0


def _progressing(joints: np.ndarray, least_step: float, needed: np.ndarray) -> np.ndarray:
    """(T,): the `needed` frames, and each that is `least_step` from the last one kept. The final rest stays too."""
    kept = needed.copy()
    last = 0
    for frame in range(1, len(joints)):
        if kept[frame] or abs(joints[frame] - joints[last]).max(initial=0) >= least_step:
            kept[frame] = True
            last = frame
    kept[last:] = True
    return kept
