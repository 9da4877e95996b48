"""The seven tabletop tasks: what is on the table, where it starts, and what is to be moved where."""

from dataclasses import dataclass, field

import numpy as np

from . import shapes
from .moves import Move, Slide

type Area = tuple[tuple[float, float], tuple[float, float]]  # opposite corners, in metres

WORKSPACE: Area = ((0.22, -0.17), (0.40, 0.17))
CLUTTER_AREA: Area = ((0.15, -0.25), (0.48, 0.25))


@dataclass(frozen=True)
class Thing:
    geoms: str  # MJCF
    clearance: float  # the radius that it keeps free, in metres
    area: Area = WORKSPACE  # where it starts
    turn: float = np.pi / 4  # how far it may start turned, either way


@dataclass(frozen=True)
class Task:
    things: dict[str, Thing]
    goals: dict[str, list[Move]] = field(repr=False)  # by instruction; each episode draws one
    max_steps: int = 120


DISTRACTORS = {
    "can": Thing(shapes.cylinder(0.02, 0.044, "red", 0.06), 0.035, CLUTTER_AREA),
    "block": Thing(shapes.box(0.036, 0.036, 0.036, "blue", 0.04), 0.035, CLUTTER_AREA),
    "cap": Thing(shapes.cylinder(0.028, 0.016, "purple", 0.03), 0.035, CLUTTER_AREA),
}

_BOX_COLORS, _BOWL_COLORS = ("orange", "green"), ("white", "orange")

TASKS = {
    "place_sponge": Task(
        {
            "sponge": Thing(shapes.sponge("yellow"), 0.06),
            "plate": Thing(shapes.cylinder(0.065, 0.012, "white", 0.3), 0.07),
        },
        {"Put the sponge on the plate.": [Move("sponge", "plate", 0.012, (0, 0, 0.018), within=0.05, boxy=True)]},
    ),
    "stack_boxes": Task(
        {f"{color}_box": Thing(shapes.box(0.054, 0.036, 0.034, color, 0.03), 0.055) for color in _BOX_COLORS}
        | {"white_box": Thing(shapes.box(0.08, 0.08, 0.035, "white", 0.3), 0.065)},
        {
            f"Stack the {color} box on the white box.": [
                Move(f"{color}_box", "white_box", 0.014, (0, 0, 0.041), within=0.035, boxy=True)
            ]
            for color in _BOX_COLORS
        },
    ),
    "stack_bowls": Task(
        {
            f"{color}_bowl": Thing(shapes.vessel(0.032, 0.052, 0.04, color, 0.05), 0.085, turn=0)
            for color in _BOWL_COLORS
        },
        {
            f"Stack the {upper} bowl in the other one.": [
                Move(f"{upper}_bowl", f"{lower}_bowl", 0.03, (0, 0, 0.025), 0.02, below=0.04, upright=True, rim=0.047)
            ]
            for upper, lower in (_BOWL_COLORS, _BOWL_COLORS[::-1])
        },
    ),
    "place_plate": Task(
        {
            "plate": Thing(shapes.vessel(0.05, 0.057, 0.022, "white", 0.06), 0.095, turn=0),
            "mat": Thing(shapes.box(0.15, 0.15, 0.006, "green", 0.3), 0.095, turn=0.2),
        },
        {"Put the plate on the mat.": [Move("plate", "mat", 0.016, (0, 0, 0.012), 0.03, upright=True, rim=0.055)]},
    ),
    "organize_sponge": Task(
        {
            "yellow_sponge": Thing(shapes.sponge("yellow"), 0.06),
            "pink_sponge": Thing(shapes.sponge("pink"), 0.06),
            "tray": Thing(shapes.crate(0.11, 0.16, 0.025, "cyan", 0.5), 0.095, turn=0.2),
        },
        {
            "Put both sponges in the tray.": [
                Move(f"{color}_sponge", "tray", 0.012, (0, side, 0.02), within=0.075, below=0.03, boxy=True)
                for color, side in (("yellow", -0.035), ("pink", 0.035))
            ]
        },
        max_steps=240,
    ),
    "throw_trash": Task(
        {
            "trash": Thing(shapes.box(0.04, 0.032, 0.03, "white", 0.01), 0.06),
            "bin": Thing(
                shapes.crate(0.1, 0.1, 0.05, "green", 2.0) + shapes.sliding_lid(0.104, 0.051, 0.11, "cyan", "orange"),
                0.125,
                ((0.25, -0.15), (0.32, 0.15)),
                turn=0.15,
            ),
        },
        {
            "Open the bin and throw the trash in.": [
                Slide("lid", "bin", 0.02, (0.1, 0, 0.051), within=0.025),
                Move("trash", "bin", 0.012, (-0.005, 0, 0.06), within=0.06, below=0.04, boxy=True, hover=0.06),
            ]
        },
        max_steps=240,
    ),
    "wand_and_cup": Task(
        {
            "wand": Thing(
                shapes.cylinder(0.016, 0.006, "pink", 0.03)
                + shapes.cylinder(0.007, 0.045, "pink", 0.002)
                + shapes.box(0.024, 0.024, 0.024, "yellow", 0.003, (0, 0, 0.045)),
                0.06,
                turn=0,
            ),
            "cup": Thing(shapes.vessel(0.038, 0.042, 0.04, "white", 0.05), 0.08, turn=0),
            "coaster": Thing(shapes.cylinder(0.06, 0.006, "green", 0.3), 0.07),
        },
        {
            "Put the cup on the coaster, then the wand in the cup.": [
                Move("cup", "coaster", 0.028, (0, 0, 0.012), 0.03, upright=True, rim=0.041, hover=0.08),
                Move("wand", "cup", 0.056, (0, 0, 0.015), within=0.04, below=0.035),
            ]
        },
        max_steps=240,
    ),
}
VARIATIONS = ("none", "height", "position", "camera")
