"""What our configs share. A config holds what was asked for, and its `spec` holds what was decided."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar

import draccus
import torch
from huggingface_hub.constants import CONFIG_NAME
from lerobot.configs import NormalizationMode, PreTrainedConfig
from lerobot.optim import AdamWConfig

from ..checkpoint.files import CheckpointFiles
from ..checkpoint.saved_spec import FORMAT_VERSION, check_format, read_spec, write_spec
from ..checkpoint.sources import Sources
from ..data.renaming import with_calibration
from ..migrations.checkpoint import RETIRED_OPTIONS, RetiredOptions
from ..spec import FieldOptions, RunContext, Spec
from ..spec.building import policy_features
from ..spec.checks import check_options
from ..spec.presets import PRESETS
from ..training.muon import MuonConfig
from ..training.phases import PhaseSchedulerConfig
from . import run_context

OPTIMIZER: dict[str, Any] = {"betas": (0.9, 0.95), "weight_decay": 0.01, "grad_clip_norm": 1.0}

# These describe one command on one machine. Saved, they would steer whoever loads the checkpoint next.
_NOT_SAVED = {"rig", "field", "host", "precision", "cuda_graph"}
_NOT_SAVED |= {"push_to_hub", "repo_id", "pretrained_path", "trust_remote_code", *RETIRED_OPTIONS}


@dataclass
class VistaConfig(RetiredOptions, FieldOptions, PreTrainedConfig):
    options_class: ClassVar[type[FieldOptions]] = FieldOptions

    # The default is to push only when repo_id is given.
    push_to_hub: bool | None = None  # type: ignore[assignment]
    format_version: int = field(default=FORMAT_VERSION, init=False)
    normalization_mapping: dict[str, NormalizationMode] = field(default_factory=dict, init=False)  # a host's

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_obs_steps != 1:
            raise ValueError(f"--policy.n_obs_steps is {self.n_obs_steps}. It must be 1.")
        if self.dtype not in (None, torch.float32):
            raise ValueError(f"--policy.dtype is {self.dtype}. It must be left out; see --policy.precision.")
        if self.push_to_hub is None:
            self.push_to_hub = bool(self.repo_id)

        defaults = {option.name: option.default for option in fields(self.options_class) if option.init}
        typed = run_context.typed_over_checkpoint()
        if typed is None:
            typed = {name for name, default in defaults.items() if getattr(self, name) != default}
        self._typed = frozenset(typed)
        self._episodes: Collection[int] | None = None
        self._renamed_keys: list[str] = []
        self._sources: Sources | None = None
        self._spec: Spec | None = None
        self._options = self.options_class(**{name: getattr(self, name) for name in defaults})
        check_options(self._options)

    def __setattr__(self, name: str, value: Any) -> None:
        """An option that is assigned counts as typed."""
        super().__setattr__(name, value)
        if name == "format_version":
            check_format(value)
        if "_options" in vars(self) and name in self.options_class.__dataclass_fields__:
            self._options = self._options.changed(name, value)
            self._typed |= {name}
            self._spec = None

    @property
    def spec(self) -> Any:
        """A `Spec` of this config's type. It is resolved anew after an option or a source has changed."""
        if self._spec is None:
            sources = self.sources
            run = replace(sources.run, typed=self._typed, trains_adapters=self.use_peft)
            self._spec = replace(sources, run=run).resolve(self._options)
            self._show(self._spec)
        return self._spec

    @property
    def sources(self) -> Sources:
        if self._sources is None:
            self.read_sources(None)
        assert self._sources is not None
        return self._sources

    def read_sources(self, dataset_meta: Any | None, hub_options: Mapping[str, Any] | None = None) -> None:
        """Read the checkpoint that `pretrained_path` names, the dataset and the running command."""
        training = run_context.training_options()
        resumes = bool(training and training.resume)
        run = RunContext(resumes=resumes, only_acts=run_context.only_acts(), on_robot=run_context.on_robot())
        features = (self.input_features or {}) | (self.output_features or {})
        sources = (self._sources or Sources(features=features)).restarted(run)
        if self.pretrained_path is not None:
            files = CheckpointFiles(self.pretrained_path, {**(hub_options or {}), "revision": self.pretrained_revision})
            sources = replace(sources, checkpoint=Path(self.pretrained_path), saved=read_spec(files))
        if dataset_meta is not None:
            renamed = zip(dataset_meta.features, self._renamed_keys, strict=False)
            rename_map = with_calibration({old: new for old, new in renamed if old != new})
            episodes = run_context.trained_episodes() if training else self._episodes
            sources = sources.with_dataset(dataset_meta, rename_map, episodes, training and training.tolerance_s)
        if rig := run_context.server_rig():
            self.rig = rig
        self._sources, self._spec = sources, None

    def change_sources(self, **changes: Any) -> None:
        self._sources, self._spec = replace(self.sources, **changes), None

    def offer_dataset(self, dataset_meta: Any | None, statistics: Mapping[str, Any] | None) -> None:
        """From a processor factory. It cannot reshape a policy that is built, but supplies ranges that one lacks."""
        if self._sources is None:
            self.read_sources(dataset_meta)
        statistics = statistics or (dataset_meta and dataset_meta.stats)
        if statistics and self.sources.dataset is None:
            self.change_sources(statistics=statistics)

    def select_episodes(self, episodes: Collection[int] | None) -> None:
        """Before `make_policy`: the episodes that will be trained on, which `dataset.meta` does not tell."""
        self._episodes = episodes

    def set_dataset_feature_metadata(self, features: Mapping[str, Any]) -> None:
        """`make_policy` gives the dataset's features in their order, after its `rename_map`."""
        self._renamed_keys = list(features)

    def validate_features(self) -> None:
        """`resolve` checks them."""

    def get_optimizer_preset(self) -> AdamWConfig:
        """LeRobot asks before there is a dataset, and so before there is a spec."""
        muon = PRESETS[self.preset]["muon"] if self.muon is None else self.muon
        return MuonConfig(**OPTIMIZER) if muon else AdamWConfig(**OPTIMIZER, fused=True)

    def get_scheduler_preset(self) -> PhaseSchedulerConfig:
        self._prepare_dataset()
        return PhaseSchedulerConfig()

    @property
    def observation_delta_indices(self) -> None:
        self._prepare_dataset()  # a resumed run asks for no scheduler

    @property
    def action_delta_indices(self) -> list[int] | None:
        return None

    @property
    def reward_delta_indices(self) -> None:
        return None

    def _show(self, spec: Spec) -> None:
        """For LeRobot, which reads and saves a config's attributes. What was asked for stays in `_options`."""
        values = spec.values() | {"field": None, "host": None}  # their weights are ours now: resuming needs neither
        self.__dict__.update({name: values[name] for name in self.options_class.__dataclass_fields__ if name in values})
        self.input_features, self.output_features = policy_features(spec)
        self.format_version = FORMAT_VERSION

    def _save_pretrained(self, save_directory: Path) -> None:
        if self._sources is not None or self.pretrained_path is not None:
            write_spec(self.spec, save_directory)
        content: dict[str, Any] = draccus.encode(self, PreTrainedConfig)
        saved = {name: value for name, value in content.items() if name not in _NOT_SAVED}
        (save_directory / CONFIG_NAME).write_text(json.dumps(saved, indent=4))

    def _prepare_dataset(self) -> None:
        """`lerobot-train` has no hook before it opens its dataset, but by then it has asked its policy for these."""
        from ..data.preparing import prepare_dataset

        training = run_context.training_options()
        if training is not None and training.policy is self and "_dataset_prepared" not in vars(self):
            prepare_dataset(training)
            self._dataset_prepared = True
