"""A dataset's numeric columns, read without touching its images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow.dataset
import torch
from lerobot.utils.feature_utils import dataset_to_policy_features
from torch import Tensor

from ..geometry.cameras import Size
from . import keys


class Columns:
    """Looks up (frames, values) tensors by their key after LeRobot's `rename_map`."""

    def __init__(self, dataset_meta: Any, rename_map: Mapping[str, str]) -> None:
        self._stored_keys = {rename_map.get(key, key): key for key in dataset_meta.features}
        self.features = {key: dataset_meta.features[stored] for key, stored in self._stored_keys.items()}
        self._files = [str(path) for path in sorted(dataset_meta.root.glob("data/*/*.parquet"))]

    def get(self, key: str) -> Tensor | None:
        """None if there is no such column, or if its frames are not on disk, as when streaming."""
        if key not in self.features or not self._files:
            return None
        column = pyarrow.dataset.dataset(self._files).to_table([self._stored_keys[key]]).column(0).combine_chunks()
        values = column.flatten() if pyarrow.types.is_nested(column.type) else column
        return torch.tensor(values.to_numpy(zero_copy_only=False)).view(len(column), -1)

    def image_sizes(self) -> dict[str, Size]:
        """Of each colour camera."""
        features = dataset_to_policy_features(self.features)
        return {camera: features[key].shape[1:] for key in features if (camera := keys.camera_of(key))}

    def names(self, key: str) -> list[str]:
        """The names of a column's values, if it has them."""
        names = self.features.get(key, {}).get("names") or []
        return [name for group in names.values() for name in group] if isinstance(names, dict) else list(names)


def open_dataset(repo_id: str, root: Path | None) -> Any:
    """LeRobot would take a mistyped `root` as a place to download to."""
    from lerobot.datasets import LeRobotDataset

    if root is not None and not (root / "meta/info.json").is_file():
        raise FileNotFoundError(f"There is no dataset in {root}. Check --root.")
    return LeRobotDataset(repo_id, root)
