"""Hosts for vista_fusion: a SmolVLA with real SmolVLM2 weights, a tiny random GR00T, and a stand-in for VGGT."""

import sys
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import torch
from helpers import train

SMOLVLA = [
    "--policy.type=smolvla",
    "--policy.load_vlm_weights=true",
    "--policy.num_vlm_layers=2",
    "--policy.resize_imgs_with_padding=[128,128]",
    "--policy.add_image_special_tokens=true",
    "--policy.num_steps=2",
]
CHUNKS = ["--policy.chunk_size=4", "--policy.n_action_steps=2", "--policy.push_to_hub=false", "--steps=1"]


def smolvla(dataset, folder):
    return train(dataset, folder / "run", *SMOLVLA, *CHUNKS)


def shallow_tower(patch):
    """Keep the first two of SmolVLM2's twelve vision layers, which take most of SmolVLA's time on a CPU."""
    from transformers.models.smolvlm.modeling_smolvlm import SmolVLMEncoder

    build = SmolVLMEncoder.__init__

    def shallow(encoder, config):
        build(encoder, config)
        del encoder.layers[2:]

    patch.setattr(SmolVLMEncoder, "__init__", shallow)


def groot(dataset, folder):
    from lerobot.policies.groot.groot_n1_7 import GR00TN17, GR00TN17Config
    from transformers import Qwen3VLConfig

    rope = {"mrope_interleaved": True, "mrope_section": [4, 2, 2], "rope_type": "default"}
    sizes = {"hidden_size": 32, "intermediate_size": 32}
    text = sizes | {"num_hidden_layers": 3, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    vision = sizes | {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]}
    tokens = {"image_token_id": 4, "video_token_id": 5, "vision_start_token_id": 2, "vision_end_token_id": 3}
    text |= {"rope_scaling": rope, "vocab_size": 8}
    Qwen3VLConfig(text_config=text, vision_config=vision, **tokens).save_pretrained(folder / "qwen")
    blocks = {"positional_embeddings": None, "num_layers": 4, "num_attention_heads": 2, "attention_head_dim": 16}
    config = GR00TN17Config(
        model_name=str(folder / "qwen"),
        backbone_embedding_dim=32,
        select_layer=3,
        hidden_size=32,
        input_embedding_dim=32,
        diffusion_model_cfg=blocks | {"norm_type": "ada_norm", "output_dim": 32, "interleave_self_attention": True},
        vl_self_attention_cfg=blocks | {"num_layers": 1},
    )
    GR00TN17(config, load_backbone_weights=False).save_pretrained(folder / "base")
    flags = ["--policy.type=groot", f"--policy.base_model_path={folder / 'base'}", "--policy.use_bf16=false"]
    return train(dataset, folder / "run", *flags, *CHUNKS)


def qwen_processor(*_, **__):
    """Qwen3-VL's own processor around a vocabulary of eight words, since GR00T's is in a gated repo."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    special = ["<pad>", "<unk>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate([*special, "sponge", "plate"])}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.add_special_tokens(special)
    template = (
        "{% for part in messages[0].content %}"
        "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}"
    )
    return transformers.Qwen3VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(patch_size=16, min_pixels=64**2, max_pixels=96**2),
        tokenizer=transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", unk_token="<unk>"),
        video_processor=transformers.Qwen3VLVideoProcessor(),
        chat_template=template,
    )


class Aggregator(torch.nn.Module):
    """VGGT's interface: each layer's tokens, of which five an image come before its patches."""

    def __init__(self):
        super().__init__()
        self.patch_embed = torch.nn.Conv2d(3, 2048, 14, 14)

    def forward(self, images):
        patches = self.patch_embed(images.flatten(0, 1)).flatten(2).mT.unflatten(0, images.shape[:2])
        return [torch.nn.functional.pad(patches, (0, 0, 5, 0), value=torch.nan)], 5


def small_vggt(patch):
    """The makers' own model, two layers deep, where it is installed; otherwise the stand-in."""
    if find_spec("vggt") is None:
        patch.setitem(sys.modules, "vggt.models.aggregator", SimpleNamespace(Aggregator=Aggregator))
    else:
        from vggt.models import aggregator

        patch.setattr(aggregator, "Aggregator", partial(aggregator.Aggregator, depth=2, patch_embed="conv"))
    return sys.modules["vggt.models.aggregator"].Aggregator
