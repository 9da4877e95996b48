"""Giving each network and reader its own part of a spec."""

from typing import Any

from lerobot.configs import FeatureType, PolicyFeature

from ..data import keys
from ..fusion.routed import RoutedVLA
from ..fusion.vggt import FEATURE_DIM
from ..tokens.positions import PLAIN, PositionalEncoding
from ..vla import VLA, Interface
from ..vla.backbones import BACKBONES
from ..vla.scene import COLOR_CHANNELS
from .spec import ActingSpec, FusionSpec, Spec, VLASpec


def make_vla(spec: VLASpec) -> VLA:
    route, space = spec.route, spec.action_space
    scene_dim, scene_encoding = geometry_shape(spec)
    interface = Interface(
        state_dim=space.input_dim,
        action_dim=space.output_dim,
        encoding=_encoding(spec),
        scene_dim=scene_dim if route.has_geometry else 0,
        scene_encoding=scene_encoding,
        reads_depth=route.scene == "depth",
        pointed_dim=scene_dim if spec.uses_field and route.geometry_as_tokens and spec.vla.token_centers else 0,
        wrist_image=spec.first_wrist_image,
    )
    if route.fusion == "tokens":
        return VLA(spec.vla, interface, spec.downloads_backbones)
    return RoutedVLA(spec.vla, interface, spec.downloads_backbones, route)


def geometry_shape(spec: ActingSpec) -> tuple[int, PositionalEncoding]:
    """The channels of a geometry token, and the encoding of its centre. VGGT's have no place in the workspace."""
    if spec.route.scene == "vggt":
        return FEATURE_DIM, PLAIN
    color_channels = COLOR_CHANNELS if spec.tokens.token_colors else 0
    return spec.field.feature_dim + color_channels, _encoding(spec)


def reader_settings(spec: Spec) -> dict[str, Any]:
    """The arguments of an `ObservationReader`."""
    settings: dict[str, Any] = {
        "scene_cameras": spec.field_cameras,
        "scene_size": spec.field.scene_size,
        "novel_camera": spec.cameras.novel_camera if spec.trains_field else None,
        "use_depth": spec.training.use_depth and spec.trains_field,
        "state_names": list(spec.robot.state_names),
        "rig": spec.run.rig,
    }
    if isinstance(spec, ActingSpec):
        route = spec.route
        settings |= {
            "state_dim": spec.robot.state_dim,
            "gripper_pose": route.gripper_pose,
            "acts_on_geometry": route.acts_on_geometry,
            "vggt_cameras": spec.geometry_cameras if route.scene == "vggt" else [],
            "vggt_size": route.vggt_size,
            "vggt_keeps_aspect": route.vggt_keeps_aspect,
        }
    if isinstance(spec, VLASpec):
        grid = spec.vla.tower_size // BACKBONES[spec.vla.backbone].pixels_per_token
        settings |= {
            "tower_cameras": spec.tower_cameras,
            "tower_size": spec.vla.tower_size,
            "patch_grid": grid if spec.route.scene == "depth" else 0,
        }
    if isinstance(spec, FusionSpec):
        settings["host_cameras"] = spec.tower_cameras
    return settings


def policy_features(spec: Spec) -> tuple[dict[str, PolicyFeature], dict[str, PolicyFeature]]:
    """LeRobot's input and output features.

    Calibration stays out: LeRobot would normalise it, and would demand it of robots that cannot give it.
    """
    sizes = spec.cameras.image_sizes
    cameras = [camera for camera in spec.input_cameras if camera in sizes]
    inputs = {keys.image(camera): PolicyFeature(FeatureType.VISUAL, (3, *sizes[camera])) for camera in cameras}
    if isinstance(spec, ActingSpec):
        inputs[keys.STATE] = PolicyFeature(FeatureType.STATE, (spec.robot.state_dim,))
    if not spec.robot.action_dim:
        return inputs, {}
    return inputs, {keys.ACTIONS: PolicyFeature(FeatureType.ACTION, (spec.robot.action_dim,))}


def _encoding(spec: ActingSpec) -> PositionalEncoding:
    route = spec.route
    in_gripper_frame = isinstance(spec, VLASpec) and spec.actions.gripper_frame
    return PositionalEncoding(not in_gripper_frame, route.gripper_pose, route.wavelengths, route.radii)
