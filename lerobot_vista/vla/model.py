"""The policy network: [visual, language, Gaussian, action queries] through a language model, into the bridge head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry import invert, transform_points
from ..tokens import LinearProjection, PositionalEncoding, QueryDecoder, Tokens
from ..tokens.attention import mlp
from ..tokens.positions import NO_POSITIONS
from .backbones import make_backbone
from .head import BridgeHead
from .keypose import DemonstratedKeypose, Finding, KeyposeFinder
from .settings import VLASettings

_POSITION_SCALE = 5  # per metre, which brings a workspace to about [-1, 1]
_HEIGHT_UNIT = 0.01  # metres; a height is compressed beyond this
_EXCESS_UNIT = 0.03  # of a normalised state, beyond its demonstrated range


@dataclass(frozen=True)
class Interface:
    """What the network reads and writes."""

    state_dim: int
    action_dim: int
    encoding: PositionalEncoding  # of points in the workspace; it also decides how much of the gripper's pose is read
    scene_dim: int = 0  # channels of a geometry token, or 0 where the sequence holds none
    scene_encoding: PositionalEncoding = NO_POSITIONS  # of those tokens' centres
    reads_depth: bool = False
    pointed_dim: int = 0  # channels of the tokens among which a keypose is sought, or 0 where none has a place
    wrist_image: int | None = None  # its index among the images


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
    keypose: DemonstratedKeypose | None = None  # in training
    rise: Tensor | None = None  # (B, 1) metres that training adds to the height of the whole scene


@dataclass(frozen=True)
class Outputs:
    actions: Tensor  # (B, chunk_size, A), normalised
    states: Sequence[Tensor]  # (B, T, W) after each language layer
    patches: Tensor | None  # the vision tower's tokens, if there are images
    finding: Finding | None  # of the next keypose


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
        self._wrist_image = interface.wrist_image
        self.finder = None
        if settings.keyposes:
            proprio_dim += interface.state_dim + 1  # as `_fine_senses` gives them
            token_dim = interface.pointed_dim
            self.finder = KeyposeFinder(width, proprio_dim, token_dim, self.encoding, settings.wrist_projection)
            proprio_dim += self.finder.channels
        self.head = BridgeHead(
            width, self.depth, settings.head_width, proprio_dim, settings.chunk_size, interface.action_dim
        )

    def forward(self, inputs: Inputs) -> Tensor:
        """Normalised actions (B, chunk_size, A)."""
        return self.outputs(inputs).actions

    def outputs(self, inputs: Inputs) -> Outputs:
        patches = None if inputs.images is None else self.backbone.embed_images(inputs.images)
        context, context_mask = self._context(inputs, patches)
        queries = self.action_queries.expand(len(context), -1, -1)
        sequence_mask = F.pad(context_mask, (0, len(self.action_queries)), value=True)
        states = self.backbone(torch.cat([context, queries], 1), sequence_mask)
        proprio = self._proprioception(inputs)
        finding = self._find_keypose(states[-1][:, -1], proprio, inputs)
        if finding is not None:
            proprio = torch.cat([proprio, finding.code], 1)
        return Outputs(self.head(self._before_head(states, inputs), context_mask, proprio), states, patches, finding)

    def keypose_positions(self, inputs: Inputs) -> Tensor:
        """(N, 3) in the base frame, for the samples whose work is not done."""
        finding = self.outputs(inputs).finding
        assert finding is not None and inputs.base_from_gripper is not None
        points = transform_points(inputs.base_from_gripper, finding.keypose.move[:, None, :3])
        return points[finding.keypose.exists, 0]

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
        return inputs.scene, inputs.base_from_gripper, self._instruction(inputs)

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

    def _instruction(self, inputs: Inputs) -> Tensor:
        """(B, W)"""
        mask = inputs.prompt_mask[..., None]
        instruction = (inputs.prompt * mask).sum(1) / mask.sum(1) / self.backbone.token_scale
        return instruction if inputs.instruction_code is None else instruction + inputs.instruction_code

    def _find_keypose(self, state: Tensor, proprio: Tensor, inputs: Inputs) -> Finding | None:
        if self.finder is None:
            return None
        tokens, wrist_image = inputs.scene, None
        if tokens is not None and inputs.base_from_gripper is not None:
            tokens = replace(tokens, centers=transform_points(invert(inputs.base_from_gripper), tokens.centers))
        if inputs.images is not None and self._wrist_image is not None:
            wrist_image = inputs.images[:, self._wrist_image]
        return self.finder(state, proprio, tokens, self._instruction(inputs), wrist_image, inputs.keypose)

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
        if self.settings.keyposes:
            return torch.cat([inputs.state, orientation, *self._fine_senses(inputs, pose)], -1)
        return torch.cat([inputs.state, orientation], -1)

    def _fine_senses(self, inputs: Inputs, pose: Tensor) -> tuple[Tensor, Tensor]:
        """Millimetres that tokens are too rough for. The height keeps a sponge on the table, and an opening beyond all
        demonstrated ones tells an empty gripper from one that holds a thin wall."""
        height = pose[:, 2, 3:] - self.settings.lowest_height
        if inputs.rise is not None:
            height = height + inputs.rise
        excess = inputs.state - inputs.state.clamp(-1, 1)
        return (height / _HEIGHT_UNIT).asinh() - 1, (excess / _EXCESS_UNIT).asinh()


def masked_l1(predicted: Tensor, target: Tensor, is_pad: Tensor) -> Tensor:
    """Each sample's mean error (B,) over actions (B, T, A), skipping the steps (B, T) past the end of its episode."""
    errors = (predicted - target).abs().mean(-1).masked_fill(is_pad, 0)
    return errors.sum(1) / (~is_pad).sum(1).clamp(min=1)
