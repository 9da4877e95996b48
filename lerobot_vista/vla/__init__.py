"""Stage II: the language-model backbone and the action head."""

from .model import VLA, Inputs
from .settings import VLASettings

__all__ = ["VLA", "Inputs", "VLASettings"]
