"""How LeRobot describes the columns that we record."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lerobot.utils.constants import ACTION, OBS_STR
from lerobot.utils.feature_utils import hw_to_dataset_features

from . import keys


def column_feature(values: np.ndarray) -> dict[str, Any]:
    """Of a calibration column."""
    return {"dtype": "float32", "shape": values.shape[-1:], "names": None}


def features_of(
    frame: dict[str, np.ndarray], state_names: Sequence[str], action_names: Sequence[str], video: bool
) -> dict[str, dict[str, Any]]:
    """Of a dataset whose observations are like `frame`."""
    streams: dict[str, Any] = {
        key.removeprefix(keys.image("")): frame[key].shape for key in frame if frame[key].ndim == 3
    }
    return (
        hw_to_dataset_features(dict.fromkeys(action_names, float), ACTION)
        | hw_to_dataset_features(dict.fromkeys(state_names, float) | streams, OBS_STR, video)
        | {key: column_feature(value) for key, value in frame.items() if keys.is_calibration(key)}
    )
