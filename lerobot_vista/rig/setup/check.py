"""The check of a rig against one look from each live camera."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import combinations, product

import numpy as np
import torch

from ...arms import Arm
from ..rig import Rig
from .arm_image import BaseVerdict, has_joints, judge_base, link_poses
from .edges import Lens, Picture, is_blank
from .looks import Look, References
from .table import Agreement, PosedPicture, agreement, displacement, likely_heights
from .views import Finding, FixedView, Verdict, WristView

REPAIR = "mend the rig with lerobot-vista check --repair=NEW.json"
REMEMBER = "lerobot-vista check --remember=true"

_TABLE_TOLERANCE = 0.015  # metres, beside the cameras' stated errors: a real arm's joints are not exact
_OTHERS_VIEW = 0.3  # of another camera's landmarks
_SWAPPED = 2.0  # times the share of that camera's own picture

type Looks = Mapping[str, Look]  # by camera, all of one moment


class Kind(Enum):
    COVERED = "covered"
    SWAPPED = "swapped"
    MOVED = "moved"  # a camera, by its own pictures
    UNRECOGNISED = "unrecognised"
    BASE = "base"
    DISAGREEING = "disagreeing"  # with another camera, so that either or the base has moved


@dataclass(frozen=True)
class Fault:
    kind: Kind
    cameras: tuple[str, ...]
    message: str


@dataclass
class Findings:
    faults: list[Fault] = field(default_factory=list)
    confirmed: set[str] = field(default_factory=set)  # the cameras that were seen to be in their places
    base_is_confirmed: bool = False

    @property
    def message(self) -> str:
        return " ".join(fault.message for fault in self.faults)


class Setup:
    """A rig with its reference pictures, if it has any."""

    def __init__(self, rig: Rig, references: References) -> None:
        self.rig = rig
        self.references = references
        self.lenses = {name: Lens(camera) for name, camera in rig.cameras.items()}
        self.fixed: dict[str, FixedView] = {}
        self.wrists: dict[str, WristView] = {}
        for name, camera in rig.cameras.items():
            if camera.mount == "flange":
                self.wrists[name] = WristView(self.arm_of(name), self.lenses[name], references.get(name, []))
            elif name in references:
                self.fixed[name] = FixedView(rig, name, self.lenses[name], references[name])

    def arm_of(self, wrist: str) -> Arm:
        return self.rig.arms[self.rig.cameras[wrist].arm or next(iter(self.rig.arms))]

    def check(self, looks: Looks) -> Findings:
        """It stops at the first kind of fault that it finds, because that would mislead the later tests."""
        findings = Findings(list(self._covered(looks)))
        if findings.faults:
            return findings
        pictures = self.pictures(looks)
        findings.faults += self._swapped(looks, pictures)
        if findings.faults:
            return findings
        for name, picture in pictures.items():
            verdict = self.judge(name, picture, looks[name].state)
            if verdict.finding == Finding.STILL:
                findings.confirmed.add(name)
            elif fault := view_fault(name, verdict, name in self.wrists):
                findings.faults.append(fault)
        self._check_bases(looks, pictures, findings)
        if not findings.faults:
            self._check_table(looks, pictures, findings)
        return findings

    def pictures(self, looks: Looks) -> dict[str, Picture]:
        return {name: Picture(look.gray, self.lenses[name]) for name, look in looks.items() if name in self.lenses}

    def judge(self, name: str, picture: Picture, state: dict[str, float]) -> Verdict:
        if name in self.fixed:
            return self.fixed[name].landmarks.judge(picture)
        if name in self.wrists:
            return self.wrists[name].judge(picture, state)
        return Verdict(Finding.UNKNOWN)

    def pose(self, name: str, state: dict[str, float]) -> np.ndarray | None:
        """`base_from_camera`, unless that takes joints which the state lacks."""
        if name in self.wrists and not has_joints(self.arm_of(name), state):
            return None
        values = torch.tensor(list(state.values()), dtype=torch.float64)
        return self.rig.base_from_camera(name, values, list(state)).numpy()

    def _covered(self, looks: Looks) -> Iterator[Fault]:
        for name, look in looks.items():
            if is_blank(look.gray) and not any(is_blank(old.gray) for old in self.references.get(name, [])):
                yield Fault(
                    Kind.COVERED,
                    (name,),
                    f"Camera '{name}' shows nothing. Uncover it, and check the light, its focus and its exposure.",
                )

    def _swapped(self, looks: Looks, pictures: Mapping[str, Picture]) -> Iterator[Fault]:
        """A camera's scene is in another's picture."""
        pairs = set()
        for name, view in self.fixed.items():
            own = view.landmarks.share_in_place(pictures[name]) if name in pictures else 0
            if _SWAPPED * own > 1:
                continue
            for other, look in looks.items():
                share = view.landmarks.share_in_place(Picture(look.gray, self.lenses[name]))
                if other != name and share > max(_OTHERS_VIEW, _SWAPPED * own) and not self._is_home(other, pictures):
                    pairs.add(tuple(sorted([name, other])))
        return (_swap(*pair) for pair in sorted(pairs))

    def _is_home(self, name: str, pictures: Mapping[str, Picture]) -> bool:
        return name in self.fixed and self.fixed[name].landmarks.share_in_place(pictures[name]) > _OTHERS_VIEW

    def _check_bases(self, looks: Looks, pictures: Mapping[str, Picture], findings: Findings) -> None:
        """Cameras that are known to be in place judge together. One that sees little else may itself have moved."""
        sound = [name for name in self.fixed if name in findings.confirmed]
        settled = findings.confirmed.union(*(fault.cameras for fault in findings.faults))
        unknown = [name for name in self.fixed if name in pictures and name not in settled]
        for witnesses, arm in product([sound, *([name] for name in unknown)], self.rig.arms.values()):
            verdict = self._judge_base(arm, witnesses, looks, pictures)
            if verdict.is_absent and witnesses is not sound:
                findings.faults.append(_armless(witnesses[0]))
                return
            if not verdict.moved_metres:
                findings.base_is_confirmed |= verdict.is_seen and witnesses is sound
                continue
            subject = "The arm's base" if witnesses is sound else f"The arm's base or camera '{witnesses[0]}'"
            message = (
                f"{subject} has moved: the arm is seen about {100 * verdict.moved_metres:.0f} cm from where its "
                f"joints put it. Put it back, or {REPAIR}."
            )
            findings.faults.append(Fault(Kind.BASE, tuple(witnesses), message))
            return

    def _judge_base(self, arm: Arm, witnesses: list[str], looks: Looks, pictures: Mapping[str, Picture]) -> BaseVerdict:
        sightings = []
        foot = np.zeros(3)
        for name in witnesses:
            if sighting := self.fixed[name].sighting(arm, looks[name].state, pictures[name]):
                sightings.append(sighting)
                foot = link_poses(arm, looks[name].state)[0, :3, 3]
        return judge_base(sightings, foot)

    def _check_table(self, looks: Looks, pictures: Mapping[str, Picture], findings: Findings) -> None:
        """Compare the cameras with each other, but for two fixed ones that their own pictures vouch for."""
        posed = self.posed(looks, pictures)
        sound = findings.confirmed & self.fixed.keys()
        wrists_first = sorted(posed, key=lambda name: name not in self.wrists)
        pairs = [pair for pair in combinations(wrists_first, 2) if not set(pair) <= sound]
        heights = self._surfaces(posed)
        given = {pair: self.agreement(posed, *pair, heights) for pair in pairs}
        for (own, other), found in given.items():
            if found.is_convincing:
                sound |= {own, other}
                findings.base_is_confirmed |= own in self.wrists
        findings.confirmed |= sound

        doubtful = {pair: found for pair, found in given.items() if not found.is_convincing}
        swaps = (
            pair for pair in combinations(sorted(posed.keys() - sound), 2) if self._mends(pair, looks, posed, given)
        )
        if swapped := next(swaps, None):
            findings.faults.append(_swap(*swapped))
            return
        for (own, other), found in doubtful.items():
            moved = displacement(posed[own], posed[other], heights[:1] or list(dict.fromkeys([0.0, found.height])))
            if moved.beats(found) and moved.metres > self._tolerance(own, other):
                findings.faults.append(self._disagreement(own, other, moved.metres, sound))
                return

    def posed(self, looks: Looks, pictures: Mapping[str, Picture]) -> dict[str, PosedPicture]:
        poses = {name: self.pose(name, looks[name].state) for name in pictures}
        return {name: PosedPicture(pictures[name], pose) for name, pose in poses.items() if pose is not None}

    def agreement(
        self, posed: Mapping[str, PosedPicture], own: str, other: str, heights: Sequence[float] = ()
    ) -> Agreement:
        return agreement(posed[own], posed[other], self._tolerance(own, other), heights)

    def _surfaces(self, posed: Mapping[str, PosedPicture]) -> list[float]:
        """The heights at which two fixed cameras see level things, if they agree on any. Otherwise a wrist camera
        that is off could be excused by a table at another height."""
        for own, other in combinations([name for name in posed if name not in self.wrists], 2):
            heights = likely_heights(posed[own], posed[other])
            if (found := self.agreement(posed, own, other, heights)).is_convincing:
                return list(dict.fromkeys([found.height, *heights]))
        return []

    def _mends(
        self,
        swap: tuple[str, str],
        looks: Looks,
        posed: Mapping[str, PosedPicture],
        given: Mapping[tuple[str, str], Agreement],
    ) -> bool:
        """Whether exchanging two cameras' images brings one of them into line with another."""
        if looks[swap[0]].gray.shape != looks[swap[1]].gray.shape:
            return False
        exchanged = dict(posed)
        for name, source in (swap, swap[::-1]):
            exchanged[name] = replace(posed[name], picture=Picture(looks[source].gray, self.lenses[name]))
        touched = [pair for pair in given if set(pair) & set(swap)]
        return any(self.agreement(exchanged, *pair).beats(given[pair]) for pair in touched)

    def _disagreement(self, own: str, other: str, metres: float, sound: set[str]) -> Fault:
        suspects = tuple(name for name in (own, other) if name not in sound) or (own, other)
        culprits = " or ".join(f"camera '{name}'" for name in suspects)
        if own in self.wrists and own in suspects:
            culprits += " or the arm's base"
        message = (
            f"Cameras '{own}' and '{other}' see the table about {100 * metres:.0f} cm apart, so {culprits} has "
            f"moved, or the rig is not this arm's. Put it back, or {REPAIR}."
        )
        return Fault(Kind.DISAGREEING, suspects, message)

    def _tolerance(self, *names: str) -> float:
        return _TABLE_TOLERANCE + math.hypot(*(self.rig.cameras[name].error_mm or 0 for name in names)) / 1000


def view_fault(name: str, verdict: Verdict, on_wrist: bool) -> Fault | None:
    if verdict.finding == Finding.MOVED:
        message = f"Camera '{name}' has moved: its view has shifted by {verdict.degrees:.1f} degrees."
        return Fault(Kind.MOVED, (name,), f"{message} Put it back, or {REPAIR}.")
    if verdict.finding == Finding.UNRECOGNISED:
        subject = "gripper" if on_wrist else "scene"
        message = (
            f"Camera '{name}' does not show the {subject} that it did: it is covered, has moved far, or is another "
            f"camera. If it has moved, {REPAIR}. If only the {subject} has changed, run {REMEMBER}."
        )
        return Fault(Kind.UNRECOGNISED, (name,), message)
    return None


def _armless(name: str) -> Fault:
    message = (
        f"Camera '{name}' shows neither the scene that it did nor the arm where its joints put it. Clear its view, "
        f"or if it has moved, put it back or {REPAIR}."
    )
    return Fault(Kind.UNRECOGNISED, (name,), message)


def _swap(first: str, second: str) -> Fault:
    message = f"Cameras '{first}' and '{second}' are swapped. Exchange their names or cables."
    return Fault(Kind.SWAPPED, (first, second), message)
