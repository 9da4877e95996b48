"""The figures in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .accuracy import Accuracy
from .depth import DepthError
from .health import FAMILIAR_MM, Health, Pauses
from .held_out import Split
from .plans import INSTRUCTION, PICTURES, TOKENS

# Rules of thumb. None has been checked against success on a real robot.
_GOOD_RATIO = 0.5  # of the baseline's error
_WEAK_RATIO = 0.9
_FEW_FRAMES = 10  # in which the arm moves
_TIMID_TRAVEL = 0.5  # of the demonstrated moves
_IGNORED_CHANGE = 0.05  # of the baseline's error
_POOR_DEPTH_MM = 30.0
_POOR_FLANGE_DEPTH_MM = 100.0
_MUCH_PAUSED = 0.3  # of frames
_LATE_START = 0.5  # seconds
_LONG_LAG = 0.25  # seconds
_MANY_LOST = 0.05  # of frames
_MANY_REPEATED = 0.2  # of the frames in which the arm moves
_MUCH_UNFAMILIAR = 0.25  # of frames

type Grade = Literal["good", "weak", "bad", "unknown"]


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    headline: str
    evidence: str
    warnings: list[str]


def judge(
    split: Split,
    accuracy: Accuracy | None,
    depth: list[DepthError],
    health: Health,
    tasks: int,
    skips_pauses: bool = False,
) -> Verdict:
    """`tasks` counts the instructions that the checkpoint trained on."""
    pause_warnings = [] if skips_pauses else list(_pause_warnings(health.pauses))
    warnings = [*_depth_warnings(depth), *pause_warnings, *_health_warnings(health)]
    if accuracy is None:
        return Verdict("unknown", "This is a field, which does not act.", "Judge it by its depth.", warnings)

    warnings = [*_policy_warnings(accuracy, tasks), *warnings]
    errors, unit = accuracy.overall.moving_frames, accuracy.overall.unit
    if errors is None or accuracy.moving_frames < _FEW_FRAMES or not errors.baseline:
        evidence = f"The arm moves in {accuracy.moving_frames} of the {accuracy.frames} frames that were examined."
        return Verdict("unknown", "There are too few moving frames to judge the policy by.", evidence, warnings)

    evidence = (
        f"While the arm moves, its plans are {errors.policy:.1f} {unit} from the demonstrated ones, against "
        f"{errors.baseline:.1f} {unit} for {accuracy.baseline}. It is closer in {accuracy.wins:.0%} of those frames."
    )
    grade, headline = _graded(errors.policy / errors.baseline, accuracy.baseline, split)
    return Verdict(grade, headline, evidence, warnings)


def _graded(ratio: float, baseline: str, split: Split) -> tuple[Grade, str]:
    if ratio >= _WEAK_RATIO:
        return "bad", f"The policy does no better than {baseline}."
    if ratio >= _GOOD_RATIO:
        return "weak", f"The policy has learned something, but keeps over half the error of {baseline}."
    if split.status == "held_out":
        return "good", "The policy follows demonstrations that it did not train on."
    if split.status == "trained":
        return "unknown", "The policy follows its own training data, which does not show that it generalises."
    return "unknown", "The policy follows these demonstrations, but may have trained on them."


def _policy_warnings(accuracy: Accuracy, tasks: int) -> Iterator[str]:
    if accuracy.travel is not None and accuracy.travel < _TIMID_TRAVEL:
        yield f"Its moves are {accuracy.travel:.0%} as long as the demonstrated ones, so it may stall. Train longer."

    least = _IGNORED_CHANGE * accuracy.overall.all_frames.baseline
    ignored = {name for name, dependence in accuracy.dependence.items() if dependence.change < least}
    if TOKENS in ignored:
        yield "Its plans hardly change with another frame's tokens, so it makes little use of its 3D view."
    if PICTURES in ignored and TOKENS not in accuracy.dependence:
        yield "Its plans hardly change with another frame's pictures, so it acts on its state alone."
    if INSTRUCTION in ignored and tasks > 1:
        yield "Its plans hardly change with the instruction, although it trained on several."


def _depth_warnings(depth: list[DepthError]) -> Iterator[str]:
    for error in depth:
        if error.all_pixels_mm > _POOR_DEPTH_MM:
            yield (
                f"The field's depth is {error.all_pixels_mm:.0f} mm off in camera '{error.camera}'. Run "
                "lerobot-vista check, then train the field longer."
            )
        elif math.isnan(error.all_pixels_mm) and error.at_flange_mm > _POOR_FLANGE_DEPTH_MM:
            yield (
                f"In camera '{error.camera}', the field puts the arm's flange {error.at_flange_mm:.0f} mm from where "
                "it is. Check the calibration, and train the field longer or with depth."
            )


def _pause_warnings(pauses: Pauses) -> Iterator[str]:
    if pauses.share > _MUCH_PAUSED:
        yield f"The arm is still in {pauses.share:.0%} of the dataset's frames, which teaches a policy to wait."
    if pauses.opening_s > _LATE_START:
        yield f"The median episode opens with {pauses.opening_s:.1f} s of stillness, so the policy may never start."


def _health_warnings(health: Health) -> Iterator[str]:
    lost = health.lost
    if health.state_lag_s is not None and health.state_lag_s > _LONG_LAG:
        yield f"The state lags the action by {health.state_lag_s:.2f} s. Demonstrate more slowly."
    if health.state_lag_s is not None and health.state_lag_s <= 0:
        yield "The actions do not lead the state, so the first step of each plan asks for no motion."

    dropped = max(lost.timestamp_gaps, lost.state_jumps) / health.frames
    if dropped > _MANY_LOST:
        yield (
            f"About {dropped:.0%} of frames seem to have been dropped, unless the arm was pushed in them. "
            "Record at a lower rate."
        )
    if lost.repeated_states > _MANY_REPEATED * lost.moving:
        share = lost.repeated_states / lost.moving
        yield f"In motion, {share:.0%} of frames repeat the last joint reading. Record at the arm's own rate."
    for camera, repeats in health.repeats.items():
        if not repeats.pairs and any(other.pairs for other in health.repeats.values()):
            yield f"Camera '{camera}' shows no change while the arm moves. It is frozen, or does not see the arm."
        elif repeats.repeated > _MANY_REPEATED * repeats.pairs:
            share = repeats.repeated / repeats.pairs
            yield f"Camera '{camera}' repeats {share:.0%} of its frames. Record at the rate that it delivers."

    unfamiliar = health.coverage.unfamiliar_share
    if unfamiliar is not None and unfamiliar > _MUCH_UNFAMILIAR:
        beyond = f"over {FAMILIAR_MM:.0f} mm from" if health.coverage.extent_mm else "outside"
        yield f"In {unfamiliar:.0%} of the held-out frames the arm is {beyond} where it went in training. Record more."
