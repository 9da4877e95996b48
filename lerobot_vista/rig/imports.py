"""Reading a camera's calibration from ROS `camera_info` YAML or an OpenCV FileStorage file."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from .lenses import Lens
from .rig import check_file

LENS_ENTRIES = ("image_height", "image_width", "camera_matrix", "distortion_coefficients")

_ROS_MODELS = ("plumb_bob", "rational_polynomial")
_MOUNTS = ("base", "flange")


def import_camera(path: Path) -> tuple[Lens, tuple[str, np.ndarray] | None]:
    """The lens, and the mount and pose if the file has `base_from_camera` or `flange_from_camera`."""
    check_file(path, "camera file")
    try:
        entries = _read(path)
        if (model := entries.get("distortion_model", _ROS_MODELS[0])) not in _ROS_MODELS:
            raise ValueError(f"its distortion model is {model!r}, and only {_ROS_MODELS} are supported")
        height, width, matrix, distortion = (entries[name] for name in LENS_ENTRIES)
        lens = Lens((int(height), int(width)), _numbers(matrix).reshape(3, 3), _numbers(distortion))
        poses = [
            (m, _numbers(entries[f"{m}_from_camera"]).reshape(4, 4)) for m in _MOUNTS if f"{m}_from_camera" in entries
        ]
        if len(poses) > 1:
            raise ValueError("it has both base_from_camera and flange_from_camera")
    except KeyError as error:
        raise ValueError(f"Camera file {path} lacks the entry {error}. See docs/calibration.md.") from error
    except (ValueError, TypeError, AttributeError, RecursionError, SystemError, cv2.error, yaml.YAMLError) as error:
        raise ValueError(f"Camera file {path} cannot be used: {error} (see docs/calibration.md)") from error
    return lens, next(iter(poses), None)


def _read(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    if b"opencv-matrix" not in content:  # the tag of every matrix that OpenCV writes
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(content)):
            raise ValueError("it uses YAML aliases, which camera files have no need of")
        return yaml.safe_load(content)
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    nodes = {name: storage.getNode(name) for name in storage.root().keys()}  # noqa: SIM118
    matrices = {name: node.mat() for name, node in nodes.items() if node.isMap() and "dt" in node.keys()}  # noqa: SIM118
    return matrices | {
        name: node.string() if node.isString() else node.real()
        for name, node in nodes.items()
        if not (node.isMap() or node.isSeq())
    }


def _numbers(entry: Any) -> np.ndarray:
    return np.array(entry["data"] if isinstance(entry, dict) else entry, dtype=np.float64).flatten()
