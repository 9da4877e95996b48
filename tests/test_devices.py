"""What CUDA and Apple's MPS demand of the networks, checked on a CPU."""

import sys
from dataclasses import replace
from functools import partial

import pytest
import timm
import torch
import torch.nn.functional as F
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_policy, make_pre_post_processors
from scipy.spatial.transform import Rotation
from simulated_cuda import simulated_cuda
from torch.utils._python_dispatch import TorchDispatchMode

from lerobot_vista import VistaVLAConfig
from lerobot_vista.fusion.routes import regrid
from lerobot_vista.geometry.resample import average_pool
from lerobot_vista.geometry.transforms import rigid
from lerobot_vista.runtime import inference_copy
from lerobot_vista.tokens import merge_tokens
from lerobot_vista.tokens.decoder import DecoderLayer
from lerobot_vista.tools.bench.workloads import preset_workload
from lerobot_vista.training.phases import Phase
from lerobot_vista.weights.architecture import Architecture

pytestmark = pytest.mark.slow

aten = torch.ops.aten
slow = partial(pytest.param, marks=pytest.mark.slow)


def small_workload(device, preset="nano", **options):
    """A policy with its processors and frames."""
    sizes = {"scene_size": 32, "teacher_grid": 3, "merge_target": 50, "tower_size": 56 if preset == "paper" else 64}
    return preset_workload(preset, device, **sizes | options)


@pytest.fixture(autouse=True)
def shallow_networks(monkeypatch):
    """The real classes, with two layers each."""
    build = Architecture.build

    def shallow(architecture, weights, **changes):
        config = architecture.config
        smaller = {"num_hidden_layers": 2, "intermediate_size": 64, "vocab_size": 30_000}
        if "text_config" in config:
            config = config | {part: config[part] | smaller for part in ("text_config", "vision_config")}
        else:
            config = config | {name: value for name, value in smaller.items() if name in config}
        return build(replace(architecture, config=config), weights, **changes)

    monkeypatch.setattr(Architecture, "build", shallow)
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, embed_dim=32, depth=2))


@pytest.fixture
def cuda(monkeypatch):
    """The simulated device. Capturing a graph on it runs the function, and raises where a real capture would."""
    if torch.cuda.is_available():
        pytest.skip("simulates the GPU that this machine has")

    def capture(function, tensors):
        device.syncs.clear()
        device.uploads.clear()
        result = function(tensors)
        if device.syncs or device.uploads:
            raise RuntimeError(f"Not capturable: it waits in {device.syncs} and uploads in {device.uploads}.")
        device.captures += 1
        return result

    monkeypatch.setattr(inference_copy, "Graphed", lambda function: partial(capture, function))
    monkeypatch.setattr(sys.modules["lerobot_vista.field.render"], "gsplat_runs", lambda: False)
    with simulated_cuda() as device:
        device.captures = 0
        yield device


def loss_of(work, phase):
    work.policy.clock.phase = phase
    return work.policy.train()(work.training_batch(2))[0]


@pytest.mark.parametrize("bfloat16", [slow(False), True])
def test_no_phase_mixes_devices_on_cuda(cuda, bfloat16):
    work = small_workload("cuda")
    for phase in Phase:
        with torch.autocast("cuda", torch.bfloat16, enabled=bfloat16):
            loss = loss_of(work, phase)
        assert loss.is_cuda and loss.dtype == torch.float32 and loss.isfinite()


@pytest.mark.parametrize(
    "options",
    [
        {},
        slow({"precision": "float32"}),
        slow({"preset": "small"}),
        slow({"preset": "paper"}),
        slow({"scene": "images"}),
        *[slow({"fusion": route}) for route in ("early", "late", "forcing")],
        *[slow({"reduction": sampler}) for sampler in ("farthest", "entropy")],
    ],
    ids=str,
)
def test_a_policy_learns_on_cuda_and_its_plan_can_be_captured(cuda, options):
    work = small_workload("cuda", **options)
    assert loss_of(work, Phase.POLICY).isfinite()
    work.policy.eval()
    assert work.plan().isfinite().all()
    assert cuda.captures == 1


@pytest.mark.slow
def test_displaced_samples_of_a_dataset_mix_no_devices(dataset, cuda):
    frames = LeRobotDataset("test/sponge", dataset, delta_timestamps={"action": [step / 10 for step in range(8)]})
    config = VistaVLAConfig(preset="nano", pretrained_backbones=False, scene_size=16, merge_target=10, device="cuda")
    policy = make_policy(config, frames.meta).train()
    preprocess, _ = make_pre_post_processors(config)
    loss, logs = policy(preprocess(torch.utils.data.default_collate([frames[row] for row in range(4)])))
    assert loss.is_cuda and logs["keypose"] > 0


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda queries: queries + torch.zeros(queries.shape), "same device"),
        (lambda queries: queries / queries.abs().max().item(), "waits in .*_local_scalar_dense"),
        (lambda queries: queries * queries[queries > 0].mean(), "waits in .*index"),
        (lambda queries: queries * queries.new_tensor([1.0]), "uploads in .*_to_copy"),
        (lambda queries: queries[[0]], "uploads in .*index"),
    ],
)
def test_a_planted_fault_is_caught(cuda, monkeypatch, fault, message):
    forward = DecoderLayer.forward
    monkeypatch.setattr(DecoderLayer, "forward", lambda layer, queries, memory: forward(layer, fault(queries), memory))
    with pytest.raises(RuntimeError, match=message):
        small_workload("cuda").plan()


def test_tf32_changes_no_merge(cuda):
    """One feature for all, so that distance alone decides. LeRobot's commands turn TF32 on."""
    cuda.tf32 = True
    features, centers = torch.ones(1, 1000, 4), torch.rand(1, 1000, 3) * torch.tensor([0.6, 0.6, 0.02])
    exact = merge_tokens(features.double(), centers.double(), 1000)
    found = merge_tokens(features.cuda(), centers.cuda(), 1000)
    gaps = torch.cdist(found.centers.cpu().double(), exact.centers).amin(-1)
    assert gaps.max() < 1e-6


class OlderMac(TorchDispatchMode):
    """Refuses what MPS lacks on macOS 14, as PyTorch's own list of expected failures (`common_mps.py`) has it."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket
        assert name not in (aten.matrix_exp, aten.linalg_matrix_exp)
        if name in (aten.adaptive_avg_pool2d, aten._adaptive_avg_pool2d):
            assert all(length % cells == 0 for length, cells in zip(args[0].shape[-2:], args[1], strict=True))
        if name in (aten.scatter_reduce, aten.scatter_reduce_):
            assert args[0].dtype != torch.int64
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("options", [{}, slow({"fusion": "forcing", "tower_size": 48})], ids=str)
def test_training_and_acting_use_no_operator_that_a_mac_lacks(options):
    work = small_workload("cpu", **options)
    with OlderMac():
        for phase in Phase:
            loss_of(work, phase).backward()
        work.policy.eval()
        assert work.plan().isfinite().all()


@pytest.mark.parametrize(
    ("source", "target"), [((37, 37), (16, 16)), ((28, 37), (16, 16)), ((6, 6), (8, 8)), ((8, 12), (4, 4))]
)
def test_pooling_that_a_mac_can_run_equals_adaptive_pooling(source, target):
    maps = torch.randn(2, 3, *source, requires_grad=True)
    with OlderMac():
        found = average_pool(maps, target)
        torch.testing.assert_close(regrid(maps.movedim(1, -1)[None], target)[0].movedim(-1, 1), found)
    results = found, F.adaptive_avg_pool2d(maps, target)
    torch.testing.assert_close(*[(result, torch.autograd.grad(result.square().sum(), maps)) for result in results])


@pytest.mark.parametrize("angle", [0, 1e-9, 1e-3, 1, torch.pi, 5])
def test_rotation_vectors_that_a_mac_can_run_equal_scipys(angle):
    rotations = angle * F.normalize(torch.randn(5, 3, dtype=torch.float64), dim=-1)
    translations = torch.randn(5, 3, dtype=torch.float64)
    with OlderMac():
        found = rigid(translations, rotations)
    expected = torch.eye(4, dtype=torch.float64).repeat(5, 1, 1)
    expected[:, :3, :3] = torch.tensor(Rotation.from_rotvec(rotations.numpy()).as_matrix())
    expected[:, :3, 3] = translations
    torch.testing.assert_close(found, expected, atol=1e-14, rtol=0)
