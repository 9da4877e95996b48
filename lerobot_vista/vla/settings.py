"""What sizes the Gaussian tokens, the backbone and the action head."""

from dataclasses import dataclass

from ..field.settings import UNSET
from ..tokens.merge import LOCALITY, WINDOW


@dataclass
class VLASettings:
    # Actions predicted at once.
    chunk_size: int = 8
    # What the policy sees of the fixed cameras: "gaussians"; "images", the paper's 2D baseline; or "depth", which adds
    # each patch's measured position to that.
    scene: str = "gaussians"

    # How pooled Gaussians become fewer: "merge", or as in the paper's ablations "farthest" or "entropy".
    reduction: str = "merge"
    # Merging stops below this many tokens.
    merge_target: int = UNSET
    # The distance, in metres, that costs a match one unit of cosine. 0 ignores distance, as the paper does.
    merge_locality: float = LOCALITY
    # Anchors that a token may merge into. 0 allows all, as the paper does.
    merge_window: int = WINDOW
    # 0 replaces the decoder with a linear projection of every token, as in the paper's ablation.
    scene_queries: int = UNSET
    decoder_width: int = UNSET
    # Whether the decoder reads where tokens are. The paper's does not.
    token_centers: bool = True
    # Whether the decoder reads the instruction. The paper's does not.
    token_language: bool = True
    # Whether each token carries its pixels' mean colour beside its feature. The paper's do not.
    token_colors: bool = UNSET
    # The share of training samples whose wrist image is blanked, so that the policy learns to use the Gaussians.
    wrist_dropout: float = UNSET
    # About how far, in metres, training raises and lowers the tokens that are away from the gripper; 0 turns that off.
    scene_warp: float = 0.05
    # Whether training tints the background, and adds made-up things to tokens that have colours.
    clutter: bool = UNSET
    # Whether the policy reads the gripper's pose. The default is yes, if the dataset or the rig gives it.
    gripper_pose: bool = UNSET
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
