"""Whether one camera still sees what it did: a fixed camera its scene, and a wrist camera the gripper."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ...arms import Arm
from ..rig import Rig
from .alignment import FOUND, NEAR_REACHES, fit_homography, search, shifts
from .arm_image import ArmView, Sighting, has_joints, link_poses
from .edges import Edges, Lens, Picture
from .looks import Look

_EDGES_PER_CELL = 8
_OUTLINE_EDGES_PER_CELL = 20
_LEAST_EDGES = 40
_MAX_SCENE_SHIFT = np.radians(0.5)  # 6 mm at 0.7 m
_MAX_GRIPPER_SHIFT = np.radians(1.5)  # 6 mm at 0.25 m
_PLAINLY_STILL = 0.6  # of the edges
_RECOGNISED = 0.12  # of the edges, beyond chance
_CHANCE_SHIFTS = np.radians([[1.7, 0.9], [-1.1, 2.3], [-2.9, -1.3], [0.7, -3.1]])
_MOVED_SHARE = 0.3  # of the edges, beyond chance
_MAJORITY = 2.5  # times as many edges must have moved together as have stayed
_LINE_WIDTH = np.radians(1.5)
_CELLS_OFF_LINE = 4
_ENOUGH_LOOKS = 3  # to tell what stays from what does not
_OTHER_PLACE = 0.03  # metres between two poses of the flange in which a wrist camera sees other things
_SAME_OPENING = 0.03  # of the gripper's range
_LEAST_VARIETY = 0.15  # of an outline's directions; 0 for a straight line, and 1 for a circle


class Finding(Enum):
    STILL = "still"
    MOVED = "moved"
    UNRECOGNISED = "unrecognised"
    UNKNOWN = "unknown"  # there is too little to go by


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    degrees: float = 0.0  # by which a view has shifted


@dataclass(frozen=True)
class Landmarks:
    """Edges that should stay where they are in a camera's picture."""

    edges: Edges
    max_shift: float  # radians
    least_cells: int  # fewer may be one thing, which someone has moved
    missed_cells: int  # with fewer, all may be gone although the camera is where it was
    either_way: bool = False

    @property
    def are_sparse(self) -> bool:
        return self.edges.cell_count < self.missed_cells

    def share_in_place(self, picture: Picture) -> float:
        return float(self._found(self.edges, picture).sum() / max(len(self.edges), 1))

    def judge(self, picture: Picture) -> Verdict:
        edges = self.edges
        if len(edges) < _LEAST_EDGES or edges.cell_count < self.least_cells:
            return Verdict(Finding.UNKNOWN)
        still = self._found(edges, picture)
        if still.mean() > _PLAINLY_STILL and still[_across(edges)].mean() > _PLAINLY_STILL:
            return Verdict(Finding.STILL)

        chance = np.median([self._found(edges.warped(_shift(by)), picture).mean() for by in _CHANCE_SHIFTS])
        near = fit_homography(edges, picture, np.eye(3), NEAR_REACHES, self.either_way)
        best = near if near.found.mean() > _PLAINLY_STILL else search(edges, picture, self.either_way)[0]
        shift = shifts(edges, best.homography)
        telling = abs((shift * edges.normals).sum(1)) > 2 * FOUND  # a straight edge may slide along itself
        moved = telling & best.found & ~still
        stayed = telling & ~best.found & picture.finds(edges, FOUND, either_way=True)  # light may turn an edge over
        if _beyond(best.found.mean(), chance) > _MOVED_SHARE:
            size = np.sqrt(np.mean(np.sum(shift[best.found] ** 2, axis=1)))
            if size <= self.max_shift:
                return Verdict(Finding.STILL)
            outvotes = moved.sum() > _MAJORITY * max(stayed.sum() - chance * telling.sum(), 0)
            if outvotes and edges[moved].cell_count >= self.least_cells and not _is_one_line(edges[best.found]):
                return Verdict(Finding.MOVED, float(np.degrees(size)))
        if _beyond(still.mean(), chance) > _RECOGNISED:
            return Verdict(Finding.STILL)
        return Verdict(Finding.UNKNOWN if self.are_sparse else Finding.UNRECOGNISED)

    def _found(self, edges: Edges, picture: Picture) -> np.ndarray:
        return picture.finds(edges, FOUND, self.either_way)


def _beyond(share: float, chance: float) -> float:
    return (share - chance) / max(1 - chance, 1e-6)


def _shift(by: np.ndarray) -> np.ndarray:
    return np.array([[1, 0, by[0]], [0, 1, by[1]], [0, 0, 1]])


def _is_one_line(edges: Edges) -> bool:
    """But for a few. One straight edge is like any other, such as a shadow's."""
    _, axes = np.linalg.eigh(edges.normals.T @ edges.normals)
    distances = edges.places @ axes[:, 1]
    return edges[abs(distances - np.median(distances)) > _LINE_WIDTH].cell_count < _CELLS_OFF_LINE


def _across(edges: Edges) -> np.ndarray:
    """The quarter of the edges that lie most across the usual direction. Only they show a shift along it."""
    _, axes = np.linalg.eigh(edges.normals.T @ edges.normals)
    return np.argsort(-abs(edges.normals @ axes[:, 0]))[: len(edges) // 4]


class FixedView:
    """A fixed camera's reference pictures."""

    def __init__(self, rig: Rig, name: str, lens: Lens, looks: Sequence[Look]) -> None:
        self._rig = rig
        self._camera_from_base = np.linalg.inv(rig.cameras[name].mount_from_camera.numpy())
        self.looks = looks
        self.pictures = [Picture(look.gray, lens, look.usable) for look in looks]
        self.scenery = self._scenery()
        cells = self.pictures[0].cell_count
        is_lasting = len(looks) >= _ENOUGH_LOOKS  # one picture does not tell the room from the objects in it
        self.landmarks = Landmarks(
            self.scenery.thinned(_EDGES_PER_CELL),
            max_shift=_MAX_SCENE_SHIFT,
            least_cells=cells // 12 if is_lasting else cells // 8,
            missed_cells=cells // 4 if is_lasting else cells // 2,
        )

    def sighting(self, arm: Arm, state: dict[str, float], picture: Picture) -> Sighting | None:
        """The arm's edges as a live picture should show them, unless its joints are unknown."""
        references = [
            (reference.edges, self._arm_view(arm, look.state))
            for look, reference in zip(self.looks, self.pictures, strict=True)
            if has_joints(arm, look.state)
        ]
        if not references or not has_joints(arm, state):
            return None
        return Sighting.of(references, self._arm_view(arm, state), picture)

    def _arm_view(self, arm: Arm, state: dict[str, float]) -> ArmView:
        return ArmView(arm, link_poses(arm, state), self._camera_from_base)

    def _scenery(self) -> Edges:
        """The edges that are not an arm's, and that half of the other pictures show too."""
        parts = []
        for look, picture in zip(self.looks, self.pictures, strict=True):
            edges = picture.edges.thinned(2 * _EDGES_PER_CELL)
            for arm in self._rig.arms.values():
                if has_joints(arm, look.state):
                    links, _ = self._arm_view(arm, look.state).cover(edges.places)
                    edges = edges[links <= 0]  # its foot stays
            others = [other for other in self.pictures if other is not picture]
            votes = sum((other.finds(edges, FOUND) for other in others), np.zeros(len(edges)))
            parts.append(edges[votes >= len(others) // 2])
        return Edges.joined(parts)


class WristView:
    """A wrist camera's reference pictures. What those from several places share, at one opening, is the gripper."""

    def __init__(self, arm: Arm, lens: Lens, looks: Sequence[Look]) -> None:
        self._arm = arm
        self._lens = lens
        self._looks = [look for look in looks if has_joints(arm, look.state)]
        self._outlines: dict[tuple[int, ...], Landmarks | None] = {}

    def judge(self, picture: Picture, state: dict[str, float]) -> Verdict:
        chosen = tuple(self._apart(state))
        if len(chosen) < _ENOUGH_LOOKS:
            return Verdict(Finding.UNKNOWN)
        if chosen not in self._outlines:
            self._outlines[chosen] = self._outline([self._looks[index] for index in chosen])
        outline = self._outlines[chosen]
        return Verdict(Finding.UNKNOWN) if outline is None else outline.judge(picture)

    def learn(self, look: Look) -> None:
        """Keep a live look, if too few have its opening and none of those is from its place."""
        chosen = self._apart(look.state)
        if len(chosen) < _ENOUGH_LOOKS and all(self._are_apart(look, self._looks[index]) for index in chosen):
            self._looks.append(look)

    def _apart(self, state: dict[str, float]) -> list[int]:
        """The looks that have this state's opening, one from each place."""
        chosen: list[int] = []
        for index, look in enumerate(self._looks):
            if self._same_opening(look.state, state) and all(self._are_apart(look, self._looks[i]) for i in chosen):
                chosen.append(index)
        return chosen

    def _same_opening(self, first: dict[str, float], second: dict[str, float]) -> bool:
        name, extent = self._arm.gripper_name, self._arm.gripper_range
        if name is None or extent is None or name not in first or name not in second:
            return False
        return abs(first[name] - second[name]) <= _SAME_OPENING * abs(extent[1] - extent[0])

    def _are_apart(self, first: Look, second: Look) -> bool:
        one, other = (link_poses(self._arm, look.state)[-1, :3, 3] for look in (first, second))
        return bool(np.linalg.norm(one - other) > _OTHER_PLACE)

    def _outline(self, looks: Sequence[Look]) -> Landmarks | None:
        first, *others = (Picture(look.gray, self._lens) for look in looks)
        edges = first.edges
        misses = sum(~other.finds(edges, FOUND, either_way=True) for other in others)
        edges = edges[np.asarray(misses) <= len(others) // 4].thinned(_OUTLINE_EDGES_PER_CELL)
        if len(edges) < _LEAST_EDGES:
            return None
        least, most = np.linalg.eigvalsh(edges.normals.T @ edges.normals)
        if least < _LEAST_VARIETY * most:  # the rim of a table, along which the camera happened to move
            return None
        return Landmarks(edges, max_shift=_MAX_GRIPPER_SHIFT, least_cells=4, missed_cells=8, either_way=True)
