"""Reading a dataset into `DatasetFacts`."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..geometry import compose, invert
from ..geometry.cameras import resize_intrinsics
from ..vla.settings import Matrix
from . import keys
from .calibration import Calibration
from .columns import Columns
from .facts import DatasetFacts, Robot
from .named_arms import arms_in_state
from .provenance import Provenance
from .recorded_arms import actions_are_targets, recorded_arms
from .statistics import offset_range, statistics, usual_range
from .workspace import workspace

logger = logging.getLogger(__name__)


def survey(columns: Columns, calibration: Calibration, chunk_size: int | None, parent: Path | None) -> DatasetFacts:
    """Ranges are measured only for a `chunk_size`. `parent` is the checkpoint that is being fine-tuned."""
    cameras = columns.image_sizes()
    moving = frozenset(camera for camera in cameras if calibration.moves(columns, camera))
    calibrated = frozenset(camera for camera in cameras if calibration.covers(camera, columns.features))
    arms = recorded_arms(columns, calibration.rig)
    robot = Robot(
        fps=float(columns.meta.fps),
        state_dim=_dimension(columns, keys.STATE),
        state_names=tuple(columns.names(keys.STATE)),
        state_unit=arms.unit,
        action_dim=_dimension(columns, keys.ACTIONS),
        action_names=_action_names(columns),
        gripper_names=tuple(arms.grippers),
    )
    facts = DatasetFacts(
        image_sizes=dict(cameras),
        moving_cameras=moving,
        calibrated_cameras=calibrated,
        camera_distances=_distances(columns, calibration, calibrated),
        projections=_projections(columns, calibration, moving & calibrated),
        has_frames=columns.has_frames,
        robot=robot,
        has_gripper_pose=calibration.has_gripper(columns.features),
        arm=arms.arm.as_entry() if arms.arm else None,
        workspace=workspace(arms.likely, columns),
        provenance=Provenance.of(columns.meta, columns.meta.repo_id, parent, columns.episodes),
    )
    if chunk_size is None:
        return facts
    return replace(
        with_statistics(facts, {key: statistics(columns, key) for key in (keys.STATE, keys.ACTIONS)}),
        offset_range=offset_range(columns, chunk_size),
    )


def survey_features(features: Mapping[str, Any], calibration: Calibration, robot: Robot) -> DatasetFacts:
    """What a config's `PolicyFeature`s tell, where there is no dataset. `robot` gives any rate and names."""
    arms = arms_in_state(calibration.rig, robot.state_names)
    cameras = {name: tuple(feature.shape[1:]) for key, feature in features.items() if (name := keys.camera_of(key))}
    dimensions = {key: features[key].shape[0] if key in features else 0 for key in (keys.STATE, keys.ACTIONS)}
    return DatasetFacts(
        image_sizes=cameras,
        moving_cameras=frozenset(camera for camera in cameras if calibration.moves({}, camera)),
        calibrated_cameras=frozenset(camera for camera in cameras if calibration.covers(camera, features)),
        robot=replace(robot, state_dim=dimensions[keys.STATE], action_dim=dimensions[keys.ACTIONS]),
        has_gripper_pose=calibration.has_gripper(features),
        arm=arms[0].as_entry() if len(arms) == 1 else None,
    )


def with_statistics(facts: DatasetFacts, stats: Mapping[str, Any]) -> DatasetFacts:
    """`stats` are by key, as LeRobot keeps them."""
    return replace(
        facts,
        state_range=usual_range(stats.get(keys.STATE), keys.STATE),
        action_range=usual_range(stats.get(keys.ACTIONS), keys.ACTIONS),
    )


def _dimension(columns: Columns, key: str) -> int:
    return columns.features[key]["shape"][0] if key in columns.features else 0


def _action_names(columns: Columns) -> tuple[str, ...]:
    """Actions that have the state's names are taken as targets for it, so other actions must not keep them."""
    names = columns.names(keys.ACTIONS)
    states, actions = columns.get(keys.STATE), columns.get(keys.ACTIONS)
    if not names or names != columns.names(keys.STATE) or states is None or actions is None:
        return tuple(names)
    if actions_are_targets(states, actions):
        return tuple(names)
    logger.warning("The actions have the state's names but do not follow it, so they are learned as they are.")
    return ()


def _distances(columns: Columns, calibration: Calibration, cameras: frozenset[str]) -> dict[str, float]:
    """From where the gripper is on average, or else from the base."""
    if not cameras or not columns.has_frames:
        return {}
    center = torch.zeros(3)
    if calibration.has_gripper(columns.features):
        center = calibration.base_from_gripper(columns)[:, :3, 3].nanmean(0)
    positions = {camera: calibration.pose(columns, camera)[:, :3, 3] for camera in sorted(cameras)}
    return {camera: (position - center).norm(dim=-1).nanmean().item() for camera, position in positions.items()}


def _projections(columns: Columns, calibration: Calibration, cameras: frozenset[str]) -> dict[str, Matrix]:
    """From the gripper's frame to each camera's image, as in the first frame, before a moving arm makes lag matter."""
    if not columns.has_frames or not calibration.has_gripper(columns.features):
        return {}
    base_from_gripper = calibration.base_from_gripper(columns)[0]
    projections = {}
    for camera in sorted(cameras):
        size = columns.image_sizes()[camera]
        intrinsics, _ = calibration.lens(columns, camera, size)
        centered = resize_intrinsics(intrinsics[0].float(), size, (2, 2))  # so the image runs from -0.5 to 1.5
        centered[:2, 2] -= 0.5
        camera_from_gripper = compose(invert(calibration.pose(columns, camera)[0]), base_from_gripper)
        projections[camera] = tuple(map(tuple, (centered @ camera_from_gripper[:3]).tolist()))
    return projections
