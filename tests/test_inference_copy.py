"""The fast path gives what the networks that were trained give."""

import json
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial

import pytest
import torch
from helpers import command, new_spec
from tiny_hosts import shallow_tower
from torch.overrides import TorchFunctionMode

from lerobot_vista.data import keys
from lerobot_vista.field import GaussianField
from lerobot_vista.geometry import Views
from lerobot_vista.runtime.fast_linear import Int8Linear, packed, quantized
from lerobot_vista.runtime.inference_copy import InferenceCopy, as_tensors
from lerobot_vista.spec.building import make_vla
from lerobot_vista.tools.bench.workloads import preset_workload
from lerobot_vista.vla import Inputs
from lerobot_vista.vla.scene import scene_tokens

slow = partial(pytest.param, marks=pytest.mark.slow)


def with_adapters(device="cpu", **settings):
    """`nano` at its defaults, merging and the gripper's frame included, with adapters that matter."""
    work = preset_workload("nano", device, lora_rank=4, **settings)
    for name, parameter in work.policy.named_parameters():
        if "text_encoder" not in name and ("lora_B" in name or "context_gate" in name):
            parameter.data.normal_(std=0.1)
    return work


@torch.inference_mode()
def assert_matches_plain_networks(policy, batch, tolerance=1e-4):
    """In two halves, before and after merging, because rounding can break a near tie between merges either way."""
    views, inputs = policy.network_inputs(batch)
    fast_copy = policy.inference_copy()
    with fast_copy.autocast():
        pooled = fast_copy.field.pooled(views)
        scene = scene_tokens(fast_copy.field, views, policy.spec.tokens)
    assert scene.sizes.max() > 1
    torch.testing.assert_close(pooled, policy.field.pooled(views), atol=tolerance, rtol=0)
    expected = policy.vla(replace(inputs, scene=scene))
    torch.testing.assert_close(fast_copy(views, inputs), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("gripper_frame", [True, slow(False)])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05), ("int8", 0.05)])
def test_each_precision_matches_the_plain_networks_and_leaves_them_alone(precision, tolerance, gripper_frame):
    work = with_adapters(precision=precision, gripper_frame=gripper_frame)
    policy, batch = work.policy, work.preprocess(work.observation())
    before = deepcopy(policy.state_dict())
    assert_matches_plain_networks(policy, batch, tolerance)
    assert not any("lora" in name for name, _ in policy.inference_copy().vla.named_modules())
    torch.testing.assert_close(deepcopy(policy).state_dict(), before, atol=0, rtol=0)


def test_the_fast_copy_follows_new_weights():
    work = with_adapters()
    policy, batch = work.policy, work.preprocess(work.observation())
    policy.predict_action_chunk(batch)
    assert policy.inference_copy() is policy.inference_copy()
    policy.load_state_dict(with_adapters().policy.state_dict())
    assert_matches_plain_networks(policy, batch)


def test_the_fast_copy_follows_a_fused_optimiser():
    work = with_adapters()
    policy, batch = work.policy, work.preprocess(work.observation())
    before = policy.predict_action_chunk(batch)
    optimizer = torch.optim.AdamW(policy.vla.parameters(), lr=0.01, fused=True)
    policy.train()(work.training_batch(2))[0].backward()
    optimizer.step()

    assert not torch.allclose(policy.eval().predict_action_chunk(batch), before, atol=0.01)
    assert_matches_plain_networks(policy, batch)


@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_the_fast_linear_layers_match_the_plain_one(bias):
    layer, inputs = torch.nn.Linear(300, 260, bias), torch.randn(2, 7, 300)
    inputs[0, 0] *= 1000  # language models have such tokens, which must not cost the others their precision
    inputs[0, 1] = 0
    expected = layer(inputs)
    for fast, tolerance in ((packed(layer), 1e-5), (Int8Linear(layer), 0.02), (quantized(layer), 0.02)):
        assert ((fast(inputs) - expected).norm(dim=-1) <= tolerance * expected.norm(dim=-1)).all()


@torch.no_grad()
def test_int8_does_not_overflow_on_the_largest_weights_and_inputs():
    layer, inputs = torch.nn.Linear(300, 260), torch.randn(7, 300).sign()
    layer.weight.sign_()
    torch.testing.assert_close(quantized(layer)(inputs), layer(inputs))


def test_a_graph_sees_one_shape_for_every_instruction_and_gives_the_same_actions():
    work = with_adapters()
    fast_copy = work.policy.inference_copy()
    shapes = set()

    def graph(tensors):
        shapes.add(tuple(tensor.shape for tensor in tensors.values()))
        return fast_copy.plan(tensors)

    fast_copy._graph = graph
    for instruction in ("lift it", "put the large yellow sponge on the plate to the left"):
        batch = work.preprocess(work.observation() | {keys.TASK: instruction})
        assert_matches_plain_networks(work.policy, batch)
    assert len(shapes) == 1


class NoUploads(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
        if function is torch.Tensor.__getitem__:
            assert not any(isinstance(part, list) for part in (args[1] if isinstance(args[1], tuple) else [args[1]]))
        result = function(*args, **(kwargs or {}))
        assert not isinstance(result, torch.Tensor) or result.is_meta, function
        return result


@pytest.mark.parametrize("preset", [slow("paper"), slow("small"), "nano"])
def test_a_plan_neither_reads_from_its_device_nor_copies_to_it(preset, monkeypatch):
    """What a CUDA graph demands. Meta tensors have no values, so reading one raises."""
    spec = new_spec(preset=preset)
    state_dim = spec.action_space.input_dim  # reading the arm needs real tensors
    scene_size, tower_size = spec.field.scene_size, spec.vla.tower_size
    with torch.device("meta"):
        field = GaussianField(spec.field, pretrained=False)
        vla = make_vla(spec).to("meta")  # after some other tests, `torch.tensor` ignores the default device
        views = Views.of(torch.empty(1, 2, 3, scene_size, scene_size), torch.empty(1, 2, 3, 3), torch.empty(1, 2, 4, 4))
        inputs = Inputs(
            prompt=torch.empty(1, 64, vla.width),
            prompt_mask=torch.empty(1, 64, dtype=torch.bool),
            state=torch.empty(1, state_dim),
            images=torch.empty(1, 1, 3, tower_size, tower_size),
            base_from_gripper=torch.empty(1, 4, 4),
        )
    fast_copy = InferenceCopy(field, vla, spec.tokens, "float32", cuda_graph=False)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta device
    with torch.inference_mode(), NoUploads():
        assert fast_copy.plan(as_tensors(views, inputs)).shape == (1, 8, 7)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 5e-3), ("bfloat16", 0.05)])
def test_one_cuda_graph_serves_new_instructions_and_calibration(precision, tolerance):
    work = with_adapters("cuda", precision=precision)
    for instruction in ("lift it", "put the large yellow sponge on the plate"):
        work.frames[keys.base_from_camera("scene_0")][3] += 0.1
        batch = work.preprocess(work.observation() | {keys.TASK: instruction})
        assert_matches_plain_networks(work.policy, batch, tolerance)
    assert len(work.policy.inference_copy()._graph._graphs) == 1


def bench(capsys, *flags):
    command("lerobot-vista", "bench", "--rounds=1", "--json=true", *flags)
    return json.loads(capsys.readouterr().out)


@pytest.mark.long
def test_bench_times_a_preset_beside_smolvla(capsys, monkeypatch):
    shallow_tower(monkeypatch)
    report = bench(capsys, "--preset=nano", "--precision=[float32,int8]", "--device=cpu")
    assert {"SmolVLA", "plan, float32", "plan, int8", "queued tick"} <= report["plan"].keys()
    assert (len(report["stages"]), len(report["merge"]), len(report["render"]), len(report["train"])) == (7, 3, 2, 4)
    assert 0 < report["plan"]["plan, float32"]["p50_ms"] <= report["plan"]["plan, float32"]["p95_ms"]
    assert report["merge"]["all pairs"]["peak_mb"] > 3136**2 * 4 / 2**20  # it holds the whole score matrix


@pytest.mark.slow
def test_bench_times_a_checkpoint(checkpoint, capsys):
    report = bench(capsys, f"--checkpoint={checkpoint}", "--peer=false", "--suites=[plan,train]", "--device=cpu")
    assert report["plan"]["plan, float32"]["runs"] > 0
    assert "SmolVLA" not in report["plan"]


@pytest.mark.parametrize(
    ("flag", "message"), [("--precision=[int4]", "int8"), ("--preset=huge", "nano"), ("--rounds=0", "at least")]
)
def test_bench_refuses_bad_options(flag, message):
    with pytest.raises(SystemExit, match=message):
        command("lerobot-vista", "bench", flag)
