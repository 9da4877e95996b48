"""`resolve`: the one place where a policy's settings are decided. It reads no file and changes no argument."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import draccus

from ..arms.entry import read_arm
from ..augment.settings import AugmentSettings
from ..data import keys
from ..data.facts import DatasetFacts, Robot
from ..data.provenance import Provenance
from ..data.recorded_arms import acting_arm
from ..field import FieldSettings
from ..fusion.host_config import host_config
from ..fusion.settings import RouteSettings
from ..vla import TokenSettings, VLASettings
from .action_rules import POSITION_LAYERS, action_settings, keypose_values, stale_layers, switch, with_ranges
from .cameras import camera_roles, cameras_for_host, depth_range, working_distance
from .checks import check_options
from .context import RunContext
from .fence_rules import fence_settings
from .horizon import default_action_steps, default_chunk_size
from .options import FieldOptions, FusionOptions, VLAOptions
from .refusals import idle_field_options, refuse_changes, refuse_unused
from .request import Request
from .spec import (
    STAGE_ONE,
    ActingSpec,
    FusionSpec,
    HostSettings,
    Purpose,
    RunSettings,
    Spec,
    TrainingSettings,
    VLASpec,
)

_POLICY_ONLY = (0.0, 0.0, 0.0, 1.0)  # phase shares
_TUNE_FIELD_ONLY = (0.0, 0.0, 1.0, 0.0)  # the codec never trains again: the policy knows the features that it gives
_TUNE_BOTH = (0.0, 0.0, 0.25, 0.75)


def resolve(options: FieldOptions, saved: Spec | None, dataset: DatasetFacts | None, run: RunContext) -> Spec:
    """`saved` is the spec of the checkpoint that is loaded, fine-tuned or resumed. Only loading needs no `dataset`.

    An option that was given is used or refused. The rest follow the dataset where they describe it, and otherwise the
    checkpoint, or else the preset.
    """
    check_options(options)
    kind = _spec_type(options, saved)
    request = Request.of(options, _purpose(saved, dataset, run), saved, run)
    refuse_changes(request, run)

    spec: Spec
    if kind is VLASpec:
        spec = _vla_spec(request, dataset, run)
    elif kind is FusionSpec:
        spec = _fusion_spec(request, dataset, run)
    else:
        spec = Spec(**_shared_parts(request, dataset, run, Spec))
    _check_inputs(spec)
    refuse_unused(request, spec)

    run_settings = replace(
        spec.run,
        rig_arm=_rig_arm(spec, run),
        fresh_layers=_fresh_layers(saved, spec, run),
        idle_options=tuple(idle_field_options(request, spec)),
    )
    return replace(spec, run=run_settings)


def _spec_type(options: FieldOptions, saved: Spec | None) -> type[Spec]:
    kind: type[Spec] = Spec
    if isinstance(options, VLAOptions):
        kind = VLASpec
    elif isinstance(options, FusionOptions):
        kind = FusionSpec
    if saved is not None and saved.type != kind.type:
        raise ValueError(
            f"The checkpoint holds a {saved.type}, not a {kind.type}. Give it as --policy.path without --policy.type, "
            "or give a trained field as --policy.field."
        )
    return kind


def _purpose(saved: Spec | None, dataset: DatasetFacts | None, run: RunContext) -> Purpose:
    if saved is None:
        if dataset is None:
            raise ValueError("A new policy needs a dataset. Build it with make_policy(config, dataset.meta).")
        return Purpose.NEW
    if dataset is None:
        return Purpose.LOAD
    return Purpose.RESUME if run.resumes else Purpose.FINE_TUNE


def _shared_parts(request: Request, dataset: DatasetFacts | None, run: RunContext, kind: type[Spec]) -> dict[str, Any]:
    uses_field = kind is Spec or request["scene"] == "gaussians"
    cameras = camera_roles(request, dataset)
    training = _training(request, run, kind, uses_field)

    distance = None
    if dataset is not None and request.follows_dataset and uses_field:
        distance = working_distance(dataset, cameras.scene_cameras)
    near, far = depth_range(request, distance, trains_field=training.has_stage_one)
    return {
        "preset": request["preset"],
        "pretrained_backbones": request["pretrained_backbones"],
        "cameras": cameras,
        "robot": _robot(request, dataset),
        "field": request.part(FieldSettings, near=near, far=far),
        "training": training,
        "provenance": _provenance(request, dataset),
        "run": replace(request.part(RunSettings), purpose=request.purpose, on_robot=run.on_robot),
    }


def _acting_parts(request: Request, dataset: DatasetFacts | None, run: RunContext, kind: type[Spec]) -> dict[str, Any]:
    reads_pose = kind is VLASpec or request["scene"] == "gaussians"
    gripper_pose = switch(request, "gripper_pose", reads_pose and dataset is not None and dataset.has_gripper_pose)
    return _shared_parts(request, dataset, run, kind) | {
        "route": request.part(RouteSettings, gripper_pose=gripper_pose),
        "tokens": request.part(TokenSettings),
        "bounds": fence_settings(request, dataset, run),
    }


def _vla_spec(request: Request, dataset: DatasetFacts | None, run: RunContext) -> VLASpec:
    parts = _acting_parts(request, dataset, run, VLASpec)
    fps = parts["robot"].fps
    chunk_size = request["chunk_size"] or default_chunk_size(fps)
    n_action_steps = request["n_action_steps"] or default_action_steps(fps, chunk_size)
    if n_action_steps > chunk_size:
        raise ValueError(f"--policy.n_action_steps is {n_action_steps}. It must be 1 to {chunk_size}.")
    actions = action_settings(request, dataset, parts["route"].gripper_pose)
    spec = VLASpec(
        **parts,
        n_action_steps=n_action_steps,
        vla=request.part(
            VLASettings, chunk_size=chunk_size, **keypose_values(request, dataset, actions, parts["cameras"])
        ),
        actions=actions,
        augment=request.part(AugmentSettings),
    )
    return spec if dataset is None else with_ranges(spec, dataset)


def _fusion_spec(request: Request, dataset: DatasetFacts | None, run: RunContext) -> FusionSpec:
    entry = request["host_entry"]
    own_steps = host_config(entry).n_action_steps
    parts = _acting_parts(request, dataset, run, FusionSpec)
    if request.follows_dataset:
        host = HostSettings(entry, cameras_for_host(entry, parts["cameras"]))
    else:
        host = request.part(HostSettings)
    spec = FusionSpec(**parts, n_action_steps=request["n_action_steps"] or own_steps, host=host)
    if spec.route.fusion == "forcing" and not set(host.host_cameras) & set(spec.geometry_cameras):
        raise ValueError(
            f"Forcing needs a camera of the host's {list(host.host_cameras)} among --policy.scene_cameras. Name one."
        )
    return spec


def _training(request: Request, run: RunContext, kind: type[Spec], uses_field: bool) -> TrainingSettings:
    tunes = request.purpose == Purpose.FINE_TUNE
    head_only = (request.given if tunes else request.values).get("head_only", False)
    shares: Sequence[float]
    if not uses_field or kind is FusionSpec:
        shares = _POLICY_ONLY
    elif "phase_shares" in request.given:
        shares = request["phase_shares"]
    elif tunes and kind is Spec:
        shares = _TUNE_FIELD_ONLY
    elif run.field is not None or (tunes and (head_only or run.trains_adapters)):
        shares = _POLICY_ONLY
    else:
        shares = _TUNE_BOTH if tunes else request["phase_shares"]
    training = request.part(TrainingSettings, phase_shares=shares, head_only=head_only)
    if tunes and run.trains_adapters and training.has_stage_one:
        raise ValueError("--peft adapts the policy alone. Remove it or --policy.phase_shares, or tune the field apart.")
    if kind is FusionSpec and "phase_shares" in request.given and any(request["phase_shares"][STAGE_ONE]):
        raise ValueError("A vista_fusion run trains no field. Remove --policy.phase_shares, and tune the field apart.")
    return training


def _robot(request: Request, dataset: DatasetFacts | None) -> Robot:
    if dataset is None:
        return request.part(Robot)
    if request.follows_dataset:
        return dataset.robot
    saved, given = request.part(Robot), dataset.robot
    for name in ("fps", "state_names"):
        if getattr(saved, name) != getattr(given, name):
            raise ValueError(
                f"This run began on a dataset with {name}={getattr(saved, name)}, and this one has "
                f"{getattr(given, name)}. Resume on the same dataset, or fine-tune with --policy.path."
            )
    return saved


def _provenance(request: Request, dataset: DatasetFacts | None) -> Provenance:
    if dataset is not None and request.follows_dataset:
        return dataset.provenance
    saved = draccus.decode(Provenance, request["provenance"])
    return saved if dataset is None else replace(dataset.provenance, parent=saved.parent)


def _check_inputs(spec: Spec) -> None:
    if spec.uses_field and not spec.field_cameras:
        raise ValueError(
            "The Gaussian field needs a scene camera, and there is none. Name one with --policy.scene_cameras, "
            "or train with --policy.scene=images."
        )
    if not isinstance(spec, ActingSpec):
        return
    if not spec.cameras.all:
        raise ValueError(f"The policy has no camera. Record a dataset with '{keys.image('<camera>')}' streams.")
    if not spec.robot.state_dim or not spec.robot.action_dim:
        raise ValueError(
            f"VistaVLA needs '{keys.STATE}' and '{keys.ACTIONS}'. Record both, or train Stage I alone with "
            "--policy.type=vista_field."
        )


def _rig_arm(spec: Spec, run: RunContext) -> dict[str, Any] | None:
    """Away from a dataset, the gripper's moves come from the same arm as its pose does: the rig's."""
    if not isinstance(spec, VLASpec) or spec.run.purpose != Purpose.LOAD:
        return None
    if run.rig is None or spec.actions.arm is None or not spec.route.gripper_pose:
        return None
    return acting_arm(read_arm(spec.actions.arm), run.rig).as_entry()


def _fresh_layers(saved: Spec | None, spec: Spec, run: RunContext) -> tuple[str, ...]:
    if spec.run.purpose != Purpose.FINE_TUNE:
        return ()
    layers: tuple[str, ...] = ()
    if isinstance(saved, VLASpec) and isinstance(spec, VLASpec):
        layers = stale_layers(saved, spec)
    elif isinstance(saved, FusionSpec) and isinstance(spec, FusionSpec):
        layers = POSITION_LAYERS if saved.route.gripper_pose != spec.route.gripper_pose else ()
    if layers and run.trains_adapters:
        raise ValueError(
            "This dataset's state or actions differ from the checkpoint's, so some layers must start afresh, which an "
            "adapter cannot hold. Remove --peft."
        )
    return layers
