"""`gs_observation_processor`: the one place that orders, checks, resizes and undistorts camera views."""

from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from lerobot.processor import ObservationProcessorStep, ProcessorStepRegistry, TransitionKey
from torch import Tensor

from ..data import keys
from ..data.calibration import Calibration
from ..geometry import Views
from ..geometry.resample import resize_depth, resize_images, undistort
from ..rig import Rig

_METRES_PER_UNIT = {"mm": 1e-3, "m": 1.0}
_MIN_DEPTH = 0.02  # metres; LeRobot's depth videos return an unmeasured pixel as 10 mm


@ProcessorStepRegistry.register("gs_observation_processor")
@dataclass
class GSObservationStep(ObservationProcessorStep):
    """Adds the views, tower images and gripper pose named in `data.keys`. Dataset frames also get depth and the novel
    view, which only training reads."""

    scene_cameras: list[str] = field(default_factory=list)
    scene_size: int = 224
    novel_camera: str | None = None
    use_depth: bool = True
    tower_cameras: list[str] = field(default_factory=list)
    tower_size: int = 224
    state_dim: int | None = None  # None where the policy reads no state
    state_names: list[str] = field(default_factory=list)
    gripper_pose: bool = False
    # Not saved: a checkpoint carries no live calibration, and the unit belongs to one run.
    rig: str | None = None
    depth_unit: str = "mm"

    def __post_init__(self) -> None:
        self._calibration = Calibration(Rig.load(self.rig) if self.rig else None, self.state_names)

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        if self.state_dim is not None:
            self._check_state(observation.get(keys.STATE))
        if self.scene_cameras:
            observation |= self._scene(observation)
        if self.tower_cameras:
            size = (self.tower_size, self.tower_size)
            images = [resize_images(_image(observation, camera), size) for camera in self.tower_cameras]
            observation[keys.TOWER_IMAGES] = _in_range(torch.stack(images, 1), self.tower_cameras)
        if self.gripper_pose:
            observation[keys.GRIPPER_POSE] = self._calibration.base_from_gripper(observation)
        return observation

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in ("rig", "depth_unit")}

    def transform_features(self, features: Any) -> Any:
        return features

    def _check_state(self, state: Tensor | None) -> None:
        if state is None or state.shape[-1] != self.state_dim:
            found = "is missing" if state is None else f"has {state.shape[-1]} values"
            raise ValueError(f"'{keys.STATE}' {found}. Give the {self.state_dim} values {self.state_names}.")
        if not state.isfinite().all():
            raise ValueError(
                f"'{keys.STATE}' holds NaN or infinity. Check the arm's connection, or in a dataset remove the episode."
            )

    def _scene(self, observation: dict[str, Any]) -> dict[str, Tensor]:
        supervised = keys.FRAME in (self.transition.get(TransitionKey.COMPLEMENTARY_DATA) or {})
        cameras = self.scene_cameras + ([self.novel_camera] if supervised and self.novel_camera else [])
        with_depth = supervised and self.use_depth and any(keys.depth(camera) in observation for camera in cameras)
        views = [self._view(observation, camera, with_depth) for camera in cameras]
        scene = {
            keys.VIEW_IMAGES: _in_range(torch.stack([view.images for view in views], 1), cameras),
            keys.VIEW_INTRINSICS: torch.stack([view.cameras.intrinsics for view in views], 1),
            keys.VIEW_POSES: torch.stack([view.cameras.base_from_camera for view in views], 1),
        }
        if with_depth:
            scene[keys.VIEW_DEPTH] = torch.stack([view.depth for view in views if view.depth is not None], 1)
        return scene

    def _view(self, observation: dict[str, Any], camera: str, with_depth: bool) -> Views:
        images, size = _image(observation, camera), (self.scene_size, self.scene_size)
        cameras, distortion = self._calibration.cameras(observation, camera, images)
        depth = None
        if with_depth:
            stored = observation.get(keys.depth(camera), torch.zeros_like(images[:, :1]))
            depth = resize_depth(stored[:, 0].float(), size) * _METRES_PER_UNIT[self.depth_unit]
            depth = torch.where(depth.isfinite() & (depth > _MIN_DEPTH), depth, 0)
        return undistort(Views(resize_images(images, size), cameras.resized(size), depth), distortion)


def _image(observation: dict[str, Any], camera: str) -> Tensor:
    images = observation.get(keys.image(camera))
    if images is None:
        present = [name for key in observation if (name := keys.camera_of(key))]
        raise ValueError(
            f"Camera '{camera}' is missing: the observation has {present}. Connect it under that name, or rename one "
            f"to '{keys.image(camera)}' with --rename_map."
        )
    if images.ndim != 4 or images.shape[1] != 3:
        raise ValueError(f"Camera '{camera}' gave shape {tuple(images.shape)}. Give RGB images as (3, height, width).")
    return images / 255 if images.dtype == torch.uint8 else images.float()


def _in_range(images: Tensor, cameras: list[str]) -> Tensor:
    low, high = images.aminmax()
    if not -0.01 <= low <= high <= 1.01:
        raise ValueError(
            f"An image from {cameras} holds NaN or values outside [0, 1]. Give uint8, or floats in [0, 1]."
        )
    return images
