"""The policy network: [visual, language, Gaussian, action queries] through a language model, into the bridge head."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..tokens import LinearProjection, PositionalEncoding, QueryDecoder, Tokens
from ..tokens.attention import mlp
from ..tokens.positions import NO_POSITIONS
from .backbones import make_backbone
from .head import BridgeHead
from .settings import VLASettings

_POSITION_SCALE = 5  # per metre, which brings a workspace to about [-1, 1]


@dataclass(frozen=True)
class Interface:
    """What the network reads and writes."""

    state_dim: int
    action_dim: int
    encoding: PositionalEncoding  # of points in the workspace; it also decides how much of the gripper's pose is read
    scene_dim: int = 0  # channels of a geometry token, or 0 where the sequence holds none
    scene_encoding: PositionalEncoding = NO_POSITIONS  # of those tokens' centres
    reads_depth: bool = False


@dataclass(frozen=True)
class Inputs:
    prompt: Tensor  # (B, L, W), from the backbone's `embed_prompt`
    prompt_mask: Tensor  # (B, L), false on padding
    state: Tensor  # (B, S), normalised
    images: Tensor | None = None  # (B, I, 3, H, W) in [0, 1], for the vision tower
    scene: Tokens | None = None  # the geometry
    base_from_gripper: Tensor | None = None  # (B, 4, 4)
    patch_points: Tensor | None = None  # (B, T, 4): where each image token is, and how much of it was measured
    instruction_code: Tensor | None = None  # (B, W), from the backbone


class VLA(nn.Module):
    def __init__(self, settings: VLASettings, interface: Interface, pretrained: bool) -> None:
        super().__init__()
        self.settings = settings
        self.encoding = interface.encoding
        self.backbone = make_backbone(settings, pretrained)
        self.width = width = self.backbone.language.config.hidden_size
        self.depth = self.backbone.language.config.num_hidden_layers
        self.decoder = self._make_decoder(interface) if interface.scene_dim else None
        self._add_route()
        self.from_depth = mlp(self.encoding.channels, width, width) if interface.reads_depth else None
        self.action_queries = nn.Parameter(self.backbone.token_scale * torch.randn(settings.action_queries, width))
        proprio_dim = interface.state_dim + self._pose_dim()
        self.head = BridgeHead(
            width, self.depth, settings.head_width, proprio_dim, settings.chunk_size, interface.action_dim
        )

    def forward(self, inputs: Inputs) -> Tensor:
        """Normalised actions (B, chunk_size, A)."""
        return self.actions_and_states(inputs)[0]

    def actions_and_states(self, inputs: Inputs) -> tuple[Tensor, Sequence[Tensor], Tensor | None]:
        """Also each language layer's states (B, T, W), and the vision tower's tokens if there are images."""
        patches = None if inputs.images is None else self.backbone.embed_images(inputs.images)
        context, context_mask = self._context(inputs, patches)
        queries = self.action_queries.expand(len(context), -1, -1)
        sequence_mask = F.pad(context_mask, (0, len(self.action_queries)), value=True)
        states = self.backbone(torch.cat([context, queries], 1), sequence_mask)
        actions = self.head(self._before_head(states, inputs), context_mask, self._proprioception(inputs))
        return actions, states, patches

    def image_span(self, images: int) -> slice:
        """Where the tokens of that many images lie in the sequence."""
        start = self.settings.prompt_tokens_before_images
        return slice(start, start + images * self._grid**2)

    def as_maps(self, image_tokens: Tensor) -> Tensor:
        """(B, I * h * w, W) to (B, I, h, w, W)."""
        return image_tokens.unflatten(1, (-1, self._grid, self._grid))

    def visual(self, sequence: Tensor, images: int) -> Tensor:
        """The tokens (B, images, h, w, W) of the first images of a sequence (B, T, W)."""
        return self.as_maps(sequence[:, self.image_span(images)])

    def decoder_inputs(self, inputs: Inputs) -> tuple[Tokens, Tensor | None, Tensor]:
        assert inputs.scene is not None
        mask = inputs.prompt_mask[..., None]
        instruction = (inputs.prompt * mask).sum(1) / mask.sum(1) / self.backbone.token_scale
        if inputs.instruction_code is not None:
            instruction = instruction + inputs.instruction_code
        return inputs.scene, inputs.base_from_gripper, instruction

    # `fusion.RoutedVLA` brings geometry in at these three points.

    def _add_route(self) -> None:
        """The paper's only route is the decoder."""

    def _before_backbone(self, image_tokens: Tensor, inputs: Inputs) -> Tensor:
        return image_tokens

    def _before_head(self, states: Sequence[Tensor], inputs: Inputs) -> Sequence[Tensor]:
        return states

    @property
    def _grid(self) -> int:
        return self.settings.tower_size // self.backbone.pixels_per_token

    def _make_decoder(self, interface: Interface) -> nn.Module:
        settings = self.settings
        encoding = interface.scene_encoding if settings.token_centers else NO_POSITIONS
        if not settings.scene_queries:
            return LinearProjection(interface.scene_dim, self.width, encoding)
        language_dim = self.width if settings.token_language else 0
        return QueryDecoder(
            interface.scene_dim, settings.decoder_width, settings.scene_queries, self.width, encoding, language_dim
        )

    def _context(self, inputs: Inputs, patches: Tensor | None) -> tuple[Tensor, Tensor]:
        """The tokens (B, T, W) before the action queries, and their mask (B, T)."""
        image_tokens = scene_tokens = inputs.prompt[:, :0]
        if patches is not None:
            image_tokens = self._before_backbone(self._image_tokens(patches, inputs), inputs)
        if self.decoder is not None:
            scene_tokens = self.backbone.token_scale * self.decoder(*self.decoder_inputs(inputs))

        split = self.settings.prompt_tokens_before_images  # those tokens are never padding
        context = torch.cat([inputs.prompt[:, :split], image_tokens, inputs.prompt[:, split:], scene_tokens], 1)
        return context, F.pad(inputs.prompt_mask, (image_tokens.shape[1], scene_tokens.shape[1]), value=True)

    def _image_tokens(self, tokens: Tensor, inputs: Inputs) -> Tensor:
        if self.decoder is None and inputs.instruction_code is not None:  # as the decoder weights its own tokens
            tokens = tokens * (1 + inputs.instruction_code[:, None])
        if self.from_depth is not None and inputs.patch_points is not None:
            points, measured = inputs.patch_points.split([3, 1], -1)
            positions = self.from_depth(self.encoding(points, inputs.base_from_gripper))
            tokens = tokens + self.backbone.token_scale * measured * positions
        return tokens

    def _pose_dim(self) -> int:
        channels = 0
        if self.encoding.from_gripper:
            channels += 6  # two columns of the rotation
            if self.encoding.in_base:
                channels += 3  # the position
        return channels

    def _proprioception(self, inputs: Inputs) -> Tensor:
        pose = inputs.base_from_gripper
        if pose is None:
            return inputs.state
        orientation = pose[:, :3, :2].flatten(1)
        if self.encoding.in_base:
            return torch.cat([inputs.state, _POSITION_SCALE * pose[:, :3, 3], orientation], -1)
        return torch.cat([inputs.state, orientation], -1)


def masked_l1(predicted: Tensor, target: Tensor, is_pad: Tensor) -> Tensor:
    """Each sample's mean error (B,) over actions (B, T, A), skipping the steps (B, T) past the end of its episode."""
    errors = (predicted - target).abs().mean(-1).masked_fill(is_pad, 0)
    return errors.sum(1) / (~is_pad).sum(1).clamp(min=1)
