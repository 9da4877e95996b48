"""What sizes the scene's tokens, the backbone and the action head. `spec.options` explains each value."""

from dataclasses import dataclass

Matrix = tuple[tuple[float, ...], ...]  # draccus cannot decode a `type` statement's alias


@dataclass(frozen=True)
class TokenSettings:
    reduction: str
    merge_target: int
    merge_locality: float
    merge_window: int
    token_colors: bool


@dataclass(frozen=True)
class VLASettings:
    backbone: str
    tower_size: int
    lora_rank: int
    recompute_activations: bool
    prompt_tokens_before_images: int

    scene_queries: int
    decoder_width: int
    token_centers: bool
    token_language: bool

    action_queries: int
    head_width: int
    chunk_size: int

    keyposes: bool
    lowest_height: float  # metres, of the gripper in the demonstrations
    wrist_projection: Matrix | None  # as for a `Glimpse`, where the dataset calibrates a wrist camera
