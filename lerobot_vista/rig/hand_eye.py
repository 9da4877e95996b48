"""Every camera's pose, from sightings of a board while the arm stands in different poses.

The board and each camera are fixed to the base or to the flange. A camera on the other one from the board sees it
move, which gives the hand-eye equation; the rest see it still, and are placed through the board.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from .board import Sighting
from .lenses import MIN_SIGHTINGS, Lens, as_pose, inliers

_MIN_TURN_SPREAD = 3.0  # degrees, about the second axis
_MAX_ERROR = 0.008  # of the focal length: about half a degree
_GUESSES = 40


@dataclass(frozen=True)
class Shot:
    camera: str
    base_from_flange: np.ndarray
    sighting: Sighting


@dataclass(frozen=True)
class Placement:
    mount_from_camera: np.ndarray
    error_px: float  # root mean square, over the shots that were used
    used: int
    rejected: int


def place_cameras(shots: Sequence[Shot], lenses: Mapping[str, Lens], wrist: str | None) -> dict[str, Placement]:
    """With a `wrist` camera the board lies on the table. Without one it rides on the gripper."""
    problem = _Problem(lenses, wrist)
    by_camera = {name: [shot for shot in shots if shot.camera == name] for name in lenses}
    for name, own in by_camera.items():
        problem.check(name, own)
    poses: dict[str | None, np.ndarray] = {}  # None is the board
    for name in sorted(lenses, key=problem.sees_motion, reverse=True):
        if problem.sees_motion(name):
            poses |= problem.guess(by_camera[name])
        else:
            guesses = [
                {**poses, name: poses[None] @ np.linalg.inv(lenses[name].locate(s.sighting))} for s in by_camera[name]
            ]
            poses = min(guesses, key=lambda guess: np.median(problem.errors(guess, by_camera[name])))

    kept = by_camera
    for _ in range(2):
        poses = problem.refine(poses, [shot for own in kept.values() for shot in own])
        kept = {
            name: [shot for shot, good in zip(own, inliers(problem.errors(poses, own)), strict=True) if good]
            for name, own in by_camera.items()
        }
    placements = {}
    for name, own in kept.items():
        problem.check(name, own)
        error = float(np.sqrt(np.mean(problem.errors(poses, own) ** 2)))
        if error > _MAX_ERROR * lenses[name].intrinsics[0, 0]:
            raise ValueError(
                f"No pose fits camera '{name}': its error is {error:.1f} pixels. Check --board.square_mm and "
                "--wrist_camera, and that neither the board nor a camera slipped."
            )
        placements[name] = Placement(poses[name], error, len(own), len(by_camera[name]) - len(own))
    return placements


@dataclass(frozen=True)
class _Problem:
    lenses: Mapping[str, Lens]
    wrist: str | None

    def sees_motion(self, camera: str) -> bool:
        return self.wrist in (None, camera)

    def between_mounts(self, shot: Shot) -> np.ndarray:
        """The board's mount from the camera's mount."""
        if self.wrist is None:
            return np.linalg.inv(shot.base_from_flange)
        return shot.base_from_flange if shot.camera == self.wrist else np.eye(4)

    def check(self, camera: str, shots: Sequence[Shot]) -> None:
        needed = MIN_SIGHTINGS if self.sees_motion(camera) else 1
        if len(shots) < needed:
            raise ValueError(
                f"Camera '{camera}' saw the board well in {len(shots)} arm poses and needs {needed}. Bring the board "
                "into its view, and capture more poses."
            )
        if self.sees_motion(camera):
            turns = Rotation.from_matrix([shot.base_from_flange[:3, :3] for shot in shots])
            spreads = np.linalg.svd((turns.mean().inv() * turns).as_rotvec(degrees=True), compute_uv=False)
            if spreads[1] / np.sqrt(len(shots)) < _MIN_TURN_SPREAD:
                raise ValueError(
                    f"The arm poses that camera '{camera}' saw turn about one axis at most, which cannot place it. "
                    "Capture again, tilting and rolling the gripper by 20 degrees or more."
                )

    def guess(self, shots: Sequence[Shot]) -> dict[str | None, np.ndarray]:
        """The closed-form solution, from the few shots that best explain the rest."""
        camera, rng = shots[0].camera, np.random.default_rng(0)
        motions = np.stack([self.between_mounts(shot) for shot in shots])
        boards = np.stack([self.lenses[camera].locate(shot.sighting) for shot in shots])
        guesses: list[dict[str | None, np.ndarray]] = []
        for _ in range(_GUESSES):
            chosen = rng.choice(len(shots), 4, replace=False)
            moves, seen, pose = motions[chosen, :3], boards[chosen, :3], np.eye(4)
            pose[:3, :3], pose[:3, 3:] = cv2.calibrateHandEye(
                list(moves[..., :3]),
                list(moves[..., 3]),
                list(seen[..., :3]),
                list(seen[..., 3]),
                method=cv2.CALIB_HAND_EYE_HORAUD,
            )
            if np.isfinite(pose).all():
                guesses.append({camera: pose, None: motions[chosen[0]] @ pose @ boards[chosen[0]]})
        return min(guesses, key=lambda guess: np.median(self.errors(guess, shots)))

    def residuals(self, poses: Mapping[str | None, np.ndarray], shot: Shot) -> np.ndarray:
        camera_from_board = np.linalg.solve(self.between_mounts(shot) @ poses[shot.camera], poses[None])
        return self.lenses[shot.camera].project(camera_from_board, shot.sighting.points) - shot.sighting.pixels

    def errors(self, poses: Mapping[str | None, np.ndarray], shots: Sequence[Shot]) -> np.ndarray:
        return np.array([np.sqrt(np.square(self.residuals(poses, shot)).sum(1).mean()) for shot in shots])

    def refine(self, poses: Mapping[str | None, np.ndarray], shots: Sequence[Shot]) -> dict[str | None, np.ndarray]:
        def moved(changes: np.ndarray) -> dict[str | None, np.ndarray]:
            return {
                name: poses[name] @ as_pose(change) for name, change in zip(poses, changes.reshape(-1, 6), strict=True)
            }

        def residuals(changes: np.ndarray) -> np.ndarray:
            trial = moved(changes)
            return np.concatenate([self.residuals(trial, shot) for shot in shots]).flatten()

        return moved(least_squares(residuals, np.zeros(6 * len(poses)), loss="cauchy", x_scale=0.01, max_nfev=40).x)
