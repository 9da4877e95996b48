"""The configs of `--policy.type=vistavla` and `--policy.type=vista_field`."""

import dataclasses
import json
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import draccus
import torch
import yaml
from huggingface_hub.constants import CONFIG_NAME
from lerobot.configs import NormalizationMode, PreTrainedConfig
from lerobot.optim import AdamWConfig

from ..data import keys
from ..data.provenance import Provenance
from ..data.roles import NO_CAMERA
from ..field.settings import UNSET, FieldSettings
from ..rig.rig import read_arm
from ..training.muon import MuonConfig
from ..training.phases import Phase, PhaseSchedulerConfig
from ..vla.backbones import BACKBONES
from ..vla.gripper_moves import GripperMoves
from ..vla.planner import PRECISIONS
from ..vla.scene import REDUCTIONS
from ..vla.settings import VLASettings
from .presets import PRESETS

FORMAT_VERSION = 1
MAX_VIEWS, MAX_VIEW_SIDE = 8, 1024
SCENES = ("gaussians", "images", "depth")
_OPTIMIZER: dict[str, Any] = {"betas": (0.9, 0.95), "weight_decay": 0.01, "grad_clip_norm": 1.0}

# These describe one command on one machine. Saved, they would steer whoever loads the checkpoint next.
_NOT_SAVED = (
    "rig",
    "field",
    "precision",
    "cuda_graph",
    "push_to_hub",
    "repo_id",
    "pretrained_path",
    "trust_remote_code",
)


@dataclass
class VistaConfig(FieldSettings, PreTrainedConfig):
    """What the two policy types share."""

    # paper, small or nano. It fills in every size and rate that is not given.
    preset: str = "paper"
    # Whether to download pretrained weights; false leaves them random, for tests and benchmarks.
    pretrained_backbones: bool = True
    # The cameras that build the Gaussians. Inferred from the dataset when that is unambiguous.
    scene_cameras: list[str] | str | None = None
    # The camera on the arm, or "none". Inferred likewise.
    wrist_camera: str | None = None
    # A rig file, for datasets and robots whose observations carry no calibration.
    rig: str | None = None
    # Whether Stage I learns from the dataset's depth streams, where it has them.
    use_depth: bool = True

    # The shares of --steps for the codec, geometry, semantics and policy phases.
    phase_shares: list[float] = UNSET
    codec_lr: float = UNSET
    field_lr: float = UNSET
    # Memory for the results of frozen networks, for each process; 0 turns caching off.
    cache_gb: float = 4.0
    # The default is to push only when repo_id is given.
    push_to_hub: bool = UNSET

    # Recorded from the preset and the dataset; not for typing.
    format_version: int = FORMAT_VERSION
    filled_preset: str | None = None
    filled_roles: list[str] | None = None
    provenance: Provenance | None = None
    seal: dict[str, int] = dataclasses.field(default_factory=dict)
    novel_camera: str | None = None
    fps: float | None = None
    state_names: list[str] = dataclasses.field(default_factory=list)
    normalization_mapping: dict[str, NormalizationMode] = dataclasses.field(
        default_factory=lambda: {
            "VISUAL": NormalizationMode.IDENTITY,
            "STATE": NormalizationMode.QUANTILES,
            "ACTION": NormalizationMode.QUANTILES,
        }
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.scene_cameras, str):  # beside --policy.path, LeRobot leaves [left,right] unparsed
            self.scene_cameras = draccus.decode(list[str], yaml.safe_load(self.scene_cameras))
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"This checkpoint has format {self.format_version}. Upgrade lerobot_policy_vista.")
        self._require("preset", self.preset in PRESETS, f"one of {list(PRESETS)}")
        if self.filled_preset not in (None, self.preset):
            raise ValueError(
                f"This checkpoint was trained with preset '{self.filled_preset}' and cannot become '{self.preset}'. "
                "Remove --policy.preset, or train from scratch with --policy.type."
            )
        self.filled_preset = self.preset
        for name, value in PRESETS[self.preset].items():
            if getattr(self, name, "absent") is UNSET:
                setattr(self, name, copy(value))
        if self.push_to_hub is UNSET:
            self.push_to_hub = bool(self.repo_id)

        self._require("n_obs_steps", self.n_obs_steps == 1, "1")
        self._require("dtype", self.dtype in (None, torch.float32), "left out; see --policy.precision")
        self._require_multiple("scene_size", 8)
        self._require("scene_size", self.scene_size <= MAX_VIEW_SIDE, f"at most {MAX_VIEW_SIDE}")
        self._require("scene_cameras", len(self.scene_cameras or []) <= MAX_VIEWS, f"at most {MAX_VIEWS} cameras")
        self._require_multiple("field_width", 32)
        self._require("depth_candidates", self.depth_candidates >= 2, "at least 2")
        self._require("crop_scale", 0 < self.crop_scale <= 1, "above 0 and at most 1")
        self._require("near", self.near is UNSET or 0 < self.near < (self.far or float("inf")), "between 0 and far")
        self._require(
            "phase_shares",
            len(self.phase_shares) == len(Phase) and min(self.phase_shares) >= 0 and sum(self.shares) > 0,
            "four shares (codec, geometry, semantics, policy), none negative, that leave something to train",
        )

    @property
    def shares(self) -> list[float]:
        """The shares of the phases that this policy has."""
        return self.phase_shares

    @property
    def uses_field(self) -> bool:
        return True

    @property
    def trains_field(self) -> bool:
        return any(self.shares[: Phase.POLICY])

    @property
    def field_cameras(self) -> list[str]:
        return list(self.scene_cameras or []) if self.uses_field else []

    @property
    def tower_cameras(self) -> list[str]:
        """The cameras whose images the backbone sees."""
        return []

    @property
    def calibrated_cameras(self) -> list[str]:
        return self.field_cameras

    def validate_features(self) -> None:
        if self.uses_field and not self.field_cameras:
            raise ValueError(
                "The Gaussian field needs a scene camera, and there is none. Name one with --policy.scene_cameras, "
                "or train with --policy.scene=images."
            )

    def get_optimizer_preset(self) -> AdamWConfig:
        return AdamWConfig(**_OPTIMIZER, fused=True)

    def get_scheduler_preset(self) -> PhaseSchedulerConfig:
        return PhaseSchedulerConfig(shares=self.shares)

    @property
    def observation_delta_indices(self) -> None:
        return None

    @property
    def action_delta_indices(self) -> list[int] | None:
        return None

    @property
    def reward_delta_indices(self) -> None:
        return None

    def _save_pretrained(self, save_directory: Path) -> None:
        content: dict[str, Any] = draccus.encode(self, PreTrainedConfig)
        saved = {name: value for name, value in content.items() if name not in _NOT_SAVED}
        (save_directory / CONFIG_NAME).write_text(json.dumps(saved, indent=4))

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise ValueError(f"--policy.{name} is {getattr(self, name)!r}. It must be {expected}.")

    def _require_multiple(self, name: str, unit: int) -> None:
        self._require(name, getattr(self, name) > 0 and getattr(self, name) % unit == 0, f"a multiple of {unit}")


@PreTrainedConfig.register_subclass("vista_field")
@dataclass
class VistaFieldConfig(VistaConfig):
    """Stage I alone."""

    @property
    def shares(self) -> list[float]:
        return self.phase_shares[: Phase.POLICY]


@PreTrainedConfig.register_subclass("vistavla")
@dataclass
class VistaVLAConfig(VLASettings, VistaConfig):
    """Both stages."""

    # Actions executed before planning again.
    n_action_steps: int = 4
    # Whether joint targets are learned relative to the current state. The default is yes, if actions and state have
    # the same names.
    relative_actions: bool = UNSET
    policy_lr: float = UNSET
    # Whether the weight matrices of the policy phase learn with Muon rather than AdamW.
    muon: bool = UNSET
    # With gripper_frame: the lowest and highest corner of the box that the gripper stays in, in metres. The default is
    # the demonstrated one, with a margin.
    fence: list[list[float]] | None = None
    # When fine-tuning: train the action head alone.
    head_only: bool = False
    # For acting: float32, bfloat16 or int8 (CPUs only). "auto" is bfloat16 on a CUDA card that has it, else float32.
    precision: str = "auto"
    # Whether acting on CUDA replays the whole plan as one graph.
    cuda_graph: bool = True
    # Recorded from the dataset; not for typing.
    action_names: list[str] = dataclasses.field(default_factory=list)
    arm: dict[str, Any] | None = None
    # A trained field: a folder or a Hub repo. Without it, the run trains its own first.
    field: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("scene", self.scene in SCENES, f"one of {list(SCENES)}")
        self._require("reduction", self.reduction in REDUCTIONS, f"one of {list(REDUCTIONS)}")
        corners = self.fence or [[0.0] * 3, [1.0] * 3]
        ordered = list(map(len, corners)) == [3, 3] and all(low < high for low, high in zip(*corners, strict=True))
        self._require("fence", ordered, "two corners, such as [[0.1, -0.3, 0.0], [0.5, 0.3, 0.4]]")
        self._require("scene_queries", self.scene_queries >= 0, "at least 0")
        self._require("backbone", self.backbone in BACKBONES, f"one of {list(BACKBONES)}")
        self._require("precision", self.precision in ("auto", *PRECISIONS), f"auto or one of {list(PRECISIONS)}")
        self._require_multiple("tower_size", BACKBONES[self.backbone].pixels_per_token)
        self._require("tower_size", self.tower_size <= MAX_VIEW_SIDE, f"at most {MAX_VIEW_SIDE}")
        self._require("wrist_dropout", 0 <= self.wrist_dropout < 1, "at least 0 and below 1")
        self._require_multiple("decoder_width", 4)
        self._require_multiple("head_width", 32)
        self._require("n_action_steps", 1 <= self.n_action_steps <= self.chunk_size, f"1 to {self.chunk_size}")
        self._require("field", self.field is None or self.uses_field, f"left out with --policy.scene={self.scene}")
        if self.field is not None or not self.uses_field:
            self.phase_shares = [0.0, 0.0, 0.0, 1.0]

    @property
    def uses_field(self) -> bool:
        return self.scene == "gaussians"

    @property
    def tower_cameras(self) -> list[str]:
        wrist = [] if self.wrist_camera is None or self.wrist_camera == NO_CAMERA else [self.wrist_camera]
        return wrist if self.uses_field else [*(self.scene_cameras or []), *wrist]

    @property
    def calibrated_cameras(self) -> list[str]:
        return self.tower_cameras if self.scene == "depth" else self.field_cameras

    def gripper_moves(self) -> GripperMoves | None:
        if not self.gripper_frame or self.arm is None or self.fps is None:
            return None
        return GripperMoves(read_arm(self.arm), self.action_names, self.chunk_size / self.fps, self.fence)

    @property
    def state_dim(self) -> int:
        return self.robot_state_feature.shape[0]

    @property
    def action_dim(self) -> int:
        return self.action_feature.shape[0]

    @property
    def commands_state(self) -> bool:
        """Whether an action is a target for the state, as with joint positions."""
        return bool(self.relative_actions or (self.action_names and self.action_names == self.state_names))

    @property
    def action_delta_indices(self) -> list[int]:
        return list(range(self.chunk_size))

    def get_optimizer_preset(self) -> AdamWConfig:
        return MuonConfig(**_OPTIMIZER) if self.muon else super().get_optimizer_preset()

    def validate_features(self) -> None:
        super().validate_features()
        if not self.field_cameras and not self.tower_cameras:
            raise ValueError(f"The policy has no camera. Record a dataset with '{keys.image('<camera>')}' streams.")
        if self.robot_state_feature is None or self.action_feature is None:
            raise ValueError(
                f"VistaVLA needs '{keys.STATE}' and '{keys.ACTIONS}'. Record both, or train Stage I alone with "
                "--policy.type=vista_field."
            )
        if self.gripper_frame and not (self.relative_actions and self.gripper_pose and self.gripper_moves()):
            raise ValueError(
                "Acting in the gripper's frame needs the gripper's pose, relative joint actions, and an arm whose "
                "joints are named in the dataset. Give a --policy.rig with that arm, or set "
                "--policy.gripper_frame=false."
            )
        if self.relative_actions and self.state_dim != self.action_dim:
            raise ValueError("Relative actions need a state of the actions' size. Set --policy.relative_actions=false.")
