"""Naming what is wrong with a calibration: each usual mistake is undone in turn, to see if the cameras agree better."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import torch

from ..geometry import Views, invert
from .agreement import Scene

_MIN_OVERLAP = 0.25
_MIN_AGREEMENT = 0.01
_BETTER = 1.3  # how much more a repair must agree
_WORTHWHILE = 1.02  # and a small move
_TABLETOP_RANGE = 0.7  # metres
_MAX_SHIFT, _MAX_TURN = 0.006, 0.6  # metres and degrees at that range
_DEPTH_FACTORS = (1000, 100, 10, 4, 0.25, 0.1, 0.01, 0.001)
_OFF_CENTER = 0.08  # of the image


@dataclass(frozen=True)
class Verdict:
    fault: str | None
    scene: Scene  # as calibrated, with the table fitted


def find_fault(views: Views, names: Sequence[str], moving: Collection[str]) -> Verdict:
    """Judge (frames, V) undistorted views of cameras called `names`, of which the `moving` ones ride on the arm."""
    given = Scene.of(views)
    fixed = [view for view, name in enumerate(names) if name not in moving]
    scene, _ = given.refined(None)
    fault = _mistake(given, scene.agreement(), names, fixed) or _lonely(scene, names, fixed) or _bumped(scene, names)
    return Verdict(fault, scene)


def _mistake(scene: Scene, agreement: float, names: Sequence[str], fixed: list[int]) -> str | None:
    best, message = max(((repair.agreement(), message) for repair, message in _repairs(scene, names, fixed)))
    return message if best > max(_BETTER * agreement, _MIN_AGREEMENT) else None


def _repairs(scene: Scene, names: Sequence[str], fixed: list[int]) -> Iterator[tuple[Scene, str]]:
    poses, everyone = scene.cameras.base_from_camera, list(range(len(names)))
    for views in map(list, {*((view,) for view in everyone), tuple(fixed), tuple(everyone)} - {()}):
        who = [names[view] for view in views]
        yield (
            scene.with_poses(views, invert(poses[:, views])),
            f"The pose of {who} is inverted. Give base_from_camera, not camera_from_base.",
        )
        for signs in ((1, -1, -1), (-1, 1, -1), (-1, -1, 1)):
            mirrored = poses[:, views] * poses.new_tensor([*signs, 1])
            yield (
                scene.with_poses(views, mirrored),
                f"The pose of {who} has mirrored axes. Use OpenCV's: x right, y down, z forward.",
            )
        for axis in (-1, -2):
            gray, depth = scene.gray.clone(), scene.depth.clone()
            gray[:, views], depth[:, views] = gray[:, views].flip(axis), depth[:, views].flip(axis)
            yield (
                replace(scene, gray=gray, depth=depth),
                f"The images of {who} are mirrored against their poses. Turn off the flip.",
            )
        for factor in _DEPTH_FACTORS if scene.depth[:, views].any() else ():
            depth = scene.depth.clone()
            depth[:, views] /= factor
            yield (
                replace(scene, depth=depth),
                f"The depth of {who} has wrong units: it is {factor:g} times too large. Record millimetres.",
            )
        yield from _resolution_repairs(scene, views, who)
    for first, second in combinations(everyone, 2):
        order = [{first: second, second: first}.get(view, view) for view in everyone]
        yield (
            replace(scene, cameras=scene.cameras[:, order]),
            f"Cameras '{names[first]}' and '{names[second]}' are swapped. Exchange their names or cables.",
        )


def _resolution_repairs(scene: Scene, views: list[int], who: list[str]) -> Iterator[tuple[Scene, str]]:
    """Intrinsics for another resolution show in a principal point away from the middle."""
    intrinsics = scene.cameras.intrinsics
    middle = (intrinsics.new_tensor(scene.cameras.size[::-1]) - 1) / 2
    zoom = (middle + 0.5) / (intrinsics[:, views, :2, 2] + 0.5)
    if (zoom - 1).abs().max() > 2 * _OFF_CENTER:
        for focal_zoom in (zoom, zoom[..., 1:]):  # the image was squeezed, or scaled and cropped at its sides
            repaired = intrinsics.clone()
            repaired[:, views, :2, :2] *= focal_zoom[..., None]
            repaired[:, views, :2, 2] = middle
            message = f"The intrinsics of {who} are for another resolution. Calibrate at the one you record in."
            yield replace(scene, cameras=replace(scene.cameras, intrinsics=repaired)), message


def _lonely(scene: Scene, names: Sequence[str], fixed: list[int]) -> str | None:
    for view in fixed if len(fixed) > 1 else ():
        pairs = [pair for pair in scene.pairs(view) if set(pair) <= set(fixed)]
        shares = [share for pair in pairs if (share := scene.overlap(*pair)) is not None]
        if shares and max(shares) < _MIN_OVERLAP:
            return (
                f"Camera '{names[view]}' has too little overlap with the other fixed cameras: {max(shares):.0%}. "
                "Aim them all at the workspace, and calibrate again."
            )
    return None


def _bumped(scene: Scene, names: Sequence[str]) -> str | None:
    fits = [scene.refined(view) for view in range(len(names))]
    scores = np.array([fit.agreement() for fit, _ in fits])
    fit, move = fits[scores.argmax()]
    if strangers := [name for index, name in enumerate(names) if fit.agreement(index) < _MIN_AGREEMENT]:
        return (
            f"Cameras {strangers} agree with no other. Calibrate again; or, if the table is bare and there is no "
            "depth, lay a patterned sheet on it and check again."
        )
    depths = torch.cat([fit.surface(index)[0] for index in range(len(names))])
    scale = max(depths[depths > 0].median().item() / _TABLETOP_RANGE, 1)
    turn, shift = np.degrees(np.linalg.norm(move[:3])), np.linalg.norm(move[3:])
    # Depth noise, and with it the least shift that can be told, grows with the square of range.
    slight = np.hypot(turn / (_MAX_TURN * scale), shift / (_MAX_SHIFT * scale**2)) < 1
    # A fit can also wander where the pictures say little, above all without depth. Then it gains nothing.
    if slight or scores.max() < _WORTHWHILE * scene.agreement():
        return None
    # Moving another camera can explain the pictures nearly as well, above all with two cameras or without depth.
    good_enough = scores.max() - 0.25 * abs(scores.max() - scene.agreement())
    suspects = [
        repr(name) for name, score in zip(names, scores, strict=True) if score >= good_enough or len(names) == 2
    ]
    who = f"Camera {' or '.join(suspects)}"
    return f"{who} was bumped: it is about {100 * shift:.1f} cm and {turn:.1f} degrees off. Calibrate again."
