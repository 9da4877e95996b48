"""Cutting demonstrations where the gripper opens, closes or touches down. A segment ends in its keypose."""

from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

_LEAST_TRAVEL = 0.25  # of the dataset's range: a gripper that moves less in an episode stays as it is
_HYSTERESIS = 0.1  # of an episode's range, on either side of its middle

# A gripper that has closed on nothing is told from one that holds something by its opening.
_TIGHTEST_HOLD = 0.98  # as a quantile, so that a demonstrator's own rare miss does not count
_CLEAR_GAP = 0.04  # of the dataset's range, between that hold and the usual target

# A touchdown starts a wipe, a push or an approach from the side. Lengths are in metres.
_ALOFT = 0.03  # above the height of the next keypose
_LEVEL = 0.008
_LEAST_STROKE = 0.04
# A keypose at which nothing happens gives way this early. Else "the keypose is here" would hold the arm there.
_ARRIVED = 0.015


@dataclass(frozen=True)
class Segments:
    """Each has a value (N,) for each row."""

    firsts: Tensor  # the first row of its segment
    lasts: Tensor
    is_closed: Tensor
    ends_in_grip: Tensor  # whether the gripper then opens or closes
    is_finished: Tensor  # false in the last segment of a correction, which stops before the task does
    has_keypose: Tensor  # false once the work is done: after the last release, or at the end of the last stroke


def segments(
    targets: np.ndarray, openings: np.ndarray, path: np.ndarray, episodes: list[slice], corrections: list[bool]
) -> Segments:
    """From a gripper's targets and openings (N,), in any unit and of either sign, and its `path` (N, 3) in metres."""
    squeeze = _closing_sign(targets, openings) * targets
    parts = [
        _of_episode(_closed(squeeze[rows], np.ptp(squeeze), squeeze.min()), path[rows], is_correction, rows.start)
        for rows, is_correction in zip(episodes, corrections, strict=True)
    ]
    return Segments(*(torch.cat([getattr(part, each.name) for part in parts]) for each in fields(Segments)))


def _of_episode(is_closed: np.ndarray, path: np.ndarray, is_correction: bool, first_row: int) -> Segments:
    frames = np.arange(len(path))
    cuts = 1 + np.flatnonzero(np.diff(is_closed))
    if is_closed[0] and len(cuts) > 1:  # an arm that rests with its gripper shut opens it on the way
        is_closed = is_closed & (frames >= cuts[0])
        cuts = cuts[1:]

    firsts, lasts = np.zeros((2, len(path)), int)
    ends_in_grip = np.zeros(len(path), bool)
    for first, stop in pairwise([0, *cuts, len(path)]):
        if (touchdown := _touchdown(path[first:stop])) is not None:
            firsts[first:stop], lasts[first:stop] = first, first + touchdown
            first += _arrival(path[first : first + touchdown + 1])
        firsts[first:stop], lasts[first:stop] = first, stop - 1
        ends_in_grip[first:stop] = stop < len(path)

    last_cut = max(cuts, default=0)
    has_let_go = len(cuts) and not is_closed[last_cut]
    done = last_cut if has_let_go else firsts[-1] + _arrival(path[firsts[-1] :])
    return Segments(
        firsts=torch.from_numpy(first_row + firsts),
        lasts=torch.from_numpy(first_row + lasts),
        is_closed=torch.from_numpy(is_closed),
        ends_in_grip=torch.from_numpy(ends_in_grip),
        is_finished=torch.from_numpy((frames < last_cut) | (not is_correction)),
        has_keypose=torch.from_numpy(frames < done),
    )


def closing_gap(targets: np.ndarray, openings: np.ndarray, is_holding: np.ndarray) -> tuple[float, float] | None:
    """The opening of the tightest hold, and that of a gripper closed on nothing. None if they are too much alike, as
    when it holds cloth or is shut for a push."""
    if not is_holding.any():
        return None
    sign = _closing_sign(targets, openings)
    shut = np.median(sign * targets[is_holding])
    tightest = np.quantile(sign * openings[is_holding], _TIGHTEST_HOLD)
    if shut - tightest <= _CLEAR_GAP * np.ptp(targets):
        return None
    return float(sign * tightest), float(sign * shut)


def _arrival(path: np.ndarray) -> int:
    """The frame from which a path (T, 3) stays near its end."""
    away = np.flatnonzero(np.linalg.norm(path - path[-1], axis=1) > _ARRIVED)
    return int(away[-1]) + 1 if len(away) else 0


def _touchdown(path: np.ndarray) -> int | None:
    """The frame at which a path (T, 3) has come down to its final height for good, if it still has some way to go."""
    heights = path[:, 2] - path[-1, 2]
    aloft = np.flatnonzero(heights > _ALOFT)
    if not len(aloft):
        return None
    frame = int(aloft[-1] + np.argmax(heights[aloft[-1] :] < _LEVEL))
    return frame if np.linalg.norm(path[frame] - path[-1]) > _LEAST_STROKE else None


def _closing_sign(targets: np.ndarray, openings: np.ndarray) -> int:
    """A gripper that holds something stops short of its target. Without any such gap, low values are closed."""
    middle = (targets.min() + targets.max()) / 2
    is_high = targets > middle
    if not is_high.any():
        return -1
    short_when_high = np.median((targets - openings)[is_high])
    short_when_low = np.median((openings - targets)[~is_high])
    return 1 if short_when_high > max(short_when_low, 0) + _HYSTERESIS * np.ptp(targets) else -1


def _closed(squeeze: np.ndarray, whole_range: float, least: float) -> np.ndarray:
    """(T,) for one episode's targets, which rise as the gripper closes."""
    if np.ptp(squeeze) <= _LEAST_TRAVEL * whole_range:
        return np.full(len(squeeze), squeeze[0] > least + whole_range / 2)
    from_middle = (squeeze - squeeze.min()) / np.ptp(squeeze) - 0.5
    is_clear = abs(from_middle) > _HYSTERESIS
    last_clear = np.maximum.accumulate(np.where(is_clear, np.arange(len(squeeze)), 0))
    return from_middle[last_clear] > 0
