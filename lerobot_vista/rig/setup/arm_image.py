"""Where the arm is in a fixed camera's picture, and whether its base has moved on the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from ...arms import Arm
from ..poses import transformed
from .alignment import FOUND
from .edges import Edges, Picture, direction_bits

_THICKNESS = 0.075  # a link's radius, as a share of the arm's length
_MAX_PEDESTAL = 0.5  # metres from the base frame's floor up to the first joint
_NEAREST = 0.05  # metres from the camera
_SIMILAR_POSE = np.radians(12)  # a link that has turned less still looks the same
_EDGES_PER_LINK = 60
_LEAST_EDGES = 40
_SLIDES = np.linspace(-0.09, 0.09, 37)  # metres
_TURNS = np.radians(np.linspace(-12, 12, 17))
_HARMLESS = 0.008  # metres, at the base and at the workspace
_WORKSPACE = 0.3  # metres from the base
_CONVINCING = 0.5  # of the edges
_BETTER = 1.5
_LEAD = 0.3  # of the edges; a shadow or a changed light lets some fit elsewhere
_ABSENT = 0.16  # of the edges, which chance finds anywhere
_EDGES_OF_SEVERAL_LINKS = 100  # one link alone may be hidden
_MOVES_AT_ONCE = 200


def has_joints(arm: Arm, state: Mapping[str, float]) -> bool:
    return set(arm.joint_names) <= state.keys()


def link_poses(arm: Arm, state: Mapping[str, float]) -> np.ndarray:
    """(J + 1, 4, 4) in the base frame: the foot, and then each joint's link."""
    angles = arm.angles(torch.tensor(list(state.values()), dtype=torch.float64), list(state))
    frames = arm.chain.frames(angles).numpy()
    foot = np.eye(4)
    foot[:3, 3] = frames[0, :3, 3]
    if 0 < foot[2, 3] < _MAX_PEDESTAL:
        foot[2, 3] = 0
    return np.concatenate([foot[None], frames])


def arm_length(arm: Arm) -> float:
    """In metres, along its links from the first joint to the gripper."""
    links = arm.chain.parent_from_joint[1:, :3, 3].norm(dim=-1).sum()
    return float(links + arm.flange_from_gripper[:3, 3].norm())


@dataclass(frozen=True)
class ArmView:
    """An arm in one pose, as rods of one thickness before a fixed camera."""

    arm: Arm
    poses: np.ndarray  # from `link_poses`
    camera_from_base: np.ndarray

    def cover(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For places (N, 2): the nearest link that covers each, or -1, and its depth."""
        gripper = self.poses[-1] @ self.arm.flange_from_gripper.numpy()
        ends = transformed(self.camera_from_base, np.vstack([self.poses[:, :3, 3], gripper[:3, 3]]))
        radius = _THICKNESS * arm_length(self.arm)
        links = np.full(len(places), -1)
        depths = np.full(len(places), np.inf)
        for link, (start, end) in enumerate(pairwise(ends)):
            if min(start[2], end[2]) < _NEAREST or np.allclose(start, end):
                continue
            first, last = start[:2] / start[2], end[:2] / end[2]
            along = ((places - first) @ (last - first) / max(np.sum((last - first) ** 2), 1e-12)).clip(0, 1)
            depth = 1 / ((1 - along) / start[2] + along / end[2])
            distance = np.hypot(*(places - first - along[:, None] * (last - first)).T)
            covered = (distance * depth < radius) & (depth < depths)
            links[covered] = link
            depths[covered] = depth[covered]
        return links, depths


@dataclass(frozen=True)
class Sighting:
    """The arm's edges from reference pictures, put where the joints now say that they are."""

    points: np.ndarray  # (N, 3) in the base frame
    normals: np.ndarray  # (N, 2) in the picture
    picture: Picture
    camera_from_base: np.ndarray

    @classmethod
    def of(cls, references: Sequence[tuple[Edges, ArmView]], now: ArmView, picture: Picture) -> "Sighting":
        """Each link comes from the reference in which it stood most as it does now."""
        points, normals = [np.empty((0, 3))], [np.empty((0, 2))]
        covers = [then.cover(edges.places) for edges, then in references]
        for link, pose in enumerate(now.poses):
            moves = [pose @ np.linalg.inv(then.poses[link]) for _, then in references]
            turns = [np.arccos(np.clip((np.trace(move[:3, :3]) - 1) / 2, -1, 1)) for move in moves]
            own = [np.flatnonzero(links == link) for links, _ in covers]
            similar = [index for index, turn in enumerate(turns) if turn < _SIMILAR_POSE and len(own[index])]
            if not similar:
                continue
            # Of equals, the one in which the rest of the arm hid least of it.
            best = min(similar, key=lambda index: (round(turns[index], 2), -len(own[index])))
            edges, depths = references[best][0][own[best]], covers[best][1][own[best]]
            in_camera = np.column_stack([edges.places, np.ones(len(edges))]) * depths[:, None]
            carried = transformed(moves[best] @ np.linalg.inv(references[best][1].camera_from_base), in_camera)

            seen = transformed(now.camera_from_base, carried)
            places = seen[:, :2] / seen[:, 2:].clip(min=_NEAREST)
            should_move = abs(((places - edges.places) * edges.normals).sum(1)) > 2 * FOUND
            is_backdrop = should_move & picture.finds(edges, FOUND)
            front, _ = now.cover(places)
            kept = np.flatnonzero(~is_backdrop & (abs(front - link) <= 1) & picture.shows(places))
            clearest = kept[np.argsort(-edges.steps[kept])[: max(_EDGES_PER_LINK, len(kept) // 2)]]
            chosen = np.random.default_rng(0).permutation(clearest)[:_EDGES_PER_LINK]
            points.append(carried[chosen])
            normals.append(edges.normals[chosen])
        return cls(np.concatenate(points), np.concatenate(normals), picture, now.camera_from_base)

    def counts(self, moves: np.ndarray) -> np.ndarray:
        """(M,): how many of the edges the picture shows, if the base has made each of these moves (M, 4, 4)."""
        bits = direction_bits(*self.normals.T)
        projections = (self.camera_from_base @ moves)[:, :3].astype(np.float32)
        points = np.vstack([self.points.T, np.ones(len(self.points))]).astype(np.float32)
        counts = []
        for start in range(0, len(moves), _MOVES_AT_ONCE):
            x, y, depth = projections[start : start + _MOVES_AT_ONCE].transpose(1, 0, 2) @ points
            depth = depth.clip(min=_NEAREST)
            counts.append(self.picture.roughly_finds(x / depth, y / depth, bits).sum(1))
        return np.concatenate(counts)


@dataclass(frozen=True)
class BaseVerdict:
    is_seen: bool  # where it was, or elsewhere
    moved_metres: float = 0.0  # the farther of the base and the workspace; 0 if it is where it was
    is_absent: bool = False  # although much of it should show


def judge_base(sightings: Sequence[Sighting], foot: np.ndarray) -> BaseVerdict:
    """The base has moved if the arm's edges fit far better after a slide and a turn about its `foot` (3,)."""
    total = sum(len(sighting.points) for sighting in sightings)
    if total < _LEAST_EDGES:
        return BaseVerdict(is_seen=False)
    x, y, turn = (grid.ravel() for grid in np.meshgrid(_SLIDES, _SLIDES, _TURNS))
    moves = np.tile(np.eye(4), (len(turn), 1, 1))
    moves[:, 0, 0] = moves[:, 1, 1] = np.cos(turn)
    moves[:, 1, 0] = np.sin(turn)
    moves[:, 0, 1] = -np.sin(turn)
    moves[:, :3, 3] = foot - moves[:, :3, :3] @ foot + np.column_stack([x, y, np.zeros_like(x)])
    sizes = np.maximum(np.hypot(x, y), _WORKSPACE * abs(turn))

    staying = sum(sighting.counts(moves[sizes < _HARMLESS]) for sighting in sightings).max() / total  # type: ignore[union-attr]
    if _BETTER * staying > 1:
        return BaseVerdict(is_seen=True)
    shares = np.sum([sighting.counts(moves) for sighting in sightings], axis=0) / total
    if shares.max() > max(_CONVINCING, _BETTER * staying, staying + _LEAD):
        return BaseVerdict(is_seen=True, moved_metres=float(sizes[shares == shares.max()].min()))
    return BaseVerdict(is_seen=staying > _CONVINCING, is_absent=total >= _EDGES_OF_SEVERAL_LINKS and staying < _ABSENT)
