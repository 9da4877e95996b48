"""What the policy asks of a vision-language backbone."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ..prompt import PromptFormat


class Backbone(nn.Module, ABC):
    repo_id: ClassVar[str]  # of its pretrained weights
    prompt_format: ClassVar[PromptFormat]
    token_scale: ClassVar[float]  # the typical size of an entry of an input token
    pixels_per_token: ClassVar[int]  # along each side
    language: Any  # a causal `transformers` model without its vocabulary head

    @abstractmethod
    def embed_images(self, images: Tensor) -> Tensor:
        """(B, I, 3, H, W) in [0, 1] to (B, T, W)."""

    def embed_prompt(self, ids: Tensor, mask: Tensor) -> Tensor:
        """(B, L) to (B, L, W)."""
        return self.language.get_input_embeddings()(ids)

    def instruction_code(self, ids: Tensor, mask: Tensor) -> Tensor | None:
        """(B, L) to (B, W), where a backbone needs help to tell instructions apart."""
        return None

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        """Each layer's states for tokens (B, T, W). Padding, false in `mask` (B, T), changes no other token's."""
        itself = torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)
        visible = (mask[:, None, :] | itself).tril()
        output = self.language(
            inputs_embeds=tokens,
            attention_mask=visible[:, None],
            position_ids=mask.cumsum(1) - 1,
            output_hidden_states=True,
            use_cache=False,
        )
        return output.hidden_states[1:]

    def recompute_activations(self) -> None:
        """Keep only each layer's input for the backward pass."""
        module: Any
        for module in self.modules():
            if hasattr(module, "set_grad_checkpointing"):  # timm
                module.set_grad_checkpointing()
            elif getattr(module, "supports_gradient_checkpointing", False):  # transformers
                module.gradient_checkpointing_enable({"use_reentrant": False})

    def add_lora(self, rank: int) -> None:
        """Freeze the backbone and give each linear layer a trainable adapter."""
        from peft import LoraConfig, inject_adapter_in_model

        layers = [name for name, module in self.named_modules() if isinstance(module, nn.Linear)]
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers), self)
