"""`vistavla` and `vista_field`: thin adapters between LeRobot's batches and the networks."""

from typing import Any, ClassVar, Self

from torch import Tensor

from ..data import keys
from ..field import GaussianField
from ..geometry import Views
from ..runtime.inference_copy import InferenceCopy
from ..spec import Purpose
from ..spec.building import make_vla
from ..training.adapters import adapter_targets, hold_unsaved_memory, modules_with_memory
from ..training.cache import WeightWatch
from ..training.phases import Phase
from ..training.policy_loss import PolicyLoss, vla_inputs
from ..vla import Inputs
from .acting import ActingPolicy
from .base import UNTRAINED, VistaPolicy
from .configuration_vista import VistaFieldConfig, VistaVLAConfig

_FSDP_UNITS = {"BridgeBlock", "LlamaDecoderLayer", "Qwen2DecoderLayer", "SmolVLMEncoderLayer", "Block"}


class VistaFieldPolicy(VistaPolicy):
    """Stage I alone. It trains like a policy, but cannot act."""

    config_class = VistaFieldConfig
    name = "vista_field"
    _fsdp_wrap_modules: ClassVar = ["Encoder"]

    def forward(self, batch: dict[str, Any]) -> tuple[Tensor, dict[str, float]]:
        return self._field_loss(self._begin_step(Phase.SEMANTICS), batch)

    def reset(self) -> None:
        """A field keeps nothing between frames."""

    def predict_action_chunk(self, batch: dict[str, Any], **_: Any) -> Tensor:
        raise ValueError("A vista_field cannot act. Train --policy.type=vistavla with it as --policy.field.")

    select_action = predict_action_chunk


class VistaVLAPolicy(ActingPolicy):
    config_class = VistaVLAConfig
    name = "vistavla"

    def __init__(self, config: VistaVLAConfig, *arguments: Any, **options: Any) -> None:
        super().__init__(config, *arguments, **options)
        self.vla = make_vla(self.spec)
        if self.spec.training.head_only:
            for name, weight in self.vla.named_parameters(prefix="vla"):
                if not name.startswith(("vla.head.", *self.spec.run.fresh_layers)):
                    weight.requires_grad_(False)
        # LeRobot reads this from the class, and Accelerate refuses a name that the model lacks.
        type(self)._fsdp_wrap_modules = sorted({type(module).__name__ for module in self.modules()} & _FSDP_UNITS)
        self._weights = WeightWatch(self)
        self._inference_copy: InferenceCopy | None = None
        self._copied_for = self.spec
        self._loss = PolicyLoss(self.spec, config.sources.dataset)

    def forward(self, batch: dict[str, Any], reduction: str = "mean") -> tuple[Tensor, dict[str, float]]:
        phase = self._begin_step(Phase.POLICY)
        self._inference_copy = None  # training needs the memory
        if phase != Phase.POLICY:
            self.geometry.cache.clear()
            return self._field_loss(phase, batch)
        if self.spec.uses_field:
            self.field_trainer.release()
        losses, logs = self._loss(self.vla, self.geometry, batch)
        return losses if reduction == "none" else losses.mean(), logs

    def update(self) -> None:
        """`lerobot-train` calls this after each step of the optimiser."""
        self._inference_copy = None

    def _plan(self, batch: dict[str, Any], **_: Any) -> Tensor:
        """In the robot's units."""
        spec, state = self.spec, batch[keys.STATE].float()
        if self.trained_phase != Phase.POLICY:
            if self.clock.phase is not None:  # an evaluation in the middle of Stage I
                return spec.action_space.hold(state)[:, None].expand(-1, spec.vla.chunk_size, -1)
            if self.trained_phase != UNTRAINED or spec.run.purpose != Purpose.NEW:
                raise ValueError(
                    "This checkpoint's policy phase never began, so its actions would be random. Resume its training "
                    "with --resume=true, or load a later checkpoint."
                )
        outputs = self.inference_copy()(*self.network_inputs(batch))
        if not outputs.isfinite().all():
            raise ValueError("The policy's output is NaN, so its weights are damaged. Load an earlier checkpoint.")
        return spec.action_space.decode(outputs.clone(), state)

    @property
    def acting_field(self) -> GaussianField | None:
        return self.field if self.spec.uses_field and self.spec.route.acts_on_geometry else None

    def inference_copy(self) -> InferenceCopy:
        """The fast copy of the networks, made anew whenever their weights or the options have changed."""
        if self._weights.changed() or self._inference_copy is None or self._copied_for is not self.spec:
            self._inference_copy = None  # free the old copy first
            self._copied_for = self.spec
            tokens, run = self.spec.tokens, self.spec.run
            self._inference_copy = InferenceCopy(self.acting_field, self.vla, tokens, run.precision, run.cuda_graph)
        return self._inference_copy

    def network_inputs(self, batch: dict[str, Any]) -> tuple[Views | None, Inputs]:
        """What the inference copy takes. It runs the field itself, on the scene views."""
        if self.acting_field is not None:
            return self.geometry.views(batch), vla_inputs(self.vla, self.spec, batch, None)
        scene = self.geometry.tokens(batch, cached=False) if self.spec.route.acts_on_geometry else None
        return None, vla_inputs(self.vla, self.spec, batch, scene)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.config.use_peft:
            hold_unsaved_memory(self.vla)
        return self

    def _get_default_peft_targets(self) -> dict[str, Any]:
        return {"target_modules": adapter_targets(self.vla, self.spec)}

    def _validate_peft_config(self, peft_config: Any) -> None:
        super()._validate_peft_config(peft_config)
        peft_config.modules_to_save = [*(peft_config.modules_to_save or ()), *modules_with_memory(self.vla)]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_inference_copy": None}  # packed weights and CUDA graphs cannot be copied
