"""Deciding the action space, and which of a checkpoint's layers it leaves without meaning."""

from dataclasses import replace
from typing import Any

from ..actions import ActionSettings, GripperFrameActions
from ..data.facts import DatasetFacts
from .request import Request
from .spec import CameraRoles, VLASpec

_STATE_LAYERS = ("vla.head.embed_proprio.0.", "vla.head.to_action.1.")
_KEYPOSE_LAYERS = ("vla.finder.",)
POSITION_LAYERS = ("vla.decoder.embed.0.0.", "vla.fusion.embed.0.0.", "vla.from_depth.0.", "fusion.embed.0.0.")


def switch(request: Request, name: str, supported: bool) -> bool:
    """It is on where the dataset supports it, unless it was given, or was off in the checkpoint being tuned."""
    if name in request.given or not request.follows_dataset:
        return request[name]
    return supported and request.inherited[name] is not False


def action_settings(request: Request, dataset: DatasetFacts | None, gripper_pose: bool) -> ActionSettings:
    """For a new dataset, the ranges are left to `with_ranges`."""
    if dataset is None or not request.follows_dataset:
        return request.part(ActionSettings)
    robot = dataset.robot
    same_names = bool(robot.action_names) and robot.action_names == robot.state_names
    relative = switch(request, "relative_actions", same_names)
    if relative and robot.state_dim != robot.action_dim:
        raise ValueError("Relative actions need a state of the actions' size. Set --policy.relative_actions=false.")

    arm = dataset.arm if same_names else None
    supports_frame = bool(arm and robot.fps and relative and gripper_pose)
    gripper_frame = switch(request, "gripper_frame", supports_frame)
    if gripper_frame and not supports_frame:
        raise ValueError(
            "Acting in the gripper's frame needs the gripper's pose, relative joint actions, and an arm whose "
            "joints are named in the dataset. Give a --policy.rig with that arm, or set --policy.gripper_frame=false."
        )

    return request.part(
        ActionSettings,
        commands_state=relative or same_names,
        relative_actions=relative,
        relative_values=[relative and not is_gripper for is_gripper in robot.gripper_values],
        state_range=None,
        action_range=None,
        gripper_frame=gripper_frame,
        arm=arm,
    )


def keypose_values(
    request: Request, dataset: DatasetFacts | None, actions: ActionSettings, cameras: CameraRoles
) -> dict[str, Any]:
    """Those of the `VLASettings` that a dataset decides."""
    if dataset is None or not request.follows_dataset:
        return {}
    supported = actions.gripper_frame and dataset.has_frames and sum(dataset.robot.gripper_values) == 1
    keyposes = switch(request, "keyposes", supported)
    if keyposes and not supported:
        raise ValueError(
            "Keyposes need --policy.gripper_frame, one gripper, and a dataset that is not streamed. Remove "
            "--policy.keyposes."
        )
    wrist = next(iter(cameras.wrist_cameras), "")
    return {
        "keyposes": keyposes,
        "lowest_height": dataset.workspace.box[0][2] if keyposes and dataset.workspace else 0.0,
        "wrist_projection": dataset.projections.get(wrist) if keyposes else None,
    }


def with_ranges(spec: VLASpec, dataset: DatasetFacts) -> VLASpec:
    """It stays as it is if it has ranges already, or if the dataset has none."""
    actions, state_range, action_range = spec.actions, dataset.state_range, dataset.action_range
    if actions.action_range is not None or state_range is None or action_range is None:
        return spec
    if actions.relative_actions:
        offsets = dataset.offset_range or action_range.centered()
        action_range = offsets.where(actions.relative_values, action_range)
    state_range, action_range = state_range.for_states(), action_range.for_actions()
    if isinstance(space := spec.action_space, GripperFrameActions):
        state_range, action_range = state_range.take(space.others), action_range.take(space.others)
    return replace(spec, actions=replace(actions, state_range=state_range, action_range=action_range))


def stale_layers(saved: VLASpec, spec: VLASpec) -> tuple[str, ...]:
    """The prefixes of the checkpoint's weights whose inputs or outputs have changed their meaning."""
    if _position_meaning(saved) != _position_meaning(spec):
        return _STATE_LAYERS + POSITION_LAYERS + _KEYPOSE_LAYERS
    if _value_meaning(saved) != _value_meaning(spec):
        return _STATE_LAYERS + _KEYPOSE_LAYERS
    return ()


def _position_meaning(spec: VLASpec) -> object:
    return spec.actions.gripper_frame, spec.route.gripper_pose


def _value_meaning(spec: VLASpec) -> object:
    """A move in the gripper's frame means the same on every arm."""
    space, robot = spec.action_space, spec.robot
    if spec.actions.gripper_frame:
        return space.input_dim, space.output_dim, spec.vla.keyposes
    return space.input_dim, space.output_dim, robot.state_names, robot.action_names, spec.actions.relative_actions
