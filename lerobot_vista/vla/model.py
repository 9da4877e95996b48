"""The policy network: [visual, language, Gaussian, action queries] through a language model, into the bridge head."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..tokens import QueryDecoder, Tokens
from .backbones import make_backbone
from .head import BridgeHead
from .settings import VLASettings

_GRIPPER_CHANNELS = 9


@dataclass(frozen=True)
class Inputs:
    prompt: Tensor  # (B, L, W), from the backbone's `embed_prompt`
    prompt_mask: Tensor  # (B, L), false on padding
    state: Tensor  # (B, S), normalised
    images: Tensor | None = None  # (B, I, 3, H, W) in [0, 1], for the vision tower
    scene: Tokens | None = None  # merged Gaussians
    base_from_gripper: Tensor | None = None  # (B, 4, 4)


class VLA(nn.Module):
    def __init__(
        self, settings: VLASettings, feature_dim: int, state_dim: int, action_dim: int, pretrained: bool
    ) -> None:
        super().__init__()
        self.backbone = make_backbone(settings, pretrained)
        width, layers = self.backbone.language.config.hidden_size, self.backbone.language.config.num_hidden_layers
        self.decoder = None
        self.wrist_dropout = settings.wrist_dropout if settings.scene == "gaussians" else 0.0
        if settings.scene == "gaussians":
            self.decoder = QueryDecoder(
                feature_dim + 3 * settings.token_colors,
                settings.decoder_width,
                settings.scene_queries,
                width,
                sees_centers=settings.token_centers,
                sees_gripper=settings.gripper_pose,
            )
        self.action_queries = nn.Parameter(self.backbone.token_scale * torch.randn(settings.action_queries, width))
        proprio_dim = state_dim + settings.gripper_pose * _GRIPPER_CHANNELS
        self.head = BridgeHead(width, layers, settings.head_width, proprio_dim, settings.chunk_size, action_dim)

    def forward(self, inputs: Inputs) -> Tensor:
        """Normalised actions (B, chunk_size, A)."""
        images = inputs.images
        if images is not None and self.training and self.wrist_dropout:
            images = images.masked_fill(torch.rand_like(images[:, :, :1, :1, :1]) < self.wrist_dropout, 0.5)
        before = [] if images is None else [self.backbone.embed_images(images)]
        after = []
        if self.decoder is not None:
            after.append(self.backbone.token_scale * self.decoder(inputs.scene, inputs.base_from_gripper))
        context = [*before, inputs.prompt, *after]
        lengths = [sum(part.shape[1] for part in parts) for parts in (before, after)]
        context_mask = F.pad(inputs.prompt_mask, lengths, value=True)

        sequence = torch.cat([*context, self.action_queries.expand(len(context_mask), -1, -1)], 1)
        layer_states = self.backbone(sequence, F.pad(context_mask, (0, len(self.action_queries)), value=True))
        return self.head(layer_states, context_mask, _proprioception(inputs))


def masked_l1(predicted: Tensor, target: Tensor, is_pad: Tensor) -> Tensor:
    """Each sample's mean error (B,) over actions (B, T, A), skipping the steps (B, T) past the end of its episode."""
    errors = (predicted - target).abs().mean(-1).masked_fill(is_pad, 0)
    return errors.sum(1) / (~is_pad).sum(1).clamp(min=1)


def _proprioception(inputs: Inputs) -> Tensor:
    pose = inputs.base_from_gripper
    if pose is None:
        return inputs.state
    return torch.cat([inputs.state, 5 * pose[:, :3, 3], pose[:, :3, :2].flatten(1)], -1)
