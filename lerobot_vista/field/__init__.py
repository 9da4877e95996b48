"""Stage I: posed images to semantic 3D Gaussians."""

from .field import GaussianField
from .gaussians import Gaussians, Rendering
from .render import render
from .settings import FieldSettings

__all__ = ["FieldSettings", "GaussianField", "Gaussians", "Rendering", "render"]
