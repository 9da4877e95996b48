"""The configs of `--policy.type=vistavla` and `--policy.type=vista_field`."""

from dataclasses import dataclass
from typing import ClassVar

from lerobot.configs import PreTrainedConfig

from ..spec import VLAOptions
from ..spec.horizon import default_chunk_size
from .config import VistaConfig
from .run_context import locals_in


@PreTrainedConfig.register_subclass("vista_field")
@dataclass
class VistaFieldConfig(VistaConfig):
    """Stage I alone."""


@PreTrainedConfig.register_subclass("vistavla")
@dataclass
class VistaVLAConfig(VLAOptions, VistaConfig):
    """Both stages."""

    options_class: ClassVar = VLAOptions

    @property
    def action_delta_indices(self) -> list[int]:
        if self.chunk_size is None:  # LeRobot opens a dataset before it builds the policy
            opening = locals_in("resolve_delta_timestamps")
            self.chunk_size = default_chunk_size(opening["ds_meta"].fps if opening else None)
        return list(range(self.chunk_size))
