"""`nano` with pretrained image features, for a policy that has only images to go by."""

from typing import Any

import torch
from huggingface_hub.constants import SAFETENSORS_SINGLE_FILE
from torch import Tensor, nn

from ...field.layers import conv
from ...field.towers import normalize_imagenet
from ...weights import sources
from .nano import Nano

_STAGE = 2  # of the ResNet's features, which have one cell for 8 pixels


class NanoResNet(Nano):
    """Adds the frozen early stages of an ImageNet ResNet-18 to `nano`'s own CNN."""

    def __init__(self, image_size: int, pretrained: bool) -> None:
        import timm  # slow, and every LeRobot command imports this package
        from timm.utils import freeze

        super().__init__(image_size, pretrained)
        name = sources.RESNET18.repo_id.removeprefix("timm/")
        weights = {"file": str(sources.RESNET18.download(SAFETENSORS_SINGLE_FILE))} if pretrained else None
        resnet: Any = timm.create_model(
            name, pretrained, pretrained_cfg_overlay=weights, features_only=True, out_indices=[_STAGE]
        )
        freeze(resnet)  # its batch statistics too
        (channels,) = resnet.feature_info.channels()
        self.resnet = resnet
        width = self.language.config.hidden_size
        self.from_resnet = nn.Sequential(nn.GroupNorm(1, channels), conv(channels, width, stride=2))

    def embed_images(self, images: Tensor) -> Tensor:
        (maps,) = self.resnet(normalize_imagenet(images.flatten(0, 1)).contiguous(memory_format=torch.channels_last))
        patches = super().embed_images(images)
        return patches + self.from_resnet(maps).flatten(2).mT.reshape(patches.shape)
