"""Reading a checkpoint's weights, and taking its field for `--policy.field`."""

import logging
from collections.abc import Sequence
from typing import Any

from safetensors import SafetensorError
from torch import Tensor, nn

from ..spec import Spec
from ..training.phases import Phase
from ..weights.strict import load_strictly
from .files import CheckpointFiles
from .saved_spec import read_spec

logger = logging.getLogger(__name__)


def load_weights(policy: nn.Module, checkpoint: Any, fresh_layers: Sequence[str]) -> None:
    """From one of LeRobot's `SafetensorsCheckpoint`s. Weights with one of those prefixes stay as they are."""
    fresh = {name: tensor for name, tensor in policy.state_dict().items() if name.startswith(tuple(fresh_layers))}
    if fresh:
        logger.warning("The dataset's state or actions differ from the checkpoint's. Starting afresh: %s", list(fresh))
    kept = {name: tensor for name, tensor in _read(checkpoint).items() if not name.startswith(tuple(fresh_layers))}
    load_strictly(policy, kept | fresh, f"The checkpoint {checkpoint.files[0]}")


def trained_field_spec(source: str) -> Spec:
    try:
        spec = read_spec(CheckpointFiles(source))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"--policy.field={source} cannot be read ({error}). Give a Hub repo, or a run's "
            "checkpoints/last/pretrained_model folder."
        ) from error
    if not spec.uses_field:
        raise ValueError(f"--policy.field={source} holds no Gaussian field. Train one with --policy.type=vista_field.")
    return spec


def load_trained_field(field: nn.Module, source: str) -> None:
    from lerobot.policies import PreTrainedPolicy
    from lerobot.policies.checkpoint import SafetensorsCheckpoint

    checkpoint = SafetensorsCheckpoint(PreTrainedPolicy._resolve_weight_files(source))
    weights = _read(checkpoint, ("field.", "trained_phase"))
    if weights.pop("trained_phase", -1) < Phase.SEMANTICS:
        raise ValueError(f"The field in {source} never reached its semantics phase. Resume its training first.")
    own_names = {name.removeprefix("field."): tensor for name, tensor in weights.items()}
    load_strictly(field, own_names, f"The field in {source}")


def _read(checkpoint: Any, prefixes: str | tuple[str, ...] = "") -> dict[str, Tensor]:
    try:
        return {name: tensor for name, tensor in checkpoint.tensors() if name.startswith(prefixes)}
    except SafetensorError as error:
        raise ValueError(
            f"The checkpoint {checkpoint.files[0]} is cut short or damaged ({error}). Download or copy it again."
        ) from error
