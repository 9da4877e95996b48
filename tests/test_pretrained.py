"""Pretrained networks come from fixed revisions, and compute what their makers' code does."""

import re
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest
import timm
import torch
import transformers
from helpers import ROOT
from safetensors.torch import save_file
from transformers import AutoModel, Qwen2Config, Qwen2ForCausalLM

from lerobot_vista.field.towers import IMAGENET_MEAN, IMAGENET_STD, TOWERS, FrozenTower
from lerobot_vista.vla.backbones import BACKBONES, SmolVLM, prismatic
from lerobot_vista.weights import sources

SOURCES = [source for source in vars(sources).values() if isinstance(source, sources.Source)]
# What Prismatic's own names meant in timm 0.9.10, which it was trained with.
PRISMATIC_TOWERS = {
    "dino_featurizer": "vit_large_patch14_reg4_dinov2.lvd142m",
    "siglip_featurizer": "vit_so400m_patch14_siglip_224.webli",
}


def test_every_source_is_pinned_by_a_commit_or_by_timms_tag():
    without_commit = [source for source in SOURCES if not re.fullmatch("[0-9a-f]{40}", source.revision or "")]
    assert without_commit == [sources.PRISMATIC_SIGLIP]
    for source in prismatic.TOWERS.values():
        name = source.repo_id.removeprefix("timm/")
        assert name in timm.list_pretrained()  # which lists only names with a tag
        assert timm.get_pretrained_cfg(name).hf_hub_id == source.repo_id


def test_no_network_downloads_except_through_its_source():
    downloads = re.compile(r"hf_hub_download|snapshot_download|from_pretrained|torch\.hub")
    for package in ("field", "tokens", "vla", "runtime"):
        for path in (ROOT / "lerobot_vista" / package).rglob("*.py"):
            assert not downloads.search(path.read_text()), path


@pytest.mark.parametrize("name", TOWERS)
def test_a_tower_asks_for_its_pinned_revision(name, monkeypatch):
    load = Mock(side_effect=ConnectionError)
    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", load)
    with pytest.raises(OSError, match="did not download"):
        FrozenTower(name, 4, pretrained=True)
    assert sources.Source(load.call_args.args[0], load.call_args.kwargs["revision"]) in SOURCES


@pytest.mark.parametrize("name", BACKBONES)
def test_a_backbone_and_its_tokenizer_ask_for_their_pinned_revisions(name, monkeypatch):
    load = Mock(side_effect=ConnectionError)
    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", load)
    monkeypatch.setattr(sources, "hf_hub_download", load)
    for download in (partial(BACKBONES[name], 64, pretrained=True), BACKBONES[name].prompt_format.tokenizer_json):
        with pytest.raises(OSError, match="did not download"):
            download()
        assert sources.Source(load.call_args.args[0], load.call_args.kwargs["revision"]) in SOURCES


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "repo_id", "grid", "mean", "std"),
    [
        ("dinov2-small", "facebook/dinov2-small", 16, IMAGENET_MEAN, IMAGENET_STD),
        ("siglip2-base", "google/siglip2-base-patch16-224", 14, [0.5] * 3, [0.5] * 3),
    ],
)
def test_a_teacher_gives_the_patches_of_the_hubs_own_model(name, repo_id, grid, mean, std):
    images, reference = torch.rand(1, 3, 224, 224), AutoModel.from_pretrained(repo_id)
    pixels = (images - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]
    expected = getattr(reference, "vision_model", reference)(pixels).last_hidden_state[:, -(grid**2) :]
    torch.testing.assert_close(FrozenTower(name, grid, True)(images).flatten(2).mT, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@torch.no_grad()
def test_smolvlm_computes_what_the_hubs_own_model_does():
    ours, reference = SmolVLM(384, pretrained=True), AutoModel.from_pretrained(SmolVLM.repo_id)
    images = torch.rand(1, 1, 3, 384, 384)
    tokens = ours.embed_images(images)
    expected = reference.float().connector(reference.vision_model(images[0] * 2 - 1).last_hidden_state)
    torch.testing.assert_close(tokens, expected, atol=1e-2, rtol=1e-3)
    states = ours(tokens, torch.ones(1, 36, dtype=torch.bool))
    torch.testing.assert_close(states[-1], reference.text_model(inputs_embeds=tokens).last_hidden_state)


@pytest.fixture
def upstream(monkeypatch, tmp_path):
    """A narrow Prismatic with the key names of the published checkpoint, and a function that publishes its parts."""
    sizes = {"hidden_size": 28, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 50}
    language = replace(prismatic.LANGUAGE, config=prismatic.LANGUAGE.config | sizes)
    monkeypatch.setattr(prismatic, "LANGUAGE", language)
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, embed_dim=32, depth=3))
    files = {}
    monkeypatch.setattr(sources, "hf_hub_download", lambda repo_id, filename, revision: files[repo_id, filename])

    model = torch.nn.ModuleDict({name: torch.nn.Module() for name in ("projector", "llm_backbone", "vision_backbone")})
    linear, gelu = torch.nn.Linear, torch.nn.GELU
    model.projector.projector = torch.nn.Sequential(linear(64, 256), gelu(), linear(256, 28), gelu(), linear(28, 28))
    model.llm_backbone.llm = Qwen2ForCausalLM(Qwen2Config(**language.config, tie_word_embeddings=True))
    for name, tower in PRISMATIC_TOWERS.items():
        model.vision_backbone.add_module(name, timm.create_model(tower, num_classes=0, img_size=28))

    def publish(with_towers):
        parts = {name: part.state_dict() for name, part in model.items()}
        if not with_towers:
            del parts["vision_backbone"]
            for name, tower in PRISMATIC_TOWERS.items():
                path = files[f"timm/{tower}", "model.safetensors"] = tmp_path / f"{name}.safetensors"
                save_file(model.vision_backbone.get_submodule(name).state_dict(), path)
        path = files[sources.PRISMATIC.repo_id, prismatic.CHECKPOINT] = tmp_path / "upstream.pt"
        torch.save({"model": parts}, path)

    return model, publish


@pytest.mark.parametrize("with_towers", [False, True])
def test_prismatic_loads_upstreams_file_and_computes_what_upstream_does(upstream, with_towers):
    model, publish = upstream
    publish(with_towers)
    backbone, images = prismatic.Prismatic(28, pretrained=True), torch.rand(1, 3, 28, 28)
    backbone.add_lora(4)
    assert all(("lora_" in name) == parameter.requires_grad for name, parameter in backbone.named_parameters())

    patches = []
    for tower in model.vision_backbone.children():
        mean, std = (torch.tensor(tower.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
        patches.append(tower.get_intermediate_layers((images - mean) / std, n=[len(tower.blocks) - 2])[0])
    tokens = model.projector.projector(torch.cat(patches, -1))
    torch.testing.assert_close(backbone.embed_images(images[None]), tokens)
    expected = model.llm_backbone.llm(inputs_embeds=tokens, output_hidden_states=True).hidden_states[1:]
    torch.testing.assert_close(backbone(tokens, torch.ones(1, 4, dtype=torch.bool)), expected)


def test_a_paper_checkpoint_holds_its_towers_and_so_acts_with_those_it_was_trained_with(upstream):
    """Earlier ones were trained with SigLIP 2. Nothing is published here, so any download would raise."""
    saved, opened = (prismatic.Prismatic(28, pretrained=False) for _ in range(2))
    opened.load_state_dict(saved.state_dict())
    images = torch.rand(1, 1, 3, 28, 28)
    assert torch.equal(opened.embed_images(images), saved.embed_images(images))


def test_prismatic_refuses_a_file_with_a_tensor_missing(upstream):
    model, publish = upstream
    del model.llm_backbone.llm.model.norm
    publish(with_towers=False)
    with pytest.raises(ValueError, match=r"1 missing \(norm.weight\)"):
        prismatic.Prismatic(28, pretrained=True)
