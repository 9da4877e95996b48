"""The policy phase of a `vistavla`: from a batch to the network's inputs, and to its loss."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..augment.samples import augmented
from ..data import keys
from ..data.batches import processed
from ..data.trajectories import Trajectories
from ..fusion.routed import RoutedVLA
from ..spec import VLASpec
from ..tokens import Tokens
from ..vla import VLA, Inputs
from ..vla.model import masked_l1
from .geometry_source import GeometrySource
from .recovery import Lesson, Recovery

if TYPE_CHECKING:  # it loads PyArrow, and every LeRobot command imports this module
    from ..data.columns import Columns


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


class PolicyLoss:
    """A frame of `dataset` is seen with the rest of its episode. Any other, or a streamed one, has only its chunk."""

    def __init__(self, spec: VLASpec, dataset: "Columns | None") -> None:
        self._spec = spec
        self._trajectories = None
        if (spec.skips_pauses or spec.vla.keyposes) and dataset is not None and dataset.has_frames:
            self._trajectories = Trajectories(dataset, spec.robot, spec.skips_pauses)

    def __call__(self, vla: VLA, geometry: GeometrySource, batch: dict[str, Any]) -> tuple[Tensor, dict[str, float]]:
        """Each sample's loss (B,), and values for the log."""
        spec = geometry.spec
        assert isinstance(spec, VLASpec)
        route = spec.route
        scene = geometry.tokens(batch, cached=True) if route.acts_on_geometry else None
        inputs = vla_inputs(vla, spec, batch, scene)
        with torch.autocast(inputs.state.device.type, enabled=False):
            lesson = self._lesson(inputs, batch, vla.training)
        inputs = lesson.inputs
        if vla.training:
            inputs = augmented(inputs, spec.augment, route, spec.field.restyle, spec.tokens.token_colors)

        outputs = vla.outputs(inputs)
        losses = masked_l1(outputs.actions, lesson.targets, lesson.is_pad)
        logs = {"policy_l1": losses.mean().item()}
        if outputs.finding is not None and inputs.keypose is not None:
            losses = losses + outputs.finding.loss
            logs["keypose"] = outputs.finding.loss.mean().item()
        if isinstance(vla, RoutedVLA) and route.fusion == "forcing":
            misfit = vla.misfit(outputs.states, geometry.maps(batch))
            losses = losses + route.forcing_weight * misfit
            logs["alignment"] = misfit.mean().item()
        return losses, logs

    @cached_property
    def _recovery(self) -> Recovery:
        assert self._trajectories is not None
        return Recovery(self._spec, self._trajectories)

    def _lesson(self, inputs: Inputs, batch: dict[str, Any], training: bool) -> Lesson:
        actions = batch[keys.ACTIONS].float()
        is_pad = batch.get(keys.ACTION_IS_PAD, torch.zeros_like(actions[..., 0], dtype=torch.bool))
        trajectories = self._trajectories if keys.FRAME in batch else None
        if trajectories and (rows := trajectories.rows_of(batch[keys.FRAME], actions[:, 0])) is not None:
            if training and self._spec.vla.keyposes:
                return self._recovery.lesson(inputs, rows)
            if self._spec.skips_pauses:
                chunks = trajectories.chunks(rows, torch.arange(actions.shape[1]))
                actions, is_pad = (part.to(actions.device) for part in chunks)
        return Lesson(inputs, self._spec.action_space.encode(actions, batch[keys.STATE].float()), is_pad)
