"""Actions relative to the current state."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from lerobot.processor import EnvTransition, ProcessorStepRegistry, RelativeActionsProcessorStep, TransitionKey
from torch import Tensor

from ..data import keys


@ProcessorStepRegistry.register("vista_relative_actions_processor")
@dataclass
class RelativeActionsStep(RelativeActionsProcessorStep):
    """LeRobot's step, except that actions are always relative to the latest state.

    LeRobot's own holds the state of the last plan, but only if the caller binds it to the policy's queue; a loop that
    forgets to overshoots on every queued action. Ours tells the policy the origin, and the policy re-bases its queue.
    """

    action_dim: int = 0
    state_is_action: bool = False  # whether commanding the state holds the arm still; otherwise zeros do

    @property
    def relative(self) -> Tensor:
        """(A,) true for the values that are measured from the state."""
        return torch.tensor(self._build_mask(self.action_dim)) & self.enabled

    def __call__(self, transition: EnvTransition) -> EnvTransition:
        result = super().__call__(transition).copy()
        observation = dict(result[TransitionKey.OBSERVATION] or {})
        state = observation[keys.STATE]
        still = state if self.state_is_action else state.new_zeros(len(state), self.action_dim)
        origin = still * self.relative.to(state.device)
        result[TransitionKey.OBSERVATION] = observation | {keys.ACTION_ORIGIN: origin, keys.HOLD_ACTION: still - origin}
        return result

    def bind_action_queue(self, count_queued_actions: Callable[[], int] | None) -> None:
        """Stay unbound."""

    def get_config(self) -> dict:
        return super().get_config() | {"action_dim": self.action_dim, "state_is_action": self.state_is_action}
