"""SmolVLM2-500M."""

import torch
from torch import Tensor

from ...field.towers import Architecture
from ..prompt import QUESTION, PromptFormat
from .base import Backbone

_MODEL = Architecture(
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
    "SmolVLMModel",
    {
        "scale_factor": 4,
        "pad_token_id": 2,
        "vision_config": {"hidden_size": 768, "image_size": 512, "num_attention_heads": 12, "patch_size": 16},
        "text_config": {
            "model_type": "llama",
            "hidden_size": 960,
            "intermediate_size": 2560,
            "num_hidden_layers": 32,
            "num_attention_heads": 15,
            "num_key_value_heads": 5,
            "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5,
            "rope_theta": 100_000,
            "vocab_size": 49280,
            "pad_token_id": 2,
        },
    },
)


class SmolVLM(Backbone):
    repo_id = _MODEL.repo_id
    prompt_format = PromptFormat(_MODEL.repo_id, "<|im_start|>User:", f" {QUESTION}", "<end_of_utterance>\nAssistant:")
    token_scale = 0.1
    pixels_per_token = 64

    def __init__(self, image_size: int, pretrained: bool) -> None:
        super().__init__()
        model = _MODEL.build(pretrained)
        self.vision, self.connector, self.language = model.vision_model, model.connector, model.text_model
        # The tower looks these positions up on every call, in a way that waits for the device.
        patches, native = image_size // self.vision.patch_size, self.vision.embeddings.num_patches_per_side
        cells = torch.arange(patches) * native // patches
        self.register_buffer("patch_positions", (cells[:, None] * native + cells).flatten(), persistent=False)

    def embed_images(self, images: Tensor) -> Tensor:
        embeddings = self.vision.embeddings
        patches = embeddings.patch_embedding(images.flatten(0, 1) * 2 - 1).flatten(2).mT
        encoded = self.vision.encoder(patches + embeddings.position_embedding(self.patch_positions)).last_hidden_state
        tokens = self.connector(self.vision.post_layernorm(encoded))
        return tokens.reshape(len(images), -1, tokens.shape[-1])
