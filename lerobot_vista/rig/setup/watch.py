"""Noticing, during a run, that a camera has been knocked."""

from .arm_image import has_joints
from .check import Looks, Setup, view_fault
from .views import Finding, FixedView, Landmarks

_FAMILIAR = 0.5  # of a rig's landmarks; with fewer in place, the run's first look is the better reference
_PATIENCE = {  # seconds of doubt after which each finding stops the run
    Finding.MOVED: 0.3,  # a tripod that is brushed settles again
    Finding.UNRECOGNISED: 3.0,  # someone may be walking past
}


class Watch:
    """It begins with looks that have passed the setup's check."""

    def __init__(self, setup: Setup, first: Looks) -> None:
        self._setup = setup
        self._landmarks: dict[str, Landmarks] = {}
        self._doubted_since: dict[str, float] = {}
        for name, picture in setup.pictures(first).items():
            if name in setup.wrists:
                continue
            view = setup.fixed.get(name)
            # On a bare table, the things on it are the best landmarks: a knock shifts them all at once.
            if view is None or view.landmarks.are_sparse or view.landmarks.share_in_place(picture) < _FAMILIAR:
                view = FixedView(setup.rig, name, setup.lenses[name], [first[name]])
            self._landmarks[name] = view.landmarks

    def see(self, looks: Looks, seconds: float) -> str | None:
        """Why the run must stop, if it must. `seconds` is when they were taken, on any clock."""
        for name, picture in self._setup.pictures(looks).items():
            look = looks[name]
            on_wrist = name in self._setup.wrists
            if not on_wrist:
                verdict = self._landmarks[name].judge(picture)
            elif has_joints(self._setup.arm_of(name), look.state):
                verdict = self._setup.wrists[name].judge(picture, look.state)
                self._setup.wrists[name].learn(look)
            else:
                continue

            is_hidden_gripper = on_wrist and verdict.finding == Finding.UNRECOGNISED  # as by what it holds
            if verdict.finding not in _PATIENCE or is_hidden_gripper:
                self._doubted_since.pop(name, None)
                continue
            since = self._doubted_since.setdefault(name, seconds)
            fault = view_fault(name, verdict, on_wrist)
            if fault and seconds - since >= _PATIENCE[verdict.finding]:
                return fault.message
        return None
