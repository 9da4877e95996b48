"""What a checkpoint's config keeps, and what it gives up, when it meets a new dataset."""

import json
import zlib
from typing import Any

from .command import training_options, typed_options
from .configuration_vista import VistaVLAConfig
from .shared_config import ActingConfig, VistaConfig

_FIELD_SHARE = 0.25  # of the steps, for adapting the field to the new rig
STATE_LAYERS = ("vla.head.embed_proprio.0.", "vla.head.to_action.1.")
_PLACE_LAYERS = ("vla.decoder.embed.0.0.", "vla.fusion.embed.0.0.", "vla.from_depth.0.")
# Settings that change what the weights mean, though not their shapes.
_SEALED = ("near", "far", "fps", "scene_size", "state_names", "action_names", "relative_actions", "arm")


def is_fine_tuning(config: VistaConfig, dataset_meta: Any | None) -> bool:
    training = training_options()
    return dataset_meta is not None and config.pretrained_path is not None and not (training and training.resume)


def choose_phases(config: VistaConfig) -> None:
    """The codec never trains again: the policy knows the features that it gives."""
    typed, training = typed_options(), training_options()
    acts, adapters = isinstance(config, ActingConfig), config.use_peft or bool(training and training.peft)
    if isinstance(config, VistaVLAConfig) and "head_only" not in typed:
        config.head_only = False
    if "phase_shares" not in typed:
        frozen = adapters or not config.uses_field or getattr(config, "head_only", False)
        share = 0.0 if frozen else _FIELD_SHARE if acts else 1.0
        config.phase_shares = [0.0, 0.0, share, 1 - share]
    if training is not None:  # LeRobot has already asked the saved config for its scheduler
        training.scheduler = config.get_scheduler_preset()
    if adapters and (not acts or config.trains_field):
        raise ValueError("--peft adapts the policy alone. Remove it or --policy.phase_shares, or tune the field apart.")


def interface(config: VistaVLAConfig) -> tuple[tuple, tuple]:
    """What the head's ends mean, and how places are encoded."""
    moves = config.gripper_moves()
    values: tuple = (config.state_names, config.action_names, config.relative_actions)
    places = (config.gripper_frame, config.gripper_pose)
    return (places, len(moves.others) if moves else values), places


def fresh_layers(before: tuple[tuple, tuple], config: VistaVLAConfig) -> list[str]:
    """The layers whose inputs or outputs have changed their meaning."""
    ends, places = (old != new for old, new in zip(before, interface(config), strict=True))
    training = training_options()
    if ends and training and training.peft:
        raise ValueError(
            "This dataset's state or actions differ from the checkpoint's, so some layers must start afresh, which an "
            "adapter cannot hold. Remove --peft."
        )
    return [*STATE_LAYERS * ends, *_PLACE_LAYERS * places]


def seal(config: VistaConfig) -> dict[str, int]:
    def plain(value: Any) -> Any:
        return float(value) if isinstance(value, int) else value

    return {name: zlib.crc32(json.dumps(plain(getattr(config, name, None))).encode()) for name in _SEALED}


def check_seal(config: VistaConfig) -> None:
    if changed := [name for name, value in seal(config).items() if config.seal.get(name, value) != value]:
        raise ValueError(
            f"The settings {changed} are not those that this checkpoint was trained with, and its actions would be "
            "wrong. Remove those options, or restore its config.json."
        )
