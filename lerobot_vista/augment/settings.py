"""What changes the policy phase's samples. `spec.options` explains each value."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AugmentSettings:
    wrist_dropout: float
    scene_warp: float
    raise_paths: bool
    clutter: bool
    skip_pauses: bool
