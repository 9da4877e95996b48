"""What sizes and trains a Gaussian field. `spec.options` explains each value."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FieldSettings:
    scene_size: int
    field_width: int
    monocular_layers: int
    cross_view_layers: int
    depth_candidates: int
    near: float
    far: float
    teachers: tuple[str, ...]
    teacher_grid: int
    feature_dim: int
    finds_background: bool

    renders_per_view: int
    crop_scale: float
    restage_shift: float
    restyle: bool
    rgb_weight: float
    depth_weight: float
    feature_weight: float
