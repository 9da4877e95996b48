"""The vision-language backbones, by name."""

from ..settings import VLASettings
from .base import Backbone
from .nano import Nano
from .nano_resnet import NanoResNet
from .prismatic import Prismatic
from .smolvlm import SmolVLM

BACKBONES: dict[str, type[Backbone]] = {
    "prismatic": Prismatic,
    "smolvlm": SmolVLM,
    "nano": Nano,
    "nano_resnet": NanoResNet,
}


def make_backbone(settings: VLASettings, pretrained: bool) -> Backbone:
    backbone = BACKBONES[settings.backbone](settings.tower_size, pretrained)
    if settings.lora_rank:
        backbone.add_lora(settings.lora_rank)
    if settings.recompute_activations:
        backbone.recompute_activations()
    return backbone
