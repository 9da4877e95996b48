"""Mending a rig from one look of each camera, where the table has a pattern."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ..poses import as_pose, pose_values
from ..rig import Rig
from .check import Findings, Kind, Looks, Setup
from .edges import Edges, Picture
from .locating import Table, locate, shared_edges, shared_objects
from .looks import Look, References
from .table import PosedPicture, table_height
from .views import Finding

_EDGES_PER_CELL = 24
_TOLERANCE = 0.015  # metres between two cameras' views of the table
_UNMOVED_METRES = 0.003  # a smaller change may be the measurement's own error
_UNMOVED_DEGREES = 0.3
_LEVEL_METRES = 0.006  # a base that slides on its table rises by less,
_LEVEL_DEGREES = 1.5  # and tilts by less
_ARM_WEIGHT = 0.5  # of the arm's edges, beside the table's
_ARM_SEEN = 0.35  # of its edges
_CELLS_OF_ONE = 1000  # more than any picture has


@dataclass(frozen=True)
class Repair:
    rig: Rig
    references: References
    doubtful: frozenset[str] = frozenset()  # the cameras that only the arm's motion can place

    def with_pose(self, name: str, mount_from_camera: np.ndarray, looks: list[Look]) -> "Repair":
        """Its old pictures would vouch for the wrong pose, so `looks` replace them."""
        camera = replace(self.rig.cameras[name], mount_from_camera=torch.from_numpy(mount_from_camera))
        rig = Rig(self.rig.cameras | {name: camera}, self.rig.arms)
        return Repair(rig, self.references | {name: looks}, self.doubtful - {name})


def move_between(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """In metres and in degrees."""
    values = pose_values(np.linalg.inv(before) @ after)
    return float(np.linalg.norm(values[3:])), float(np.degrees(np.linalg.norm(values[:3])))


def repair_from_views(rig: Rig, references: References, looks: Looks) -> Repair:
    setup = Setup(rig, references)
    for fault in setup.check(looks).faults:
        if fault.kind in (Kind.COVERED, Kind.SWAPPED):
            raise ValueError(f"{fault.message} The rig is not at fault.")
    pictures = setup.pictures(looks)
    repair = Repair(rig, references)
    placed: dict[str, PosedPicture] = {}
    fixed = [name for name in pictures if name in setup.fixed]
    for name in 2 * fixed:  # one that is left in doubt may be settled by one that is placed after it
        if name in placed:
            continue
        pose = _by_own_pictures(setup, name, pictures[name], looks[name].state, list(placed.values()))
        if pose is not None:
            placed[name] = PosedPicture(pictures[name], pose)
            if _has_moved(rig, name, pose):
                repair = repair.with_pose(name, pose, [looks[name]])

    for _ in pictures:
        setup = Setup(repair.rig, repair.references)
        findings = setup.check(looks)
        if not findings.faults:
            break
        mended = _mend(repair, setup, findings, looks)
        if mended is None:
            suspects = {name for fault in findings.faults for name in fault.cameras}
            base_may_have_moved = any(each.kind in (Kind.BASE, Kind.DISAGREEING) for each in findings.faults)
            doubtful = set(pictures) if base_may_have_moved else suspects | (pictures.keys() - findings.confirmed)
            return replace(repair, doubtful=frozenset(doubtful))
        if mended.doubtful:
            return mended
        repair = mended
    unconfirmed = pictures.keys() - findings.confirmed
    base_is_unconfirmed = bool(rig.arms) and not findings.base_is_confirmed
    if findings.faults or (repair.rig is rig and (unconfirmed or base_is_unconfirmed)):
        return replace(repair, doubtful=frozenset(pictures))
    # With a bump found and mended, a wrist camera that nothing speaks against is no reason to move the arm.
    return replace(repair, doubtful=frozenset(unconfirmed - setup.wrists.keys()))


def _mend(repair: Repair, setup: Setup, findings: Findings, looks: Looks) -> Repair | None:
    """The first fault, by what the other cameras see of the table."""
    fault = findings.faults[0]
    name = fault.cameras[0]
    if fault.kind == Kind.BASE:
        name = next((wrist for wrist in setup.wrists if wrist in looks), "")
    elif len(fault.cameras) > 1 or name in setup.fixed:
        return None
    pose = _by_other_cameras(setup, name, looks, findings.confirmed - {name})
    before = None if pose is None else setup.pose(name, looks[name].state)
    if pose is None or before is None:
        return None

    move = pose @ np.linalg.inv(before)
    is_level = abs(pose[2, 3] - before[2, 3]) < _LEVEL_METRES and move[2, 2] > np.cos(np.radians(_LEVEL_DEGREES))
    if name in setup.wrists and fault.kind != Kind.MOVED and is_level:  # as a base that slides would move it
        gripper = setup.judge(name, setup.pictures(looks)[name], looks[name].state)
        is_the_base = fault.kind == Kind.BASE or gripper.finding == Finding.STILL
        if is_the_base and len(setup.rig.arms) == 1 and _arm_is_seen_after(move, setup, looks):
            return _with_base_moved(repair, before, pose, looks)
        return None
    if fault.kind == Kind.BASE:
        return None
    if name in setup.wrists:  # it sees so little of the table that one view can leave it a degree off
        return replace(repair, doubtful=frozenset({name}))
    return repair.with_pose(name, pose, [looks[name]])


def _arm_is_seen_after(move: np.ndarray, setup: Setup, looks: Looks) -> bool:
    """Whether the fixed cameras bear out this move of the base. A pattern that repeats may suggest a wrong one."""
    pictures = setup.pictures(looks)
    (arm,) = setup.rig.arms.values()
    trials = (
        view.sighting(arm, looks[name].state, pictures[name]) for name, view in setup.fixed.items() if name in looks
    )
    sightings = [sighting for sighting in trials if sighting is not None]
    found = sum(sighting.counts(move[None])[0] for sighting in sightings)
    return bool(found > _ARM_SEEN * sum(len(sighting.points) for sighting in sightings))


def _with_base_moved(repair: Repair, before: np.ndarray, after: np.ndarray, looks: Looks) -> Repair:
    """By the slide and turn that took a wrist camera from one pose to the other. The fixed cameras move against it."""
    turn = pose_values(after @ np.linalg.inv(before))[2]
    old_from_new = as_pose(np.array([0, 0, turn, 0, 0, 0]))
    old_from_new[:2, 3] = (after - old_from_new @ before)[:2, 3]
    for name, camera in repair.rig.cameras.items():
        if camera.mount == "base":
            pose = np.linalg.inv(old_from_new) @ camera.mount_from_camera.numpy()
            repair = repair.with_pose(name, pose, [looks[name]] if name in looks else [])
    return repair


def _has_moved(rig: Rig, name: str, pose: np.ndarray) -> bool:
    metres, degrees = move_between(rig.cameras[name].mount_from_camera.numpy(), pose)
    return metres > _UNMOVED_METRES or degrees > _UNMOVED_DEGREES


def _by_own_pictures(
    setup: Setup, name: str, picture: Picture, state: dict[str, float], placed: list[PosedPicture]
) -> np.ndarray | None:
    """A fixed camera's pose. The other cameras' reference pictures tell which of its own edges lie on the table."""
    view = setup.fixed[name]
    guess = setup.rig.cameras[name].mount_from_camera.numpy()
    own = PosedPicture(view.pictures[-1], guess)
    others = [
        PosedPicture(Picture(look.gray, setup.lenses[other], look.usable), pose)
        for other in sorted(setup.references.keys() - {name}, key=setup.wrists.__contains__)
        for look in setup.references[other][-2:]
        if (pose := setup.pose(other, look.state)) is not None
    ]
    height = table_height(own, others, _TOLERANCE)
    if height is None:
        return None
    table = Table(height, shared_edges(view.scenery.thinned(_EDGES_PER_CELL), own, others, height))
    sightings = [sighting for arm in setup.rig.arms.values() if (sighting := view.sighting(arm, state, picture))]
    arm_edges = sum(len(sighting.points) for sighting in sightings)

    def support(pose: np.ndarray) -> float:
        as_a_move_of_the_base = (guess @ np.linalg.inv(pose))[None]
        arm = sum(sighting.counts(as_a_move_of_the_base)[0] for sighting in sightings) / max(arm_edges, 1)
        objects = max((shared_objects(PosedPicture(picture, pose), other, height) for other in placed), default=0.0)
        return _ARM_WEIGHT * arm + objects

    return locate(table, picture, guess, support)


def _by_other_cameras(setup: Setup, name: str, looks: Looks, sound: set[str]) -> np.ndarray | None:
    """`base_from_camera`, from the table as at least two `sound` cameras see it now."""
    posed = setup.posed(looks, setup.pictures(looks))
    witnesses = [posed[other] for other in sorted(sound & posed.keys(), key=setup.wrists.__contains__)]
    if len(witnesses) < 2 or name not in posed:
        return None
    height = table_height(witnesses[0], witnesses[1:], _TOLERANCE)
    if height is None:
        return None
    parts = []
    for index, own in enumerate(witnesses):
        others = [other for other in witnesses if other is not own]
        edges = shared_edges(own.picture.edges.thinned(_EDGES_PER_CELL), own, others, height)
        parts.append(replace(edges, cells=edges.cells + index * _CELLS_OF_ONE))
    return locate(Table(height, Edges.joined(parts)), posed[name].picture, posed[name].base_from_camera)
