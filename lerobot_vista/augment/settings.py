"""What changes the policy phase's samples. `spec.options` explains each value."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AugmentSettings:
    wrist_dropout: float
    skip_pauses: bool
