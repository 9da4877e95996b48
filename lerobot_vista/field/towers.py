"""Pretrained networks from `transformers`, described here so that building one needs no download."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry.resample import resize_images

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Architecture:
    repo_id: str
    class_name: str
    config: dict[str, Any]

    def build(self, pretrained: bool, **changes: Any) -> Any:
        """The network in float32, with the Hub's weights or with random ones."""
        import transformers  # slow, and every LeRobot command imports this package

        model_class = getattr(transformers, self.class_name)
        config = model_class.config_class(**self.config | changes)
        if not pretrained:
            return model_class(config)
        # The files hold parts that we leave out, which the loader would list at length.
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            model, report = model_class.from_pretrained(
                self.repo_id, config=config, dtype=torch.float32, use_safetensors=True, output_loading_info=True
            )
        finally:
            transformers.logging.set_verbosity(verbosity)
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"{self.repo_id} lacks the weights {missing}. Delete it from the Hub cache and retry.")
        return model


def _vit(width: int, layers: int, heads: int, patch: int, **extra: Any) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "patch_size": patch,
    } | extra


TOWERS = {
    "dinov2-small": Architecture("facebook/dinov2-small", "Dinov2Model", _vit(384, 12, 6, 14, image_size=518)),
    "dinov2-large": Architecture("facebook/dinov2-large", "Dinov2Model", _vit(1024, 24, 16, 14, image_size=518)),
    "siglip2-base": Architecture(
        "google/siglip2-base-patch16-224", "SiglipVisionModel", _vit(768, 12, 12, 16, vision_use_head=False)
    ),
    "siglip2-so400m": Architecture(
        "google/siglip2-so400m-patch14-224",
        "SiglipVisionModel",
        _vit(1152, 27, 16, 14, intermediate_size=4304, vision_use_head=False),
    ),
}


def tower_width(name: str) -> int:
    if name not in TOWERS:
        raise ValueError(f"Unknown vision tower {name!r}. Choose from {list(TOWERS)}.")
    return TOWERS[name].config["hidden_size"]


def normalize_imagenet(images: Tensor) -> Tensor:
    """(..., 3, H, W) in [0, 1] to what DINOv2 expects."""
    return torch.stack([(images[..., c, :, :] - IMAGENET_MEAN[c]) / IMAGENET_STD[c] for c in range(3)], -3)


class FrozenTower(nn.Module):
    """Patch features of DINOv2 or SigLIP2 on a `grid` x `grid` map."""

    def __init__(self, name: str, grid: int, pretrained: bool, **changes: Any) -> None:
        super().__init__()
        self.model = TOWERS[name].build(pretrained, **changes).requires_grad_(False)
        self.is_dino, self.grid = name.startswith("dino"), grid
        # DINOv2 takes any size; SigLIP2 takes the one it was trained at.
        self.side = grid * self.model.config.patch_size if self.is_dino else self.model.config.image_size
        if self.is_dino:  # it would resample its position table on every call
            embeddings = self.model.embeddings
            tokens = torch.empty(1, 1 + grid**2, self.model.config.hidden_size)
            table = embeddings.interpolate_pos_encoding(tokens, self.side, self.side)
            embeddings.position_embeddings = nn.Parameter(table.contiguous(), requires_grad=False)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) in [0, 1] to (B, C, grid, grid)."""
        images = resize_images(images, (self.side, self.side))
        tokens = self.model(normalize_imagenet(images) if self.is_dino else images * 2 - 1).last_hidden_state
        patches = self.side // self.model.config.patch_size
        maps = tokens[:, -(patches**2) :].unflatten(1, (patches, patches)).permute(0, 3, 1, 2)
        return maps if patches == self.grid else F.interpolate(maps, self.grid, mode="bilinear")
