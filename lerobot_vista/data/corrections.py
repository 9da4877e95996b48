"""What LeRobot's DAgger strategy records, and which of it a policy should imitate."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..rig import Rig
from .arm_column import arm_values

INTERVENTION = "intervention"  # true in the frames that the operator drove, and false in the policy's own
CORRECTION = "is_correction"  # a label of each joined episode
RIG_FILE = "rig.json"  # in a recording's folder: the rig that it was recorded with

_STILL = 0.01  # of a value's range: an action that stays as near as this has not moved


def has_interventions(features: Mapping[str, Mapping[str, Any]]) -> bool:
    return INTERVENTION in features and features[INTERVENTION]["dtype"] == "bool"


def corrected_stretches(is_corrected: np.ndarray, actions: np.ndarray, ranges: np.ndarray) -> list[slice]:
    """Of one episode's frames (N,), with its `actions` (N, A), whose values span `ranges` (A,) in all.

    An operator is still for a moment after pressing the key, and before pressing it again. Those frames would teach a
    policy to freeze just where it goes wrong, so they are left out.
    """
    edges = np.flatnonzero(np.diff(is_corrected.astype(int), prepend=0, append=0))
    stretches = []
    for start, stop in edges.reshape(-1, 2).tolist():
        part = actions[start:stop]
        has_left, is_under_way = ((abs(part - end) > _STILL * ranges).any(1) for end in (part[0], part[-1]))
        if has_left.any() and is_under_way.any():
            first = int(np.flatnonzero(has_left)[0]) - 1
            last = int(np.flatnonzero(is_under_way)[-1]) + 1
            if first < last:
                stretches.append(slice(start + first, start + last + 1))
    return stretches


def within_limits(actions: np.ndarray, names: Sequence[str], rig: Rig) -> np.ndarray:
    """A rollout records what the operator asked for, and not what the driver let through."""
    limited = actions.copy()
    for arm in rig.arms.values():
        if set(arm.joint_names) <= set(names):
            places = [names.index(name) for name in arm.joint_names]
            lowest, highest = np.sort(((arm.limits - arm.offset) / arm.scale).numpy(), axis=0)
            limited[:, places] = actions[:, places].clip(lowest, highest)
    return limited


def keep_rig(root: Path, rig: Rig, has_episodes: bool) -> None:
    """Store the rig with a recording, so that it stays right after a camera is moved."""
    path = root / RIG_FILE
    if has_episodes and path.is_file() and not _places_alike(Rig.load(path), rig):
        raise ValueError(
            f"The corrections in {root} were recorded with another rig. Record into a new --dataset.root, without "
            "--resume, and train on both."
        )
    rig.save(path)


def _places_alike(first: Rig, second: Rig) -> bool:
    def numbers(rig: Rig) -> list[float]:
        cameras = [rig.cameras[name] for name in sorted(rig.cameras)]
        parts = [part for each in cameras for part in (each.intrinsics, each.distortion, each.mount_from_camera)]
        joints = arm_values(rig.arms).tolist() if rig.arms else []
        return [value for part in parts for value in part.flatten().tolist()] + joints

    return first.cameras.keys() == second.cameras.keys() and numbers(first) == numbers(second)
