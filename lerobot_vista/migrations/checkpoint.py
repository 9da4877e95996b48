"""Checkpoint format 1, as pure functions from its files' content to today's.

Format 1 had no `spec.json`. Its settings were in `config.json`, its ranges in the preprocessor's normaliser, and some
constants only in the code.
"""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from .rig import upgraded_arm

type Content = dict[str, Any]

# These numbers belong to the format. They must not follow later changes to the defaults.
_CONSTANTS: Content = {
    "wavelengths": [1.6, 0.8, 0.4, 0.2],
    "radii": [0.015, 0.04, 0.1, 0.3],
    "move_speeds": [0.0625, 0.375],
    "move_compression": 4.0,
    "vggt_keeps_aspect": False,
    "prompt_tokens_before_images": 0,
    "finds_background": False,
    "wrist_projection": None,
    "lowest_height": 0.0,
}
_LATER_OPTIONS: Content = {"skip_pauses": False, "restyle": True, "keyposes": False}
_NOT_IN_A_FIELD: Content = {"action_names": [], "policy_lr": 0.0, "muon": False, "head_only": False}
_NO_FENCE: Content = {"fence": None, "fence_arms": [], "hand_depths": None, "floor_margin": 0.02}
_UNUSED_DEPTH_RANGE = {"near": 0.32, "far": 2.0}  # for a policy without a field, which saved none

_STATE = "observation.state"
_ACTION = "action"
_IMAGE_PREFIX = "observation.images."

_RELATIVE_STEP = "vista_relative_actions_processor"
_NORMALIZER_STEP = "normalizer_processor"
_STEPS_NOW_IN_THE_POLICY = (_RELATIVE_STEP, _NORMALIZER_STEP, "unnormalizer_processor", "absolute_actions_processor")


@dataclass
class RetiredOptions:
    """LeRobot's parser stops at an unknown key, so configs accept these and drop them."""

    filled_preset: Any = field(default=None, init=False)
    filled_roles: Any = field(default=None, init=False)
    provenance: Any = field(default=None, init=False)
    seal: Any = field(default=None, init=False)
    novel_camera: Any = field(default=None, init=False)
    arm: Any = field(default=None, init=False)
    host_cameras: Any = field(default=None, init=False)
    restage_lift: Any = field(default=None, init=False)
    scene_warp: Any = field(default=None, init=False)
    raise_paths: Any = field(default=None, init=False)
    clutter: Any = field(default=None, init=False)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in RETIRED_OPTIONS:
            super().__setattr__(name, value)


RETIRED_OPTIONS = frozenset(option.name for option in fields(RetiredOptions))


@dataclass(kw_only=True)
class RetiredSchedulerOptions:
    """The same for the scheduler in `train_config.json`."""

    shares: Any = field(default=None, init=False)


def lacks_spec(config: Content) -> bool:
    return config.get("format_version") == 1


def normalizer_file(preprocessor: Content) -> str | None:
    """The name of the file with the ranges of a `vistavla`."""
    steps = _steps_by_name(preprocessor)
    return steps[_NORMALIZER_STEP].get("state_file") if _RELATIVE_STEP in steps else None


def upgraded_spec(config: Content, statistics: Mapping[str, Sequence[float]] | None) -> Content:
    """The content of `spec.json`. `statistics` are the tensors of the `normalizer_file`, if one was saved."""
    _check_seal(config)
    shapes = {key: entry["shape"] for key, entry in (config["input_features"] | config["output_features"]).items()}
    image_keys = [key for key in shapes if key.startswith(_IMAGE_PREFIX)]
    provenance = config["provenance"] or {}
    totals = {"dataset_episodes": provenance.get("episodes", 0), "dataset_frames": provenance.get("frames", 0)}

    values = _NOT_IN_A_FIELD | _NO_FENCE | _LATER_OPTIONS | config | _CONSTANTS
    values |= {
        "image_sizes": {key.removeprefix(_IMAGE_PREFIX): shapes[key][1:] for key in image_keys},
        "state_dim": shapes[_STATE][0] if _STATE in shapes else len(config["state_names"]),
        "state_unit": None,
        "action_dim": shapes[_ACTION][0] if _ACTION in shapes else 0,
        "gripper_names": [],
        "provenance": provenance | totals,
    }
    values |= {name: value for name, value in _UNUSED_DEPTH_RANGE.items() if config[name] is None}
    if config["type"] == "vista_fusion":
        values["phase_shares"] = [0.0, 0.0, 0.0, 1.0]
    if config["type"] == "vistavla":
        values |= _action_values(config, values["action_dim"], statistics)
    return values


def upgraded_pipelines(preprocessor: Content, postprocessor: Content) -> tuple[Content, Content]:
    """Pipelines that are already today's are returned as they are."""
    if _RELATIVE_STEP not in _steps_by_name(preprocessor):
        return preprocessor, postprocessor
    return _without_action_steps(preprocessor), _without_action_steps(postprocessor)


def _action_values(config: Content, action_dim: int, statistics: Mapping[str, Sequence[float]] | None) -> Content:
    names, relative = config["action_names"], config["relative_actions"]
    is_gripper = ["gripper" in name.lower() for name in names] or [False] * action_dim
    arm = config["arm"] and upgraded_arm(config["arm"])
    joint_names = [joint["name"] for joint in arm["joints"]] if config["gripper_frame"] else []
    joints = [names.index(name) for name in joint_names]  # their quantiles were made up, to leave them unscaled

    def stored_range(key: str, feature_type: str) -> Content | None:
        if statistics is None:
            return None
        low, high = statistics[f"{key}.q01"], statistics[f"{key}.q99"]
        if config["normalization_mapping"].get(feature_type, "IDENTITY") == "IDENTITY":
            low, high = [-1.0] * len(low), [1.0] * len(high)
        kept = [index for index in range(len(low)) if index not in joints]
        return {"low": [low[index] for index in kept], "high": [high[index] for index in kept]}

    return {
        "commands_state": bool(relative or (names and names == config["state_names"])),
        "relative_values": [relative and not gripper for gripper in is_gripper],
        "state_range": stored_range(_STATE, "STATE"),
        "action_range": stored_range(_ACTION, "ACTION"),
        "arm": arm,
        "fence_arms": [arm] if arm else [],
    }


def _check_seal(config: Content) -> None:
    """The seal holds a checksum of each setting that gives the weights their meaning."""
    changed = [name for name, checksum in config["seal"].items() if checksum != _checksum(config.get(name))]
    if changed:
        raise ValueError(
            f"The settings {changed} are not those that this checkpoint was trained with, and its actions would be "
            "wrong. Restore its config.json."
        )


def _checksum(value: Any) -> int:
    return zlib.crc32(json.dumps(float(value) if isinstance(value, int) else value).encode())


def _steps_by_name(pipeline: Content) -> dict[str, Content]:
    return {step.get("registry_name", ""): step for step in pipeline["steps"]}


def _without_action_steps(pipeline: Content) -> Content:
    kept = [step for step in pipeline["steps"] if step.get("registry_name") not in _STEPS_NOW_IN_THE_POLICY]
    return pipeline | {"steps": kept}
