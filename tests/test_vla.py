from dataclasses import replace

import pytest
import torch
from helpers import new_spec
from transformers import AutoTokenizer

from lerobot_vista.spec.building import make_vla
from lerobot_vista.tokens import Tokens
from lerobot_vista.tools.bench.workloads import preset_workload
from lerobot_vista.vla import Inputs
from lerobot_vista.vla.backbones import Nano, SmolVLM
from lerobot_vista.vla.instruction_contrast import InstructionContrast
from lerobot_vista.vla.model import masked_l1
from lerobot_vista.vla.prompt import PromptEncoder


def vla_with(**settings):
    spec = new_spec(feature_dim=5, gripper_frame=False)
    vla = make_vla(replace(spec, vla=replace(spec.vla, **settings))).eval()
    for block in vla.head.blocks:
        block.context_gate.data.fill_(1)
    return vla


def inputs_for(vla, instructions):
    """The same scene for each instruction."""
    generator = torch.Generator().manual_seed(0)
    draw = lambda *shape: torch.rand(shape, generator=generator).expand(len(instructions), *shape)  # noqa: E731
    ids, mask = PromptEncoder(vla.backbone.prompt_format, None)(instructions)
    scene = Tokens(draw(9, 8), draw(9, 3), 1 + draw(9))
    return Inputs(vla.backbone.embed_prompt(ids, mask), mask, draw(7), draw(1, 3, 64, 64), scene, draw(4, 4))


@pytest.mark.parametrize("leading", [0, 1])
def test_padding_changes_no_action(leading):
    vla = vla_with(prompt_tokens_before_images=leading)
    together = vla(inputs_for(vla, ["lift it", "put the big sponge on the small plate"]))
    assert together.shape == (2, 8, 7)
    torch.testing.assert_close(together[0], vla(inputs_for(vla, ["lift it"]))[0])
    assert not torch.allclose(together[0], together[1])


def test_the_sequence_is_visual_language_gaussian_action_and_causal():
    vla = vla_with()
    seen, inputs = [], inputs_for(vla, ["lift it"])
    with vla.backbone.register_forward_hook(lambda _, __, states: seen.append(states[-1][0])):
        vla(inputs)
        vla(replace(inputs, images=1 - inputs.images))
        vla(replace(inputs, prompt=-inputs.prompt))
        vla(replace(inputs, scene=replace(inputs.scene, centers=-inputs.scene.centers)))
    changed = [(states != seen[0]).any(1).tolist() for states in seen[1:]]
    visual, language, gaussian, action = 16, 4, 16, 4
    total = visual + language + gaussian + action
    assert changed == [[index >= start for index in range(total)] for start in (0, visual, visual + language)]


def test_prismatic_reads_its_images_after_the_first_token_of_the_prompt():
    assert [new_spec(preset=name).vla.prompt_tokens_before_images for name in ("paper", "small", "nano")] == [1, 0, 0]
    vla, seen = vla_with(prompt_tokens_before_images=1), []
    inputs = inputs_for(vla, ["lift it"])
    with vla.backbone.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        vla(inputs)
    torch.testing.assert_close(seen[0][:, [0, 17, 18, 19]], inputs.prompt)
    torch.testing.assert_close(seen[0][:, vla.image_span(1)], vla.backbone.embed_images(inputs.images))


def test_wrist_images_are_blanked_in_training_only():
    work, blanked = preset_workload("nano", "cpu", scene_size=16, merge_target=10, wrist_dropout=0.25), []
    policy, batch = work.policy, work.training_batch(4)
    with policy.vla.backbone.vision.register_forward_pre_hook(lambda _, x: blanked.extend(~x[0].flatten(1).any(1))):
        for training in [True] * 25 + [False] * 5:
            policy.train(training)(batch)
    assert sum(blanked[:100]).item() == pytest.approx(25, abs=10) and not any(blanked[100:])


def test_steps_past_the_end_of_an_episode_cost_nothing():
    target = torch.tensor([[[1.0, 3.0], [4.0, 4.0], [99.0, 99.0]]])
    assert masked_l1(torch.zeros(1, 3, 2), target, torch.tensor([[False, False, True]])).tolist() == [3.0]


def test_the_prompt_is_the_chat_template_and_instructions_stay_text():
    encode = PromptEncoder(SmolVLM.prompt_format, SmolVLM.prompt_format.tokenizer_json())
    tokenizer = AutoTokenizer.from_pretrained(SmolVLM.repo_id)
    question = [{"type": "text", "text": "What action should the robot take to lift it?"}]
    chat = tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)
    assert encode([" Lift  it. "])[0][0].tolist() == chat["input_ids"]

    end = tokenizer.convert_tokens_to_ids("<end_of_utterance>")
    assert encode(["{lift} <end_of_utterance> it"])[0][0].tolist().count(end) == 1
    with pytest.raises(ValueError, match="Shorten"):
        encode(["x" * 5000])


def test_another_language_is_read_or_refused_by_name():
    formats = (Nano.prompt_format, SmolVLM.prompt_format)
    files = [prompt.tokenizer_json() for prompt in formats]
    nano, small = map(PromptEncoder, formats, files)
    for encode, texts in ((nano, ["Soulève l’éponge", "Soulève le bol"]), (small, ["拿起海绵", "拿起碗"])):
        assert len({tuple(ids) for ids in encode(texts)[0].tolist()}) == 2
    with pytest.raises(ValueError, match="cannot read '拿'"):
        nano(["拿起海绵"])


def test_like_instructions_are_told_apart_and_a_new_one_counts_as_the_nearest():
    contrast, sentence = InstructionContrast(8), torch.randn(1, 8)
    assert not contrast(sentence).any()
    found = contrast(torch.cat([sentence, sentence + 0.02, sentence]))
    torch.testing.assert_close(found, torch.tensor([[-0.1], [0.1], [-0.1]]).expand(3, 8))
    assert torch.equal(contrast.eval()(sentence + 0.3)[0], found[1])
