"""A dataset's states and actions, whole, so that training can look ahead of a frame and behind it."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from . import keys
from .corrections import CORRECTION
from .facts import Robot
from .pauses import gripping, in_spans, without_pauses
from .segments import Segments, closing_gap, segments

if TYPE_CHECKING:  # it loads PyArrow, and every LeRobot command imports this module
    from .columns import Columns


class Trajectories:
    """Of a dataset whose actions are targets for its state. A row is a frame's place among those trained on."""

    def __init__(self, columns: "Columns", robot: Robot, skips_pauses: bool) -> None:
        states, actions, indices = (columns.get(key) for key in (keys.STATE, keys.ACTIONS, keys.FRAME))
        assert states is not None and actions is not None and indices is not None and robot.fps
        self.states, self.actions = states.float(), actions.float()
        self.fps = robot.fps
        self._indices = indices[:, 0]
        episode_rows = columns.episode_rows()
        self._episodes = list(episode_rows.values())
        labels = columns.meta.episodes
        is_labelled = CORRECTION in labels.column_names
        self._corrections = [is_labelled and bool(labels[CORRECTION][index]) for index in episode_rows]
        self.ends = torch.cat([torch.full((rows.stop - rows.start,), rows.stop) for rows in self._episodes])

        followers = [robot.state_names.index(name) for name in robot.action_names]
        is_gripper = np.array(robot.gripper_values)
        targets, positions = actions.numpy(), states[:, followers].numpy()
        self._grippers = targets[:, is_gripper], positions[:, is_gripper]
        grippers = in_spans(np.hstack(self._grippers))
        is_gripping = np.concatenate([gripping(grippers[rows], robot.fps) for rows in self._episodes])
        self.is_gripping = torch.from_numpy(is_gripping)

        kept = np.ones(len(targets), bool)
        if skips_pauses:
            kept = without_pauses(targets[:, ~is_gripper], self._episodes, is_gripping)
        self._kept_rows = torch.from_numpy(np.flatnonzero(kept))

    def segments(self, path: Tensor) -> Segments:
        """For a robot with one gripper, which is at `path` (N, 3)."""
        targets, openings = self._grippers
        return segments(targets[:, 0], openings[:, 0], path.numpy(), self._episodes, self._corrections)

    def closing_gap(self, is_holding: Tensor) -> tuple[float, float] | None:
        """Of that gripper, which holds something in the rows where `is_holding` (N,)."""
        targets, openings = self._grippers
        return closing_gap(targets[:, 0], openings[:, 0], is_holding.numpy())

    def rows_of(self, indices: Tensor, actions: Tensor) -> Tensor | None:
        """Of the frames with these indices (B,) and actions (B, A). None if any is from elsewhere, as a held-out
        frame is."""
        indices = indices.cpu().flatten()
        rows = torch.searchsorted(self._indices, indices).clamp(max=len(self._indices) - 1)
        return rows if self._indices[rows].equal(indices) and self.actions[rows].equal(actions.cpu()) else None

    def chunks(self, rows: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """The actions (B, T, A) that come `steps` (B or 1, T) after rows (B,), and which lie past the episode's end."""
        ranks = torch.searchsorted(self._kept_rows, rows)[:, None] + steps
        later = self._kept_rows[ranks.clamp(max=len(self._kept_rows) - 1)]
        ends = self.ends[rows, None]
        is_past_end = (later >= ends) | (ranks >= len(self._kept_rows))
        return self.actions[later.minimum(ends - 1)], is_past_end
