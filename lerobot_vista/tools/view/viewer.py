"""A frame's cameras, Gaussians, merged tokens, query attention and planned path, logged to Rerun."""

from dataclasses import replace
from typing import Any

import numpy as np
import rerun as rr
import torch
from matplotlib import colormaps
from torch import Tensor

from ...data import keys
from ...data.batches import batch_views
from ...field import Gaussians
from ...policies.base import VistaPolicy
from ...policies.modeling_vista import VistaVLAPolicy
from ...tokens import QueryDecoder
from ...training.phases import Phase
from ...vla import Inputs
from ...vla.scene import scene_tokens

_PATH_COLOR = (0, 220, 90)
_PATH_RADIUS = 0.002  # metres
_KEYPOSE_COLOR = (230, 0, 160)
_KEYPOSE_RADIUS = 0.008  # metres


@torch.no_grad()
def log_frame(recording: rr.RecordingStream, policy: VistaPolicy, batch: dict[str, Any]) -> Gaussians:
    """Log one preprocessed frame, and return its Gaussians."""
    names = policy.spec.field_cameras
    views = batch_views(batch)[:, : len(names)]
    for index, name in enumerate(names):
        view, place = views[0, index], rr.new_entity_path(["world", "cameras", name])
        pose, (height, width) = view.cameras.base_from_camera.numpy(force=True), view.cameras.size
        recording.log(place, rr.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3]))
        matrix = view.cameras.intrinsics.numpy(force=True)
        recording.log(place, rr.Pinhole(image_from_camera=matrix, width=width, height=height, image_plane_distance=0.1))
        recording.log(place, rr.Image(_bytes(view.images.permute(1, 2, 0))))

    for name in policy.spec.cameras.wrist_cameras:
        if (frame := batch.get(keys.image(name))) is not None:
            image = frame[0] if frame.is_floating_point() else frame[0] / 255
            recording.log(rr.new_entity_path(["wrist", name]), rr.Image(_bytes(image.permute(1, 2, 0))))
    if isinstance(policy, VistaVLAPolicy) and policy.trained_phase == Phase.POLICY:
        _log_plan(recording, policy, batch)

    gaussians = policy.field.gaussians(views, policy.field.encoder(views), with_features=False)
    one = gaussians[0]
    recording.log(
        "world/gaussians",
        rr.Points3D(
            one.centers.numpy(force=True), colors=_bytes(one.colors), radii=one.scales.mean(1).numpy(force=True)
        ),
    )
    if isinstance(policy, VistaVLAPolicy) and isinstance(policy.vla.decoder, QueryDecoder):
        tokens = scene_tokens(policy.field, views, policy.spec.tokens)
        centers, features = tokens.centers[0].numpy(force=True), tokens.features[0] - tokens.features[0].mean(0)
        colors = (0.5 * features @ torch.linalg.svd(features, full_matrices=False).Vh[:3].T).sigmoid()
        recording.log(
            "world/tokens",
            rr.Points3D(centers, colors=_bytes(colors), radii=0.003 * tokens.sizes[0].numpy(force=True) ** (1 / 3)),
        )
        inputs = replace(policy.network_inputs(batch)[1], scene=tokens)
        _log_keypose(recording, policy, inputs)
        attention = policy.vla.decoder.attention(*policy.vla.decoder_inputs(inputs))[0].mean(0)
        share = (attention / attention.max()).numpy(force=True)
        recording.log(
            "world/attention",
            rr.Points3D(centers, colors=colormaps["inferno"](share, bytes=True), radii=0.015 * share**0.5),
        )
    return gaussians


def _log_keypose(recording: rr.RecordingStream, policy: VistaVLAPolicy, inputs: Inputs) -> None:
    if policy.vla.finder is not None:
        point = policy.vla.keypose_positions(inputs).numpy(force=True)
        recording.log("world/keypose", rr.Points3D(point, colors=_KEYPOSE_COLOR, radii=_KEYPOSE_RADIUS))


def _log_plan(recording: rr.RecordingStream, policy: VistaVLAPolicy, batch: dict[str, Any]) -> None:
    """Each gripper's path from where it is, and the fence. Both need the arm's kinematics."""
    spec = policy.spec
    if spec.fence is None:
        return
    state, actions = batch[keys.STATE].cpu(), policy.predict_action_chunk(batch)[0].cpu()
    paths = []
    for arm in spec.fence.arms:
        start = arm.base_from_gripper(state, spec.robot.state_names)
        planned = arm.base_from_gripper(actions, spec.robot.action_names)
        paths.append(torch.cat([start, planned])[:, :3, 3].numpy())
    recording.log("world/path", rr.LineStrips3D(paths, colors=_PATH_COLOR, radii=_PATH_RADIUS))
    lowest, highest = np.array(spec.bounds.fence)
    recording.log("world/fence", rr.Boxes3D(mins=lowest, sizes=highest - lowest))


def _bytes(colors: Tensor) -> Any:
    return (colors.clamp(0, 1) * 255).byte().numpy(force=True)
