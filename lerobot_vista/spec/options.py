"""What users may type as `--policy.NAME`. None leaves a value to the preset, the dataset or the checkpoint."""

import dataclasses
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

from ..tokens.merge import LOCALITY, WINDOW
from ..weights import sources


@dataclass
class FieldOptions:
    # paper, small or nano. It fills in every size and rate that is not given.
    preset: str = "paper"
    # Whether to download pretrained weights; false leaves them random, for tests and benchmarks.
    pretrained_backbones: bool = True
    # The cameras that build the Gaussians. Inferred from the dataset when that is unambiguous.
    scene_cameras: list[str] | str | None = None
    # The camera on the arm, two such as left_wrist,right_wrist, or "none". Inferred likewise.
    wrist_camera: str | None = None
    # A rig file. It calibrates a robot's cameras, and replaces whatever calibration a dataset has for the same ones.
    rig: str | None = None

    # The side of each scene view, in pixels: a multiple of 8.
    scene_size: int | None = None
    # Channels of the encoder at quarter resolution.
    field_width: int | None = None
    # Leading layers of the frozen DINOv2-S that give monocular features.
    monocular_layers: int | None = None
    cross_view_layers: int | None = None
    depth_candidates: int | None = None
    # The depth range of the plane sweep, in metres. The default follows the cameras' distance from the gripper.
    near: float | None = None
    far: float | None = None
    # Frozen vision towers whose features are distilled into the Gaussians.
    teachers: list[str] | None = None
    # Patches along each side of a teacher's feature map.
    teacher_grid: int | None = None
    # Channels of the codec's latent code, and so of each Gaussian's feature.
    feature_dim: int | None = None

    # Whether Stage I learns from the dataset's depth streams, where it has them.
    use_depth: bool = True
    # How many samples of a batch are rendered into each target view; 0 renders all. Depth supervises every sample.
    renders_per_view: int | None = None
    # Scene views are cropped at random to at least this share of their sides; 1 turns that off.
    crop_scale: float | None = None
    # With depth, Stage I redraws each scene view from up to this many metres away; 0 turns that off.
    restage_shift: float = 0.12
    # Whether training shows each scene on other tables, in other light and through other cameras.
    restyle: bool = True
    rgb_weight: float = 1.0
    depth_weight: float = 1.0
    feature_weight: float = 0.2

    # The shares of --steps for the codec, geometry, semantics and policy phases.
    phase_shares: list[float] | None = None
    codec_lr: float | None = None
    field_lr: float | None = None
    # Whether weight matrices learn with Muon rather than AdamW.
    muon: bool | None = None
    # Memory for the results of frozen networks, for each process; 0 turns caching off.
    cache_gb: float = 4.0

    # `config.json` shows these too, but they are not flags.
    fps: float | None = dataclasses.field(default=None, init=False)
    state_names: list[str] | None = dataclasses.field(default=None, init=False)

    def changed(self, name: str, value: Any) -> Self:
        """A copy with one value changed, which may be a recorded one."""
        options = copy(self)
        setattr(options, name, value)
        return options


@dataclass
class ActingOptions(FieldOptions):
    # A trained field: a folder or a Hub repo. Without it, a vistavla run trains its own first.
    field: str | None = None
    policy_lr: float | None = None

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
    # The language layer that forcing aligns, counted from 1. The default is nine thirteenths of the way through.
    forcing_layer: int | None = None
    forcing_weight: float = 0.5
    # A Hub repo or a folder. These weights are for non-commercial use; facebook/VGGT-1B-Commercial is gated.
    vggt_weights: str = sources.VGGT.repo_id
    # The longer side of each image given to VGGT, in pixels: a multiple of 14.
    vggt_size: int = 518
    # Whether the policy reads the gripper's pose. The default is yes, if the dataset or the rig gives it.
    gripper_pose: bool | None = None
    # The lowest and highest corner of the box that the gripper stays in, in metres. The default is the demonstrated
    # one, with a margin.
    fence: list[list[float]] | None = None

    # How pooled Gaussians become fewer: "merge", or as in the paper's ablations "farthest" or "entropy".
    reduction: str = "merge"
    # Merging stops below this many tokens.
    merge_target: int | None = None
    # The distance, in metres, that costs a match one unit of cosine. 0 ignores distance, as the paper does.
    merge_locality: float = LOCALITY
    # Anchors that a token may merge into. 0 allows all, as the paper does.
    merge_window: int = WINDOW
    # Whether each token carries its pixels' mean colour beside its feature. The paper's do not.
    token_colors: bool | None = None

    action_names: list[str] | None = dataclasses.field(default=None, init=False)


@dataclass
class VLAOptions(ActingOptions):
    backbone: str | None = None
    # The side of each image given to the backbone's vision tower, in pixels.
    tower_size: int | None = None
    # The rank of the adapters on a pretrained backbone's linear layers; 0 trains the backbone in full.
    lora_rank: int | None = None
    # Whether the backbone recomputes its activations in the backward pass: slower, in far less memory.
    recompute_activations: bool | None = None
    # 0 replaces the decoder with a linear projection of every token, as in the paper's ablation.
    scene_queries: int | None = None
    decoder_width: int | None = None
    # Whether the decoder reads where tokens are. The paper's does not.
    token_centers: bool = True
    # Whether the decoder reads the instruction. The paper's does not.
    token_language: bool = True
    action_queries: int | None = None
    head_width: int | None = None

    # Actions predicted at once. The default is 0.8 s of them, and at least 8.
    chunk_size: int | None = None
    # Actions executed before planning again. The default is 0.4 s of them, and at least 4.
    n_action_steps: int | None = None
    # Whether joint targets are learned relative to the current state. The default is yes, if actions and state have
    # the same names.
    relative_actions: bool | None = None
    # Whether the policy sees and moves in the gripper's frame alone, knowing neither its joints nor where it is. The
    # default is yes, if actions are joint targets and the arm's kinematics are known.
    gripper_frame: bool | None = None
    # Whether the policy finds where its gripper next opens or closes and steers for that, and learns the way back from
    # poses that no demonstration shows. It needs gripper_frame, one gripper, and a dataset that is not streamed.
    keyposes: bool | None = None

    # The share of training samples whose wrist image is blanked, so that the policy learns to use the Gaussians.
    wrist_dropout: float | None = None
    # Whether chunks leave out the demonstrator's pauses. The default is yes; no suits an arm that must wait.
    skip_pauses: bool | None = None

    # When fine-tuning: train the action head alone.
    head_only: bool = False
    # For acting: float32, bfloat16 or int8 (CPUs only). "auto" is bfloat16 on a CUDA card that has it, else float32.
    precision: str = "auto"
    # Whether acting on CUDA replays the whole plan as one graph.
    cuda_graph: bool = True


@dataclass
class FusionOptions(ActingOptions):
    # The policy to start from: a folder or a Hub repo.
    host: str | None = None
    # The route: "early" or "late" cross-attention, or "forcing".
    fusion: str = "early"
    policy_lr: float | None = 1e-4
    muon: bool | None = False
    # Actions executed before planning again. The default is the host's.
    n_action_steps: int | None = None

    host_entry: dict[str, Any] | None = dataclasses.field(default=None, init=False)  # the host's config
