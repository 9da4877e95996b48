"""A film of a policy at work on the simulated table: each camera's view, and the tokens that it acts on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from lerobot.policies.utils import prepare_observation_for_inference
from torch import Tensor

from ...geometry import Cameras
from ...geometry.cameras import centered_intrinsics
from ...policies.modeling_vista import VistaVLAPolicy
from ...sim.cameras import focal_length
from ...sim.tabletop import Tabletop
from ...tokens import Tokens
from ...vla.scene import colors_of

PANEL = (240, 320)  # pixels
_COLUMNS = 2
_CLOSING_SECONDS = 0.6  # after success

_BACKDROP = (225, 228, 232)
_MARK = (230, 0, 160)
_RING_RADIUS = 9  # pixels
_TOKEN_RADIUS = 4.0  # pixels, for a size of 1
_LEAST_SIZE = 0.15  # of a token that is drawn; smaller ones are the table


def film(policy: VistaVLAPolicy, preprocessor: Any, table: Tabletop, seed: int) -> Iterator[np.ndarray]:
    """One picture for each tick of an episode. Cameras are drawn anew, more sharply than the policy sees them."""
    table.reset(np.random.default_rng(seed))
    policy.reset()
    ticks_solved = 0
    for tick in range(table.max_ticks):
        observation = prepare_observation_for_inference(table.observe(False), torch.device("cpu"), table.instruction)
        batch = preprocessor(observation)
        if tick % policy.spec.n_action_steps == 0:
            tokens_panel = _tokens_panel(policy, batch, table)
        panels = [_labelled(table.world.render(camera, PANEL), camera) for camera in table.world.rig.cameras]
        yield _tiled([*panels, tokens_panel])

        table.step(policy.select_action(batch)[0].cpu().numpy())
        ticks_solved += table.succeeded
        if ticks_solved > _CLOSING_SECONDS * table.world.fps:
            return


@torch.no_grad()
def _tokens_panel(policy: VistaVLAPolicy, batch: dict[str, Any], table: Tabletop) -> np.ndarray:
    """From the first scene camera's place, with a ring at the next keypose."""
    name = policy.spec.field_cameras[0]
    intrinsics = centered_intrinsics(PANEL, focal_length(PANEL[0], table.world.model.camera(name).fovy[0]))
    camera = Cameras(intrinsics.float(), table.world.rig.cameras[name].mount_from_camera.float(), PANEL)
    tokens = policy.geometry.tokens(batch, cached=False)
    panel = np.full((*PANEL, 3), _BACKDROP, np.uint8)
    _draw_tokens(panel, Tokens.of_rows(tokens.rows()[0].cpu()), camera)

    if policy.vla.finder is not None:
        inputs = replace(policy.network_inputs(batch)[1], scene=tokens)
        for pixel in _pixels(camera, policy.vla.keypose_positions(inputs).cpu()):
            cv2.circle(panel, pixel, _RING_RADIUS, _MARK, 2, cv2.LINE_AA)
    return _labelled(panel, "tokens, and the next keypose")


def _draw_tokens(panel: np.ndarray, tokens: Tokens, camera: Cameras) -> None:
    """The farthest first."""
    pixels, depths = _pixels(camera, tokens.centers), camera.project(tokens.centers)[1]
    colors = 255 * colors_of(tokens).clamp(0, 1)
    for index in depths.argsort(descending=True).tolist():
        if (size := tokens.sizes[index].item()) > _LEAST_SIZE:
            radius = round(_TOKEN_RADIUS * size ** (1 / 3))
            cv2.circle(panel, pixels[index], radius, colors[index].tolist(), cv2.FILLED, cv2.LINE_AA)


def _pixels(camera: Cameras, points: Tensor) -> list[list[int]]:
    return camera.project(points)[0].clamp(-max(PANEL), 2 * max(PANEL)).round().int().tolist()


def _labelled(panel: np.ndarray, text: str) -> np.ndarray:
    panel = np.ascontiguousarray(panel)
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1)
    cv2.rectangle(panel, (0, 0), (width + 10, height + 12), (30, 30, 30), cv2.FILLED)
    return cv2.putText(panel, text, (5, height + 5), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)


def _tiled(panels: list[np.ndarray]) -> np.ndarray:
    panels = panels + [np.zeros_like(panels[0])] * (-len(panels) % _COLUMNS)
    return np.vstack([np.hstack(panels[first : first + _COLUMNS]) for first in range(0, len(panels), _COLUMNS)])
