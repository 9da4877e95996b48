"""Finding the demonstrator's pauses.

A policy has no memory. Where most frames of a pose wait, it would learn to wait there for ever.
"""

import math

import numpy as np

_BRISK_QUANTILE = 0.75  # of the frames' speeds
_SLOWEST = 0.2  # of that speed: a pause is left out, and slower motion is brought up to this
_LEAST_SPAN = 0.2  # of the joints' median span, so that a joint that only jitters does not count as moving
_GRIPPING_SECONDS = 0.3  # that stay after a gripper has moved, while its force builds up
_GRIPPER_SPEED = 0.1  # of its span in a second


def without_pauses(joints: np.ndarray, episodes: list[slice], needed: np.ndarray) -> np.ndarray:
    """(N,): the frames of joint targets (N, J) that make progress, and the `needed` ones."""
    joints = in_spans(joints, _LEAST_SPAN)
    speeds = np.concatenate([abs(np.diff(joints[rows], axis=0)) for rows in episodes])
    least_step = _SLOWEST * np.quantile(speeds.max(1, initial=0), _BRISK_QUANTILE) if len(speeds) else 0.0
    return np.concatenate([_progressing(joints[rows], least_step, needed[rows]) for rows in episodes])


def in_spans(values: np.ndarray, least_share: float = 0.0) -> np.ndarray:
    """Values (N, A) over the range that each covers, so that units do not matter. No range counts as less than
    `least_share` of the median one."""
    spans = np.ptp(values, axis=0).astype(float)
    if len(spans):
        spans = spans.clip(min=least_share * np.median(spans))
    return values / np.where(spans > 0, spans, 1)


def gripping(grippers: np.ndarray, fps: float) -> np.ndarray:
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
