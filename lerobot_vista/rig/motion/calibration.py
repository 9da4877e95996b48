"""Calibrating a recording: the steps in their order, and what is accepted."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from PIL import Image

from ...arms import Arm
from ...geometry.cameras import Size, resize_intrinsics
from ..captures import rig_camera
from ..lenses import Lens
from ..rig import Rig, RigCamera
from .advice import RECORD_MORE, lacking_motion
from .clips import Clip, Footage, RecordedMotion, choose_clips, read_footage, working_size
from .doubts import better_model, fits_only_some_clips, odd_clips
from .moved import first_episodes_after_moves, moves_within_clips
from .precision import precision
from .search import Placement, place_near, place_on_table, place_on_wrist
from .skeleton import draw_skeletons
from .solve import Solution, first_estimate, solve
from .timeline import TABLE, Timeline, corrected

MAX_ERROR_MM = 10.0

_MIN_TRACKS = 60
_MIN_EXPLAINED = 0.25  # of a camera's tracks. The rest may be on people, cables, shadows and what is carried.
_CONVINCING = 0.5  # of its tracks: no other mount is tried


class CameraMoved(ValueError):
    def __init__(self, moves: Mapping[str, Sequence[int]]) -> None:
        """`moves` has, for each camera that moved, the first episode after each move."""
        told = (f"Camera '{name}' moved before episode {' and '.join(map(str, at))}." for name, at in moves.items())
        super().__init__(" ".join(told))
        self.starts = sorted({episode for at in moves.values() for episode in at})


@dataclass(frozen=True)
class Outcome:
    rig: Rig  # with the cameras that are well determined
    faults: dict[str, str]  # why each of the others is not
    wrists: list[str]
    advice: str  # the motion that would help
    triangulation_mm: float | None
    picture: Image.Image

    @property
    def failed_fixed_cameras(self) -> list[str]:
        """A rig can do without a wrist camera, but not without these."""
        return [name for name in self.faults if name not in self.wrists]


def calibrate_recording(
    recording: RecordedMotion,
    arms: Mapping[str, Arm],
    cameras: Sequence[str],
    lenses: Mapping[str, Lens],
    wrists: Collection[str],
    trust_wrists: bool = True,
    before: Rig | None = None,
) -> Outcome:
    """`lenses` are kept as they are. Unless `trust_wrists`, which cameras ride on an arm is only a first guess.

    With the rig from `before` a bump, which has one arm, each camera is sought only near its old pose.
    """
    clips = choose_clips(recording, list(arms.values()))
    if not clips:
        raise ValueError(f"The arm hardly moves in any episode, and cameras are found from its motion. {RECORD_MORE}")
    states = [recording.states[clip.episode] for clip in clips]
    frames = [clip.frames for clip in clips]
    timeline = Timeline(list(arms.values()), recording.state_names, recording.fps, states, frames)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        filmed = dict(zip(cameras, pool.map(partial(read_footage, recording, clips=clips), cameras), strict=True))

    footage = {name: own for name, own in filmed.items() if len(own.tracks) >= _MIN_TRACKS}
    faults = {name: "hardly anything that can be followed moves in its view" for name in cameras if name not in footage}
    placements = {}
    for name, own in footage.items():
        size = working_size(recording.sizes[name])
        lens = _resized(lenses[name], size) if name in lenses else None
        on_arm = name in wrists or (not trust_wrists and moves_within_clips(own, timeline.clips))
        if before is not None and lens is not None:
            old_pose = before.cameras[name].mount_from_camera.numpy()
            placements[name] = place_near(timeline, size, lens, own.tracks, on_arm, old_pose)
        else:
            placements[name] = _place(timeline, size, lens, own, on_arm, trust_wrists)
    fixed = [name for name, by_arm in placements.items() if by_arm[0].camera.mount == TABLE]
    if not fixed and (before is None or not placements):
        raise ValueError(
            f"None of the cameras {list(cameras)} is a fixed one that sees the arm move, and the Gaussians need one. "
            "Record with such a camera, or train with --policy.scene=images, which needs no calibration."
        )

    solution = solve(first_estimate(timeline, list(placements.values())), list(footage.values()))
    _check_unmoved(recording, solution, footage, fixed)
    if before is None and (model := better_model(solution.estimate, list(footage.values()))):
        raise ValueError(
            f"The arm in these videos moves like a {model}, and not like a {timeline.arms[0].name}. Give --arm={model}."
        )
    errors = precision(solution)
    accepted = {}
    for index, name in enumerate(footage):
        error_mm = 1000 * errors.cameras[index]
        if fault := _fault(solution, index, error_mm, clips, footage[name]):
            faults[name] = fault
        else:
            accepted[name] = _rig_camera(solution, index, recording.sizes[name], list(arms), error_mm)
    fitted_arms = dict(zip(arms, map(corrected, arms.values(), solution.estimate.corrections), strict=True))
    return Outcome(
        rig=Rig(accepted, fitted_arms),
        faults=faults,
        wrists=[name for name in cameras if name not in fixed and (name in footage or name in wrists)],
        advice=lacking_motion(timeline),
        triangulation_mm=None if errors.triangulation is None else 1000 * errors.triangulation,
        picture=draw_skeletons(solution.estimate, footage, faults.keys()),
    )


def _place(
    timeline: Timeline, size: Size, lens: Lens | None, footage: Footage, on_arm: bool, is_certain: bool
) -> list[Placement]:
    """On the mount that it is thought to have, unless that fits poorly and the other fits better."""
    likely, unlikely = (place_on_wrist, place_on_table) if on_arm else (place_on_table, place_on_wrist)
    placements = likely(timeline, size, lens, footage.tracks)
    if is_certain or _explained(placements) >= _CONVINCING:
        return placements
    others = unlikely(timeline, size, lens, footage.tracks)
    # Among many links, one fits a good share of any tracks by chance. So being fixed takes the stronger evidence.
    needed = _CONVINCING if on_arm else _MIN_EXPLAINED
    return others if _explained(others) > max(_explained(placements), needed) else placements


def _check_unmoved(
    recording: RecordedMotion, solution: Solution, footage: Mapping[str, Footage], fixed: Collection[str]
) -> None:
    moves = {}
    for index, (name, own) in enumerate(footage.items()):
        if name not in fixed:
            continue
        suspected = fits_only_some_clips(solution.estimate, index, own)
        if starts := first_episodes_after_moves(recording, name, suspected):
            moves[name] = starts
    if moves:
        raise CameraMoved(moves)


def _explained(placements: Sequence[Placement]) -> float:
    return max(placement.explained for placement in placements)


def _fault(solution: Solution, camera: int, error_mm: float, clips: Sequence[Clip], footage: Footage) -> str | None:
    if solution.estimate.cameras[camera].mount != TABLE and (odd := odd_clips(solution.estimate, camera, footage)):
        return f"it sat otherwise on the arm in episodes {sorted({clips[clip].episode for clip in odd})}"
    if (share := solution.explained[camera]) < _MIN_EXPLAINED:
        return (
            f"the arm's motion explains only {share:.0%} of what moves in its view, so check --arm, that the images "
            "are not mirrored, and that nothing else moves much"
        )
    if not np.isfinite(error_mm):
        return "it sees too little of where the gripper goes"
    if error_mm > MAX_ERROR_MM:
        return f"it is determined to {error_mm:.1f} mm only, and the limit is {MAX_ERROR_MM:.0f} mm"
    return None


def _rig_camera(solution: Solution, index: int, size: Size, arm_names: Sequence[str], error_mm: float) -> RigCamera:
    camera = solution.estimate.cameras[index]
    timeline = solution.estimate.timeline
    lens = _resized(camera.lens, size)
    carriers = [name for arm, name in enumerate(arm_names) if camera.mount in timeline.links(arm)]
    placed = rig_camera(lens, "flange" if carriers else "base", np.linalg.inv(camera.camera_from_mount))
    return replace(placed, arm=next(iter(carriers), None), lag_s=round(camera.lag, 4), error_mm=round(error_mm, 1))


def _resized(lens: Lens, size: Size) -> Lens:
    intrinsics = resize_intrinsics(torch.from_numpy(lens.intrinsics), lens.size, size)
    return Lens(size, intrinsics.numpy(), lens.distortion)
