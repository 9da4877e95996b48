"""A policy's features for each camera, at each place where the probe reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from ...data import keys
from ...data.batches import batch_views
from ...fusion.hosts import HOSTS, VISION, camera_order, recording
from ...fusion.routes import cell_maps
from ...policies.acting import ActingPolicy
from ...policies.base import VistaPolicy
from ...policies.modeling_fusion import VistaFusionPolicy
from ...policies.modeling_vista import VistaVLAPolicy
from ...tokens import Tokens
from ...training.policy_loss import vla_inputs
from ...vla.scene import reduced

_VISION = "vision encoder"
_LANGUAGE = "language model"
_GEOMETRY = "geometry source"
_FUSED = "after fusion"
TAPS = (_VISION, _LANGUAGE, _GEOMETRY, _FUSED)

type Maps = dict[tuple[str, str], Tensor]  # (B, h, w, C) by camera and tap


@torch.no_grad()
def read_taps(policy: Any, preprocessor: Any, frames: dict[str, Any]) -> Maps:
    """For a batch of dataset frames."""
    if not isinstance(policy, VistaPolicy):  # GR00T would take every stream for a camera
        spare = {key for key in frames if key.startswith(keys.image(""))} - policy.config.image_features.keys()
        batch = preprocessor({key: frames[key] for key in frames if key not in spare})
        return _hosted(policy, batch, preprocessor, frames)

    spec, batch = policy.spec, preprocessor(dict(frames))
    if not isinstance(policy, ActingPolicy):
        features, centers = policy.field.pooled(batch_views(batch)[:, : len(spec.field_cameras)])
        return _geometry(Tokens(features, centers, centers[..., 0]), spec.field_cameras)
    cells = policy.geometry.cells(batch) if spec.route.has_geometry else None
    if isinstance(policy, VistaVLAPolicy):
        maps = _own(policy, batch, cells)
    else:
        maps = _hosted(policy, batch, preprocessor, frames)
    return maps if cells is None else maps | _geometry(cells, spec.geometry_cameras)


def _geometry(cells: Tokens, cameras: list[str]) -> Maps:
    return _by_camera(cameras, {_GEOMETRY: cell_maps(cells, len(cameras))})


def _own(policy: VistaVLAPolicy, batch: dict[str, Any], cells: Tokens | None) -> Maps:
    spec, inference = policy.spec, policy.inference_copy()
    vla, cameras = inference.vla, spec.tower_cameras
    if cells is not None and policy.acting_field is not None:
        cells = reduced(cells, policy.field, spec.tokens)
    inputs = vla_inputs(policy.vla, spec, batch, cells)
    if inputs.images is None:
        return {}
    with inference.autocast(), _outputs(getattr(vla, "fusion", None)) as fused:
        outputs = vla.outputs(inputs)
    assert outputs.patches is not None
    seen = {_VISION: vla.as_maps(outputs.patches), _LANGUAGE: vla.visual(outputs.states[-1], len(cameras))}
    return _by_camera(cameras, seen | ({_FUSED: fused[0]} if fused else {}))


def _hosted(policy: Any, batch: dict[str, Any], preprocessor: Any, frames: dict[str, Any]) -> Maps:
    host = policy.host if isinstance(policy, VistaFusionPolicy) else policy
    taps, cameras = HOSTS[host.config.type](host), camera_order(host.config, preprocessor)
    vision, language = dict[int, Tensor](), dict[int, Tensor]()
    with (
        taps.tapped(batch, {VISION: recording(vision), taps.layers: recording(language)}),
        _outputs(getattr(policy, "fusion", None)) as fused,
    ):
        policy.predict_action_chunk(batch)
    parts = {_VISION: vision, _LANGUAGE: language, _FUSED: fused}
    maps = _by_camera(cameras, {tap: torch.cat(list(seen.values()), 1) for tap, seen in parts.items() if seen})
    return {(name, tap): taps.unpadded(part, frames[keys.image(name)].shape[-2:]) for (name, tap), part in maps.items()}


@contextmanager
def _outputs(fusion: Any) -> Iterator[dict[int, Tensor]]:
    """Its last output for each first image."""
    seen: dict[int, Tensor] = {}
    if fusion is None:
        yield seen
        return
    with fusion.register_forward_hook(lambda _, inputs, output: recording(seen)(output, inputs[2])):
        yield seen


def _by_camera(cameras: list[str], seen: dict[str, Tensor]) -> Maps:
    return {
        (name, tap): maps[:, index - len(cameras)] for tap, maps in seen.items() for index, name in enumerate(cameras)
    }
