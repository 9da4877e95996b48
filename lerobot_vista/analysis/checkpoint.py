"""Opening a checkpoint together with its processors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lerobot.configs import PreTrainedConfig
from lerobot.policies import get_policy_class, make_pre_post_processors


def open_checkpoint(path: str | Path, flags: Sequence[str] = ()) -> tuple[Any, Any, Any]:
    """The policy, its preprocessor and its postprocessor. `flags` change its config, as in `--device=cpu`."""
    config = PreTrainedConfig.from_pretrained(path, cli_overrides=list(flags))
    policy = get_policy_class(config.type).from_pretrained(path, config=config)
    on_device = {"device_processor": {"device": config.device}}
    return policy, *make_pre_post_processors(config, path, preprocessor_overrides=on_device)
