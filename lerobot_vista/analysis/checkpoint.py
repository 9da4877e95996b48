"""Opening a checkpoint together with its processors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lerobot.configs import PreTrainedConfig
from lerobot.policies import make_pre_post_processors

from ..policies.configuration_vista import VistaConfig
from ..policies.modeling_vista import VistaFieldPolicy, VistaVLAPolicy


def open_checkpoint(path: str | Path, flags: Sequence[str] = ()) -> tuple[Any, Any, Any]:
    """The policy, its preprocessor and its postprocessor. `flags` change its config, as in `--device=cpu`."""
    config = PreTrainedConfig.from_pretrained(path, cli_overrides=list(flags))
    if not isinstance(config, VistaConfig):
        raise ValueError(f"{path} holds a policy of type '{config.type}'. Give a vistavla or vista_field checkpoint.")
    kind = VistaVLAPolicy if config.type == VistaVLAPolicy.name else VistaFieldPolicy
    policy = _with_adapter_merged(path, config) if config.use_peft else kind.from_pretrained(path, config=config)
    on_device = {"device_processor": {"device": config.device}}
    preprocessor, postprocessor = make_pre_post_processors(config, path, preprocessor_overrides=on_device)
    return policy, preprocessor, postprocessor


def _with_adapter_merged(path: str | Path, config: Any) -> Any:
    """A whole policy, which no longer depends on where its base is kept."""
    from peft import PeftConfig, PeftModel

    adapter = PeftConfig.from_pretrained(str(path))
    base = VistaVLAPolicy.from_pretrained(
        str(adapter.base_model_name_or_path), config=config, revision=adapter.revision
    )
    policy = PeftModel.from_pretrained(base, str(path), config=adapter).merge_and_unload()
    config.use_peft, config.lora_rank = False, 0  # the backbone's own adapters have been merged too
    return policy
