"""What chooses and sizes the geometry tokens, the backbone and the action head."""

from dataclasses import dataclass

from ..field.settings import UNSET
from ..tokens.merge import LOCALITY, WINDOW


@dataclass
class GeometrySettings:
    # The source of geometry: "gaussians", or "vggt", which needs no calibration. Or none: "images" is the paper's 2D
    # baseline, and "depth" adds each patch's measured position to that.
    scene: str = "gaussians"
    # Its route into the VLA: "tokens" in the sequence; "early" or "late" cross-attention, before or after the language
    # model; or "forcing", a loss in training alone.
    fusion: str = "tokens"
    # The channels of that cross-attention.
    fusion_rank: int = 64
    # Whether it starts nearly shut and learns to open. False holds it open.
    fusion_gate: bool = True
    # The language layer that forcing aligns, counted from 1. The default is 9 in every 13.
    forcing_layer: int | None = None
    forcing_weight: float = 0.5
    # A Hub repo or a folder. These weights are for non-commercial use; facebook/VGGT-1B-Commercial is gated.
    vggt_weights: str = "facebook/VGGT-1B"
    # The side of each image given to VGGT, in pixels: a multiple of 14.
    vggt_size: int = 518

    # How pooled Gaussians become fewer: "merge", or as in the paper's ablations "farthest" or "entropy".
    reduction: str = "merge"
    # Merging stops below this many tokens.
    merge_target: int = UNSET
    # The distance, in metres, that costs a match one unit of cosine. 0 ignores distance, as the paper does.
    merge_locality: float = LOCALITY
    # Anchors that a token may merge into. 0 allows all, as the paper does.
    merge_window: int = WINDOW
    # Whether each token carries its pixels' mean colour beside its feature. The paper's do not.
    token_colors: bool = UNSET
    # Whether the policy reads the gripper's pose. The default is yes, if the dataset or the rig gives it.
    gripper_pose: bool = UNSET

    @property
    def has_geometry(self) -> bool:
        return self.scene in ("gaussians", "vggt")

    @property
    def acts_on_geometry(self) -> bool:
        return self.has_geometry and self.fusion != "forcing"


@dataclass
class VLASettings(GeometrySettings):
    # Actions predicted at once.
    chunk_size: int = 8
    # 0 replaces the decoder with a linear projection of every token, as in the paper's ablation.
    scene_queries: int = UNSET
    decoder_width: int = UNSET
    # Whether the decoder reads where tokens are. The paper's does not.
    token_centers: bool = True
    # Whether the decoder reads the instruction. The paper's does not.
    token_language: bool = True
    # The share of training samples whose wrist image is blanked, so that the policy learns to use the Gaussians.
    wrist_dropout: float = UNSET
    # About how far, in metres, training raises and lowers the tokens that are away from the gripper; 0 turns that off.
    scene_warp: float = 0.05
    # Whether demonstrated paths rise and sink with what they lead to. That needs gripper_frame and the tokens route.
    raise_paths: bool = True
    # Whether training tints the background, and adds made-up things to tokens that have colours.
    clutter: bool = UNSET
    # Whether the policy sees and moves in the gripper's frame alone, knowing neither its joints nor where it is. The
    # default is yes, if actions are joint targets and the arm's kinematics are known.
    gripper_frame: bool = UNSET

    backbone: str = UNSET
    # The side of each image given to the backbone's vision tower, in pixels.
    tower_size: int = UNSET
    # The rank of the adapters on a pretrained backbone's linear layers; 0 trains the backbone in full.
    lora_rank: int = UNSET
    # Whether the backbone recomputes its activations in the backward pass: slower, in far less memory.
    recompute_activations: bool = UNSET
    action_queries: int = UNSET
    head_width: int = UNSET
