"""Policies and camera frames to time: ours, and LeRobot's SmolVLA."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
from torch import Tensor

from ...actions import Range
from ...actions.fence import HAND_POINTS
from ...arms.find import BUILT_IN
from ...data import keys
from ...data.facts import DatasetFacts, Robot, Workspace
from ...geometry.transforms import look_at
from ...policies.configuration_vista import VistaVLAConfig

HEIGHT = 480
WIDTH = 640
_INSTRUCTION = "Put the sponge on the plate."
_ARM = BUILT_IN["piper"]()  # a plan's time includes inverse kinematics, so the presets are timed on some arm
_STATE_NAMES = (*_ARM.joint_names, "gripper.pos")
_STATE_DIM = len(_STATE_NAMES)
_WORKSPACE = ((0.1, -0.3, 0.012), (0.5, 0.3, 0.3))
_WRIST_PROJECTION = ((1.5, 0.0, 0.0, 0.0), (0.0, 2.0, 0.0, 0.1), (0.0, 0.0, 1.0, 0.15))
_BOUNDS = {"mean": 0.0, "std": 1.0, "q01": -1.0, "q99": 1.0}


@dataclass(frozen=True)
class Workload:
    policy: Any
    preprocess: Any
    postprocess: Any
    frames: dict[str, np.ndarray]  # as a robot gives them: uint8 images, channels last

    def observation(self) -> dict[str, Any]:
        return prepare_observation_for_inference(
            dict(self.frames), torch.device(self.policy.config.device), _INSTRUCTION
        )

    @torch.inference_mode()
    def plan(self) -> Tensor:
        """From raw frames to an action chunk on the host."""
        return self.postprocess(self.policy.predict_action_chunk(self.preprocess(self.observation())))

    def queued_tick(self) -> Callable[[], Tensor]:
        """A control tick that finds its action queued: both processors and `select_action`."""
        observation = self.observation()
        queue = self.policy._action_queue._actions
        action = self.policy.select_action(self.preprocess(observation))

        @torch.inference_mode()
        def tick() -> Tensor:
            queue.append(action)
            return self.postprocess(self.policy.select_action(self.preprocess(observation)))

        return tick

    def training_batch(self, size: int) -> dict[str, Any]:
        """A preprocessed batch of `size` different frames, with depth and actions."""
        spec = self.policy.spec
        batch = {k: v.expand(size, *v.shape[1:]) for k, v in self.observation().items() if isinstance(v, Tensor)}
        for camera in filter(None, map(keys.camera_of, list(batch))):
            batch[keys.image(camera)] = torch.rand(size, 3, HEIGHT, WIDTH)
            batch[keys.depth(camera)] = torch.full((size, 1, HEIGHT, WIDTH), 700.0)
        actions = torch.randn(size, spec.vla.chunk_size, spec.robot.action_dim)
        return self.preprocess(batch | {keys.ACTIONS: actions, keys.TASK: _INSTRUCTION, keys.FRAME: torch.arange(size)})


def preset_workload(preset: str, device: str, scene_views: int = 2, **settings: Any) -> Workload:
    """VistaVLA with random weights, `scene_views` scene cameras and a wrist camera."""
    cameras = [f"scene_{index}" for index in range(scene_views)]
    config = VistaVLAConfig(preset=preset, device=device, pretrained_backbones=False, scene_cameras=cameras, **settings)
    config.change_sources(facts=made_up_dataset([*cameras, "wrist"]))
    policy = get_policy_class(config.type)(config).to(device).eval()
    return workload(policy, *make_pre_post_processors(config))


def smolvla_workload(device: str) -> Workload:
    """LeRobot's default SmolVLA with three cameras: float32 on a CPU, and bfloat16 and compiled on CUDA."""
    on_cuda = torch.device(device).type == "cuda"
    config = make_policy_config(
        "smolvla", device=device, compile_model=on_cuda, **_features(["left", "right", "wrist"])
    )
    with redirect_stdout(sys.stderr):  # it prints, and stdout may be carrying JSON
        policy = get_policy_class(config.type)(config).to(device, torch.bfloat16 if on_cuda else torch.float32).eval()
    if on_cuda:
        policy.predict_action_chunk = torch.autocast("cuda", torch.bfloat16)(policy.predict_action_chunk)
    preprocess, postprocess = make_pre_post_processors(config, dataset_stats=_stats())
    return Workload(policy, preprocess, postprocess, _frames(["left", "right", "wrist"], _STATE_DIM))


def workload(policy: Any, preprocess: Any, postprocess: Any) -> Workload:
    """One of our policies, with cameras on an arc around a table and ordinary lens distortion."""
    spec = policy.spec
    cameras = list(dict.fromkeys(filter(None, [*spec.input_cameras, spec.cameras.novel_camera])))
    frames = _frames(cameras, spec.robot.state_dim)
    calibration = {keys.BASE_FROM_GRIPPER: np.eye(4)}
    for camera, side in zip(cameras, np.linspace(-0.3, 0.3, len(cameras)), strict=True):
        calibration[keys.intrinsics(camera)] = np.array([600, 0, WIDTH / 2, 0, 600, HEIGHT / 2, 0, 0, 1])
        calibration[keys.distortion(camera)] = np.array([0.1, -0.2, 0, 0, 0])
        calibration[keys.base_from_camera(camera)] = look_at((0.8, side, 0.5), (0.3, 0, 0), (0, 0, 1)).numpy()
    frames |= {key: value.flatten().astype(np.float32) for key, value in calibration.items()}
    return Workload(policy, preprocess, postprocess, frames)


def made_up_dataset(cameras: list[str]) -> DatasetFacts:
    """Of a Piper with these cameras, all calibrated."""
    robot = Robot(
        fps=10, state_dim=_STATE_DIM, state_names=_STATE_NAMES, action_dim=_STATE_DIM, action_names=_STATE_NAMES
    )
    usual = Range((_BOUNDS["q01"],) * _STATE_DIM, (_BOUNDS["q99"],) * _STATE_DIM)
    return DatasetFacts(
        image_sizes=dict.fromkeys(cameras, (HEIGHT, WIDTH)),
        calibrated_cameras=frozenset(cameras),
        projections={"wrist": _WRIST_PROJECTION},
        has_frames=True,
        robot=robot,
        has_gripper_pose=True,
        arm=_ARM.as_entry(),
        workspace=Workspace((_ARM.as_entry(),), _WORKSPACE, hand_floors=(0.01,) * HAND_POINTS),
        state_range=usual,
        action_range=usual,
    )


def _frames(cameras: list[str], state_dim: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    images = {keys.image(camera): rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8) for camera in cameras}
    return images | {keys.STATE: rng.uniform(-1, 1, state_dim).astype(np.float32)}


def _features(cameras: list[str]) -> dict[str, Any]:
    images = {keys.image(camera): PolicyFeature(FeatureType.VISUAL, (3, HEIGHT, WIDTH)) for camera in cameras}
    return {
        "input_features": images | {keys.STATE: PolicyFeature(FeatureType.STATE, (_STATE_DIM,))},
        "output_features": {keys.ACTIONS: PolicyFeature(FeatureType.ACTION, (_STATE_DIM,))},
    }


def _stats() -> dict[str, dict[str, Tensor]]:
    bounds = {name: torch.full((_STATE_DIM,), value) for name, value in _BOUNDS.items()}
    return {keys.STATE: bounds, keys.ACTIONS: bounds}
