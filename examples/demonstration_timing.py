"""How late demonstrations start, how often they pause, and how fast they move, to compare ours with people's.

python examples/demonstration_timing.py DATASET_FOLDER...
"""

import json
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

RATE = 10  # Hz, to which every dataset is thinned
STILL = 0.1  # of the speed that a quarter of all frames exceed
SHORTEST_PAUSE = 0.3  # seconds


def episodes_of(root: Path) -> list[np.ndarray]:
    """Each episode's states (T, S) at `RATE`."""
    stride = round(json.loads((root / "meta/info.json").read_text())["fps"] / RATE)
    columns = ["episode_index", "observation.state"]
    frames = pd.concat(pd.read_parquet(path, columns=columns) for path in sorted(root.glob("data/*/*.parquet")))
    return [np.stack(rows["observation.state"])[::stride] for _, rows in frames.groupby("episode_index")]


def timing(episodes: list[np.ndarray]) -> dict[str, float]:
    """Speeds are in each dataset's own unit, and count its gripper too, so only their ratios are compared."""
    speeds = [np.linalg.norm(np.diff(states, axis=0), axis=1) for states in episodes]
    threshold = STILL * np.quantile(np.concatenate(speeds), 0.75)
    starts, pauses, lengths = [], [], []
    for speed in speeds:
        moving = np.flatnonzero(speed > threshold)
        during = speed[moving[0] : moving[-1] + 1]
        stills = [len(list(run)) / RATE for is_still, run in groupby(during <= threshold) if is_still]
        starts.append(moving[0] / RATE)
        lengths.append(len(during) / RATE)
        pauses += [seconds for seconds in stills if seconds >= SHORTEST_PAUSE]
    in_motion = np.concatenate([speed[speed > threshold] for speed in speeds])
    return {
        "late start, s": np.median(starts),
        "task, s": np.median(lengths),
        "pauses a minute": 60 * len(pauses) / sum(lengths),
        "pause, s": np.median(pauses or [0]),
        "paused, %": 100 * sum(pauses) / sum(lengths),
        "fast over slow": np.quantile(in_motion, 0.9) / np.quantile(in_motion, 0.1),
    }


if __name__ == "__main__":
    print(pd.DataFrame({folder: timing(episodes_of(Path(folder))) for folder in sys.argv[1:]}).T.round(1).to_string())
