"""Checks on the LeRobot command that is building the policy.

LeRobot tells a policy nothing of the run around it, yet some of its options would spoil our results silently. Its
scripts all hold their parsed options in a local called `cfg`, so we read that from the call stack.
"""

import inspect
import math
from typing import Any

from .configuration_vista import VistaConfig

_GEOMETRIC_WORDS = ("Affine", "Rotation", "Crop", "Perspective", "Flip", "Elastic", "Zoom", "Pad")


def training_options() -> Any:
    """The options of the `lerobot-train` call that we are inside, or None."""
    return _running("TrainPipelineConfig")


def check_command(config: VistaConfig) -> None:
    if (training := training_options()) is not None:
        _check_training(config, training)
    rollout = _running("RolloutConfig")
    if rollout is not None and config.fps is not None and not math.isclose(rollout.fps, config.fps):
        raise ValueError(
            f"This policy was trained at {config.fps:g} Hz, and at {rollout.fps:g} Hz it would move the arm at the "
            f"wrong speed. Pass --fps={config.fps:g}."
        )


def _check_training(config: VistaConfig, training: Any) -> None:
    if not training.use_policy_training_preset:
        raise ValueError(
            "The training phases need our own scheduler. Remove --use_policy_training_preset=false, and set rates "
            "with --policy.codec_lr, --policy.field_lr and --policy.policy_lr."
        )
    if training.ema is not None and config.trains_field:
        raise ValueError(
            "EMA would pair the policy with an average of fields that it never saw. Remove --ema, or train "
            "--policy.type=vista_field first and pass it as --policy.field."
        )
    transforms = training.dataset.image_transforms
    geometric = [
        name
        for name, transform in transforms.tfs.items()
        if transform.weight > 0 and any(word in transform.type for word in _GEOMETRIC_WORDS)
    ]
    if transforms.enable and geometric and config.uses_field:
        raise ValueError(
            f"The image transforms {geometric} move pixels without moving the calibration. List only colour "
            "transforms in --dataset.image_transforms.tfs; --policy.crop_scale crops with matching intrinsics."
        )


def _running(class_name: str) -> Any:
    frame = inspect.currentframe()
    while frame is not None:
        if "cfg" in frame.f_code.co_varnames + frame.f_code.co_cellvars:
            options = frame.f_locals.get("cfg")
            if type(options).__name__ == class_name:
                return options
        frame = frame.f_back
    return None
