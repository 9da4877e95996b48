"""Options that a run cannot honour. They are refused, so that none is ignored."""

from collections.abc import Iterable

from .context import RunContext
from .presets import PRESETS
from .request import Request
from .spec import ActingSpec, Purpose, Spec, VLASpec

# They fix the shapes of a network's weights.
_FIELD_STRUCTURE = (
    "field_width",
    "monocular_layers",
    "cross_view_layers",
    "depth_candidates",
    "teachers",
    "feature_dim",
)
_POLICY_STRUCTURE = (
    "scene",
    "fusion",
    "fusion_rank",
    "fusion_gate",
    "token_colors",
    "backbone",
    "lora_rank",
    "scene_queries",
    "decoder_width",
    "token_centers",
    "token_language",
    "action_queries",
    "head_width",
    "chunk_size",
)
# They change what weights mean, so only fine-tuning may change them.
_FIELD_MEANING = ("near", "far", "scene_size")
_POLICY_MEANING = (
    "pretrained_backbones",
    "tower_size",
    "vggt_size",
    "relative_actions",
    "gripper_pose",
    "gripper_frame",
    "keyposes",
    "fps",
    "state_names",
    "action_names",
)
# A resumed run takes them from its saved optimiser.
_OPTIMIZER = ("phase_shares", "codec_lr", "field_lr", "policy_lr", "muon", "head_only")

_STAGE_ONE_TRAINING = (
    "use_depth",
    "teacher_grid",
    "renders_per_view",
    "crop_scale",
    "restage_shift",
    "rgb_weight",
    "depth_weight",
    "feature_weight",
    "codec_lr",
    "field_lr",
)
_FORCING = ("forcing_layer", "forcing_weight")
_AUGMENTATION = ("wrist_dropout", "restyle", "skip_pauses")
_TRAINING = (*_OPTIMIZER, *_STAGE_ONE_TRAINING, *_FORCING, *_AUGMENTATION, "recompute_activations", "cache_gb")
_GAUSSIAN_TOKENS = ("reduction", "merge_target", "merge_locality", "merge_window", "token_colors")


def refuse_changes(request: Request, run: RunContext) -> None:
    """To what a checkpoint or a trained field was built with."""
    if run.field is not None:
        _refuse_for_field(request, _FIELD_STRUCTURE)
    if request.purpose == Purpose.NEW:
        return
    if "preset" in request.changed:
        raise ValueError(
            f"This checkpoint was trained with preset '{request.inherited['preset']}' and cannot become "
            f"'{request['preset']}'. Remove --policy.preset, or train from scratch with --policy.type."
        )
    for source in ("field", "host"):
        if source in request.given:
            raise ValueError(
                f"A checkpoint's policy fits only its own {source}. Give --policy.path or --policy.{source}, not both."
            )
    if changed := _among(request, (*_FIELD_STRUCTURE, *_POLICY_STRUCTURE)):
        raise ValueError(
            f"The checkpoint's weights do not fit other settings of {changed}. Remove those options, or train from "
            "scratch with --policy.type."
        )
    if not request.follows_dataset and (changed := _among(request, (*_FIELD_MEANING, *_POLICY_MEANING))):
        raise ValueError(
            f"The settings {changed} are not those that this checkpoint was trained with, and its actions would be "
            "wrong. Remove those options, or restore its config.json."
        )
    if request.purpose == Purpose.RESUME and (changed := _among(request, _OPTIMIZER)):
        raise ValueError(
            f"A resumed run keeps the {changed} that it began with. Remove those options, or start a new run from "
            "its checkpoint with --policy.path."
        )
    if run.only_acts and (changed := _among(request, _TRAINING)):
        raise ValueError(f"The options {changed} are for training, and this command only acts. Remove them.")


def refuse_unused(request: Request, spec: Spec) -> None:
    """Those that belong to a part which this policy lacks."""
    if spec.uses_field and not spec.trains_field and (request.purpose == Purpose.FINE_TUNE or spec.run.field):
        _refuse_for_field(request, _FIELD_MEANING)
    if not isinstance(spec, ActingSpec):
        return
    route = spec.route
    if route.fusion not in ("early", "late"):
        _refuse(request, ("fusion_rank", "fusion_gate"), "--policy.fusion=early or late")
    if route.fusion != "forcing":
        _refuse(request, _FORCING, "--policy.fusion=forcing")
    if route.scene != "vggt":
        _refuse(request, ("vggt_weights", "vggt_size"), "--policy.scene=vggt")
    if not spec.bounds.fence_arms:
        _refuse(request, ("fence",), "actions that are joint targets, and an arm that is built in or in --policy.rig")
    if isinstance(spec, VLASpec) and request.purpose == Purpose.NEW:
        _refuse(request, ("head_only",), "a checkpoint to fine-tune, given as --policy.path")


def idle_field_options(request: Request, spec: Spec) -> list[str]:
    """Those that are for a field or its training, where there is none.

    They are not refused, because a comparison gives the same ones to a policy and to its baselines.
    """
    names: list[str] = []
    if not spec.trains_field and request.purpose != Purpose.LOAD:
        names += _STAGE_ONE_TRAINING
    if not spec.uses_field:
        names += [*_FIELD_STRUCTURE, *_FIELD_MEANING, *_GAUSSIAN_TOKENS]
    if list(spec.training.phase_shares) != request["phase_shares"]:
        names.append("phase_shares")
    return [name for name in _among(request, names) if request[name] != PRESETS[spec.preset].get(name)]


def _among(request: Request, names: Iterable[str]) -> list[str]:
    changed = request.changed
    return [name for name in names if name in changed]


def _refuse(request: Request, names: Iterable[str], needed: str) -> None:
    for name in _among(request, names):
        raise ValueError(f"--policy.{name} would have no effect: it needs {needed}. Remove it.")


def _refuse_for_field(request: Request, names: Iterable[str]) -> None:
    for name in _among(request, names):
        raise ValueError(f"The field was trained with {name}={request.inherited[name]}. Remove --policy.{name}.")
