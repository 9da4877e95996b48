"""What sizes and trains a Gaussian field."""

from dataclasses import dataclass
from typing import Any

UNSET: Any = None  # a value that the preset or the dataset fills in


@dataclass
class FieldSettings:
    # The side of each scene view, in pixels: a multiple of 8.
    scene_size: int = UNSET
    # Channels of the encoder at quarter resolution.
    field_width: int = UNSET
    # Leading layers of the frozen DINOv2-S that give monocular features.
    monocular_layers: int = UNSET
    cross_view_layers: int = UNSET
    depth_candidates: int = UNSET
    # The depth range of the plane sweep, in metres. The default follows the cameras' distance from the gripper.
    near: float = UNSET
    far: float = UNSET
    # Frozen vision towers whose features are distilled into the Gaussians.
    teachers: list[str] = UNSET
    # Patches along each side of a teacher's feature map.
    teacher_grid: int = UNSET
    # Channels of the codec's latent code, and so of each Gaussian's feature.
    feature_dim: int = UNSET

    # How many samples of a batch are rendered into each target view; 0 renders all. Depth supervises every sample.
    renders_per_view: int = UNSET
    # Scene views are cropped at random to at least this share of their sides; 1 turns that off.
    crop_scale: float = UNSET
    # With depth, Stage I redraws each scene view from up to this many metres away; 0 turns that off.
    restage_shift: float = 0.12
    # It also raises the things on the table by up to this many metres.
    restage_lift: float = 0.06
    rgb_weight: float = 1.0
    depth_weight: float = 1.0
    feature_weight: float = 0.2
