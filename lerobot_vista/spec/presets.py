"""The three sizes, which differ only in these values, and the constants that new policies are built with."""

from typing import Any

from ..actions.gripper_frame import MOVE_COMPRESSION, MOVE_SPEEDS
from ..tokens.positions import RADII, WAVELENGTHS

# No option sets these. They give weights their meaning, so each checkpoint keeps its own.
CONSTANTS: dict[str, Any] = {
    "wavelengths": WAVELENGTHS,
    "radii": RADII,
    "move_speeds": MOVE_SPEEDS,
    "move_compression": MOVE_COMPRESSION,
    "vggt_keeps_aspect": True,
    "finds_background": True,
}
# By backbone, where it is not 0. Prismatic was pretrained with its images after the prompt's first token.
PROMPT_TOKENS_BEFORE_IMAGES = {"prismatic": 1}

_FULL_SIZE: dict[str, Any] = {
    "scene_size": 224,
    "field_width": 128,
    "monocular_layers": 12,
    "cross_view_layers": 2,
    "depth_candidates": 128,
    "teacher_grid": 16,
    "feature_dim": 128,
    "renders_per_view": 0,
    "crop_scale": 0.9,
    "merge_target": 1000,
    "scene_queries": 64,
    "decoder_width": 128,
    "token_colors": False,
    "keyposes": False,
    "wrist_dropout": 0.0,
    "skip_pauses": True,
    "lora_rank": 64,
    "recompute_activations": True,
    "action_queries": 64,
    "phase_shares": [0.02, 0.2, 0.18, 0.6],
    "muon": False,
    "codec_lr": 1e-3,
    "field_lr": 4e-4,
    "policy_lr": 2e-4,
}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": _FULL_SIZE
    | {"teachers": ["siglip2-so400m", "dinov2-large"], "backbone": "prismatic", "tower_size": 224, "head_width": 896},
    "small": _FULL_SIZE
    | {"teachers": ["siglip2-base", "dinov2-small"], "backbone": "smolvlm", "tower_size": 384, "head_width": 384},
    "nano": {
        "scene_size": 96,
        "field_width": 64,
        "monocular_layers": 2,
        "cross_view_layers": 1,
        "depth_candidates": 32,
        "teachers": ["dinov2-small"],
        "teacher_grid": 12,
        "feature_dim": 32,
        "renders_per_view": 1,
        "crop_scale": 1.0,
        "merge_target": 128,
        "scene_queries": 16,
        "decoder_width": 64,
        "token_colors": True,
        "keyposes": True,
        "wrist_dropout": 0.1,
        "skip_pauses": True,
        "backbone": "nano",
        "tower_size": 64,
        "lora_rank": 0,
        "recompute_activations": False,
        "action_queries": 4,
        "head_width": 96,
        "phase_shares": [0.01, 0.29, 0.1, 0.6],
        "muon": True,
        "codec_lr": 6e-3,
        "field_lr": 2e-3,
        "policy_lr": 1.5e-3,
    },
}
