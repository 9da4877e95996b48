"""Calibration as flat per-frame columns, which survive LeRobot's split, merge and streaming, or from a rig."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from ..arms import default_arm
from ..arms.find import BUILT_IN
from ..arms.other_drivers import other_driver
from ..geometry import Cameras, check_rigid
from ..geometry.cameras import Size, check_intrinsics
from ..geometry.resample import DISTORTION_LENGTHS
from ..rig import Rig, RigCamera
from . import keys
from .remedies import calibrate_command
from .renaming import renamed_cameras

_MOVING_DISTANCE = 0.01  # metres within one episode
_REMEDY = "Pass a rig file that has it with --policy.rig=rig.json (for lerobot-policy-server, VISTA_RIG=rig.json)"


def calibration_columns(rig: Rig, state: np.ndarray, state_names: Sequence[str]) -> dict[str, np.ndarray]:
    """The calibration (..., values) of the frames whose joint states are `state` (..., S)."""
    joints = torch.from_numpy(state).double()
    columns = {}
    for name, camera in rig.cameras.items():
        columns[keys.intrinsics(name)] = camera.intrinsics.flatten()
        columns[keys.distortion(name)] = camera.distortion
        columns[keys.base_from_camera(name)] = rig.base_from_camera(name, joints, state_names).flatten(-2)
    if rig.arm is not None and len(rig.arms) == 1:
        columns[keys.BASE_FROM_GRIPPER] = rig.arm.base_from_gripper(joints, state_names).flatten(-2)
    return {key: value.expand(*state.shape[:-1], -1).float().contiguous().numpy() for key, value in columns.items()}


def wrist_poses(rig: Rig, states: Tensor, state_names: Sequence[str], fps: float) -> dict[str, Tensor]:
    """The `base_from_camera` columns (N, 16) of the wrist cameras that lag, for one episode's states (N, S)."""
    poses = {}
    for name, camera in rig.cameras.items():
        if camera.mount == "flange" and camera.lag_s:
            seen = (torch.arange(len(states), dtype=torch.float64) - camera.lag_s * fps).clamp(0, len(states) - 1)
            before, after = states[seen.floor().long()].double(), states[seen.ceil().long()].double()
            joints = before.lerp(after, seen.frac()[:, None])
            poses[keys.base_from_camera(name)] = rig.base_from_camera(name, joints, state_names).flatten(-2).float()
    return poses


class Frames(Protocol):
    """An observation, or a dataset's columns."""

    def get(self, key: str, /) -> Tensor | None: ...


@dataclass(frozen=True)
class Calibration:
    """Reads checked calibration for a batch of frames: from the frames if they have it, otherwise from the rig."""

    rig: Rig | None
    state_names: Sequence[str]

    def __post_init__(self) -> None:
        if self.rig and self.rig.arm and (driver := other_driver(self.state_names, self.rig.arm.joint_names)):
            raise ValueError(
                f"This state has the names and units of {driver.package}. Convert the dataset with lerobot-vista "
                f"attach, and drive the arm as --robot.type={driver.our_robot_type}."
            )

    @classmethod
    def of(cls, rig_file: str | None, state_names: Sequence[str], rename_map: Mapping[str, str]) -> Self:
        """A rig file names the cameras as the robot or dataset does, before `rename_map`."""
        return cls(Rig.load(rig_file).renamed(renamed_cameras(rename_map)) if rig_file else None, state_names)

    @property
    def replaced_columns(self) -> set[str]:
        """The calibration that the rig gives. In a dataset's frames it replaces their own."""
        if self.rig is None:
            return set()
        replaced = {key for camera in self.rig.cameras for key in keys.camera_calibration(camera)}
        if self.rig.arms and all(set(arm.joint_names) <= set(self.state_names) for arm in self.rig.arms.values()):
            replaced |= {keys.BASE_FROM_GRIPPER, keys.ARMS}
        return replaced

    def has_gripper(self, available_keys: Collection[str]) -> bool:
        """Whether there is one gripper whose pose is known."""
        return keys.BASE_FROM_GRIPPER in available_keys or (self.rig is not None and len(self.rig.arms) == 1)

    def covers(self, camera: str, available_keys: Collection[str]) -> bool:
        in_frames = keys.intrinsics(camera) in available_keys and keys.base_from_camera(camera) in available_keys
        return in_frames or (self.rig is not None and camera in self.rig.cameras)

    def pose(self, frames: Frames, camera: str) -> Tensor:
        """`base_from_camera`: (B, 4, 4), or (1, 4, 4) for a rig's fixed camera."""
        if (pose := _rigid(frames, keys.base_from_camera(camera))) is not None:
            return pose
        return self._rig_with(camera).base_from_camera(camera, _joints(frames), self.state_names).float().view(-1, 4, 4)

    def cameras(self, frames: Frames, camera: str, images: Tensor) -> tuple[Cameras, Tensor]:
        """The cameras (B,) that took `images` (B, 3, H, W), and their lens distortion (B, K)."""
        size = (images.shape[-2], images.shape[-1])
        intrinsics, distortion = self.lens(frames, camera, size)
        parts = [part.to(images.device, torch.float32) for part in (intrinsics, self.pose(frames, camera), distortion)]
        intrinsics, pose, distortion = (part.expand(len(images), *part.shape[1:]) for part in parts)
        return Cameras(intrinsics, pose, size), distortion

    def base_from_gripper(self, frames: Frames) -> Tensor:
        """(B, 4, 4)"""
        if (pose := _rigid(frames, keys.BASE_FROM_GRIPPER)) is not None:
            return pose
        if self.rig is None or self.rig.arm is None or (joints := _joints(frames)) is None:
            raise ValueError(
                f"The gripper's calibration is missing: there is no '{keys.BASE_FROM_GRIPPER}' and no rig with an "
                f"arm. {_REMEDY}."
            )
        return self.rig.arm.base_from_gripper(joints, self.state_names)

    def moves(self, frames: Frames, camera: str) -> bool:
        """Whether a dataset's camera is known to ride on the arm."""
        poses, episodes = _rigid(frames, keys.base_from_camera(camera)), frames.get(keys.EPISODE)
        if poses is None or episodes is None:
            return self.rig is not None and camera in self.rig.cameras and self.rig.cameras[camera].mount == "flange"
        _, episode, lengths = episodes[:, 0].unique_consecutive(return_inverse=True, return_counts=True)
        positions = poses[:, :3, 3]
        at_start = positions[lengths.cumsum(0) - lengths][episode]
        return bool(((positions - at_start).norm(dim=-1) > _MOVING_DISTANCE).any())

    def lens(self, frames: Frames, camera: str, size: Size) -> tuple[Tensor, Tensor]:
        """Intrinsics (B or 1, 3, 3) and distortion (B or 1, K), for images of this size."""
        intrinsics = _matrices(frames, keys.intrinsics(camera), 3)
        if intrinsics is None:
            entry = self._rig_with(camera).cameras[camera]
            check_size(camera, entry, size)
            return entry.intrinsics[None], entry.distortion[None]
        check_intrinsics(intrinsics, size, f"'{keys.intrinsics(camera)}'")
        distortion = frames.get(keys.distortion(camera))
        distortion = torch.zeros(1, 5) if distortion is None else torch.atleast_2d(torch.as_tensor(distortion))
        if distortion.shape[-1] not in DISTORTION_LENGTHS or not distortion.isfinite().all():
            raise ValueError(
                f"'{keys.distortion(camera)}' is not a lens model. Give {DISTORTION_LENGTHS} finite values in "
                "OpenCV's order."
            )
        return intrinsics, distortion

    def _rig_with(self, camera: str) -> Rig:
        if self.rig is None or camera not in self.rig.cameras:
            raise missing_calibration(camera)
        return self.rig


def check_size(camera: str, entry: RigCamera, size: Size) -> None:
    if entry.size != size:
        raise ValueError(
            f"The rig's camera '{camera}' was calibrated at {entry.size[1]}x{entry.size[0]}, but its images "
            f"are {size[1]}x{size[0]}. Capture at the calibrated resolution, or calibrate at this one."
        )


def missing_calibration(camera: str) -> ValueError:
    return ValueError(
        f"Camera '{camera}' has no calibration: it needs '{keys.intrinsics(camera)}' and "
        f"'{keys.base_from_camera(camera)}'. {_REMEDY}. lerobot-vista calibrate measures one."
    )


def uncalibrated_dataset(cameras: Sequence[str], meta: Any) -> ValueError:
    arms = "" if default_arm(meta.robot_type) else f"ARM is one of {', '.join(BUILT_IN)}, or FILE.urdf. "
    return ValueError(
        f"The cameras {list(cameras)} have no calibration. This measures it from the recording itself:\n"
        f"  {calibrate_command(meta.repo_id, meta.root, meta.robot_type)}\n"
        f"{arms}Then train again with --policy.rig=rig.json. "
        "Or train from scratch with --policy.scene=images or vggt, which need no calibration."
    )


def _joints(frames: Frames) -> Tensor | None:
    state = frames.get(keys.STATE)
    return None if state is None else state.float()


def _matrices(frames: Frames, key: str, side: int) -> Tensor | None:
    values = frames.get(key)
    if values is None:
        return None
    values = torch.as_tensor(values, dtype=torch.float32)
    if values.shape[-1:] != (side * side,) and values.shape[-2:] != (side, side):
        raise ValueError(f"'{key}' has shape {tuple(values.shape)}. Give {side * side} values a frame, row by row.")
    return values.reshape(-1, side, side)


def _rigid(frames: Frames, key: str) -> Tensor | None:
    if (pose := _matrices(frames, key, 4)) is not None:
        check_rigid(pose, f"The calibration '{key}'")
    return pose
