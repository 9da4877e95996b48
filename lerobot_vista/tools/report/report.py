"""Measuring a checkpoint on a dataset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ...checkpoint.opening import open_checkpoint
from ...data import keys
from ...data.batches import batch_views
from ...data.calibration import Calibration
from ...data.columns import Columns, open_dataset
from ...data.observations import ObservationReader
from ...data.remedies import named_episodes
from ...spec import ActingSpec, Spec, VLASpec
from ..view.field_picture import field_figure
from .accuracy import Accuracy, Trials, measure_accuracy
from .depth import DepthError, Sample, measure_depth
from .health import Health, measure_health
from .held_out import Split, choose_split
from .motion import Motion, calibrated_arms, evenly_spaced, likely_arms
from .pictures import draw_coverage, draw_errors, draw_paths
from .plans import Checkpoint, make_plans, observations
from .verdict import Verdict, judge

DEFAULT_FRAMES = 200
MAX_FRAMES = 5000

_DEPTH_FRAMES = 24
_PATH_CAMERAS = 2


@dataclass(frozen=True)
class Report:
    """What report.json holds."""

    verdict: Verdict
    checkpoint: str
    dataset: str
    instructions: list[str]  # some of those that the checkpoint trained on
    split: Split
    unusable_episodes: list[int]
    accuracy: Accuracy | None  # None for a field
    depth: list[DepthError]
    health: Health
    image_lag_s: dict[str, float]  # as the rig file gives it


def make_report(
    checkpoint: str,
    repo_id: str,
    root: Path | None = None,
    *,
    rig: str | None = None,
    episodes: Sequence[int] | None = None,
    frames: int = DEFAULT_FRAMES,
    device: str | None = None,
) -> tuple[Report, dict[str, Figure]]:
    """The figures and the pictures, from at most `frames` frames of `episodes`, which default to the held-out ones."""
    if not 2 <= frames <= MAX_FRAMES:
        raise ValueError(f"--frames is {frames}. Choose 2 to {MAX_FRAMES}.")
    dataset = open_dataset(repo_id, root)
    flags = [f"--{name}={value}" for name, value in (("rig", rig), ("device", device)) if value]
    opened = Checkpoint(*open_checkpoint(checkpoint, flags))
    spec = opened.policy.spec
    rename_map = _prepare(opened.preprocess, dataset)
    _check_fit(spec, dataset.columns)

    calibration = Calibration.of(rig, spec.robot.state_names, rename_map)
    dataset.columns = dataset.columns.without(calibration.replaced_columns)
    _check_calibration(spec, dataset.columns, calibration)
    arms = calibrated_arms(dataset.columns, calibration.rig)
    motion = Motion.of(dataset.columns, arms or likely_arms(dataset.columns, spec))
    usable = _usable_episodes(dataset.meta, motion, episodes)
    split = choose_split(checkpoint, dataset.meta, usable, episodes)
    trained = sorted(set(split.trained or []).intersection(usable))
    sampled = motion.sampled_frames(split.episodes, frames)
    placed = bool(arms and motion.state_space.arms)  # in the cameras' frame
    instructions = list(spec.provenance.tasks)

    figures: dict[str, Figure] = {}
    accuracy = None
    if isinstance(spec, ActingSpec):
        plans = make_plans(opened, dataset, sampled, instructions)
        accuracy = measure_accuracy(plans, motion)
        figures["errors"] = draw_errors(accuracy)
        if placed and motion.action_space.arms and (cameras := _path_cameras(dataset.columns, calibration, spec)):
            figures["paths"] = draw_paths(dataset, calibration, cameras, motion, Trials.of(plans.chunks, motion))

    depth: list[DepthError] = []
    if spec.uses_field:
        depth, figures["field"] = _examine_field(opened, dataset, motion if placed else None, sampled)
    if motion.state_space.arms:
        figures["coverage"] = draw_coverage(motion, split.episodes, trained if split.status == "held_out" else [])
    health = measure_health(dataset, motion, usable, split.episodes, trained)

    report = Report(
        verdict=judge(
            split, accuracy, depth, health, len(instructions), isinstance(spec, VLASpec) and spec.skips_pauses
        ),
        checkpoint=checkpoint,
        dataset=repo_id,
        instructions=instructions,
        split=split,
        unusable_episodes=sorted(motion.rows.keys() - set(usable)),
        accuracy=accuracy,
        depth=depth,
        health=health,
        image_lag_s={name: camera.lag_s for name, camera in calibration.rig.cameras.items()} if calibration.rig else {},
    )
    return report, figures


def _prepare(preprocessor: Any, dataset: Any) -> dict[str, str]:
    """Give the dataset the checkpoint's keys, and have the preprocessor pass on its depth. Returns the renaming."""
    rename_map = preprocessor.steps[0].rename_map
    dataset.columns = Columns(dataset.meta, rename_map)
    for step in preprocessor.steps:
        if isinstance(step, ObservationReader):
            step.use_depth = True
            if step.novel_camera not in dataset.columns.cameras:
                step.novel_camera = None
    return rename_map


def _check_fit(spec: Spec, columns: Columns) -> None:
    if not isinstance(spec, ActingSpec):
        return
    remedy = "Give a dataset like the one that it trained on, or fine-tune it on this one."
    robot = spec.robot
    if robot.fps is not None and not math.isclose(robot.fps, columns.meta.fps):
        raise ValueError(f"The checkpoint acts at {robot.fps:g} Hz, and the dataset has {columns.meta.fps:g}. {remedy}")
    for key, names in ((keys.STATE, list(robot.state_names)), (keys.ACTIONS, list(robot.action_names))):
        if names and names != columns.names(key):
            raise ValueError(f"The checkpoint's '{key}' is {names}, and the dataset's {columns.names(key)}. {remedy}")


def _check_calibration(spec: Spec, columns: Columns, calibration: Calibration) -> None:
    cameras = [camera for camera in spec.calibrated_cameras if not calibration.covers(camera, columns.features)]
    knows_gripper = keys.BASE_FROM_GRIPPER in columns.features or (calibration.rig and calibration.rig.arms)
    if cameras or (isinstance(spec, ActingSpec) and spec.route.gripper_pose and not knows_gripper):
        lacking = f"the cameras {cameras}" if cameras else "the arm"
        raise ValueError(
            f"The checkpoint needs the calibration of {lacking}, which the dataset lacks. Give the rig file that it "
            "trained with as --rig=rig.json."
        )


def _usable_episodes(meta: Any, motion: Motion, chosen: Sequence[int] | None) -> list[int]:
    """An episode is often kept out of training because it is broken, and must not then count as held out."""
    tasks = list(meta.episodes["tasks"])
    usable = [
        episode
        for episode in motion.rows
        if motion.is_finite(episode) and all(text and text.strip() for text in tasks[episode] or [])
    ]
    if absent := sorted(set(chosen or []) - motion.rows.keys()):
        raise ValueError(f"The dataset lacks {named_episodes(absent)}. Choose from 0 to {meta.total_episodes - 1}.")
    if broken := sorted(set(chosen or ([] if usable else motion.rows)) - set(usable)):
        raise ValueError(f"There is NaN or an empty task in {named_episodes(broken)}. Choose other --episodes.")
    return usable


def _path_cameras(columns: Columns, calibration: Calibration, spec: Spec) -> list[str]:
    calibrated = [camera for camera in spec.cameras.all if calibration.covers(camera, columns.features)]
    return calibrated[:_PATH_CAMERAS]


def _examine_field(
    checkpoint: Checkpoint, dataset: Any, motion: Motion | None, frames: list[int]
) -> tuple[list[DepthError], Figure]:
    """`motion` is given if it tells where the grippers are."""
    examined = []
    for frame in evenly_spaced(frames, _DEPTH_FRAMES):
        views = batch_views(checkpoint.preprocess(observations(dataset, [frame])))
        if motion is None:
            examined.append(Sample(views))
        else:
            space, state = motion.state_space, motion.states[frame]
            examined.append(Sample(views, space.positions(state), space.flange_positions(state)))
    middle = examined[len(examined) // 2].views
    return measure_depth(checkpoint.policy, examined), field_figure(checkpoint.policy, middle, with_teacher=False)
