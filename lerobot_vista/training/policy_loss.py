"""The policy phase of a `vistavla`: from a batch to the network's inputs, and to its loss."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..augment.samples import augmented
from ..data import keys
from ..data.batches import processed
from ..data.pauses import Pauses
from ..fusion.routed import RoutedVLA
from ..spec import VLASpec
from ..tokens import Tokens
from ..vla import VLA, Inputs
from ..vla.model import masked_l1
from .geometry_source import GeometrySource

if TYPE_CHECKING:  # it loads PyArrow, and every LeRobot command imports this module
    from ..data.columns import Columns


def pauses_of(spec: VLASpec, dataset: "Columns | None") -> Pauses | None:
    """A streamed dataset cannot be read ahead, and so keeps its pauses."""
    if spec.skips_pauses and dataset is not None and dataset.has_frames:
        return Pauses(dataset, spec.robot)
    return None


def vla_inputs(vla: VLA, spec: VLASpec, batch: dict[str, Any], scene: Tokens | None) -> Inputs:
    ids, mask = processed(batch, keys.PROMPT_IDS), processed(batch, keys.PROMPT_MASK)
    return Inputs(
        scene=scene,
        prompt=vla.backbone.embed_prompt(ids, mask),
        prompt_mask=mask,
        state=spec.action_space.encode_state(batch[keys.STATE].float()),
        images=processed(batch, keys.TOWER_IMAGES) if spec.tower_cameras else None,
        base_from_gripper=batch.get(keys.GRIPPER_POSE),
        patch_points=batch.get(keys.PATCH_POINTS),
        instruction_code=vla.backbone.instruction_code(ids, mask),
    )


def policy_losses(
    vla: VLA, spec: VLASpec, geometry: GeometrySource, pauses: Pauses | None, batch: dict[str, Any]
) -> tuple[Tensor, dict[str, float]]:
    """Each sample's loss (B,), and values for the log."""
    route, space = spec.route, spec.action_space
    scene = geometry.tokens(batch, cached=True) if route.acts_on_geometry else None
    inputs = vla_inputs(vla, spec, batch, scene)
    actions = batch[keys.ACTIONS].float()
    is_pad = batch.get(keys.ACTION_IS_PAD, torch.zeros_like(actions[..., 0], dtype=torch.bool))
    if pauses is not None and keys.FRAME in batch:
        actions, is_pad = pauses.skipped(batch[keys.FRAME], actions, is_pad)
    if vla.training:
        inputs = augmented(inputs, spec.augment, route, spec.field.restyle, spec.has_foreground_colors)

    predicted, states, _ = vla.actions_and_states(inputs)
    losses = masked_l1(predicted, space.encode(actions, batch[keys.STATE].float()), is_pad)
    logs = {"policy_l1": losses.mean().item()}
    if isinstance(vla, RoutedVLA) and route.fusion == "forcing":
        misfit = vla.misfit(states, geometry.maps(batch))
        losses = losses + route.forcing_weight * misfit
        logs["alignment"] = misfit.mean().item()
    return losses, logs
