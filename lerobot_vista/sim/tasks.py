"""The tabletop tasks: what is on the table, where it starts, and what is to be moved where."""

from dataclasses import dataclass, field, replace

import numpy as np

from . import orders, shapes
from .moves import Choice, Move, Slide, Wipe

type Area = tuple[tuple[float, float], tuple[float, float]]  # opposite corners, in metres

WORKSPACE: Area = ((0.22, -0.17), (0.40, 0.17))
CLUTTER_AREA: Area = ((0.15, -0.25), (0.48, 0.25))


@dataclass(frozen=True)
class Thing:
    geoms: str  # MJCF
    clearance: float  # the radius that it keeps free, in metres
    area: Area = WORKSPACE  # where it starts
    max_yaw: float = np.pi / 4  # radians, either way, at the start


@dataclass(frozen=True)
class Task:
    things: dict[str, Thing]
    goals: dict[str, list[Move]] = field(repr=False)  # by instruction; each episode draws one
    max_steps: int = 120
    in_any_order: bool = False  # of its moves
    draws_orders: bool = False  # then its goals are by item, and its things are each other's only distractors


DISTRACTORS = {
    "can": Thing(shapes.cylinder(0.02, 0.044, "red", mass=0.06), clearance=0.035, area=CLUTTER_AREA),
    "block": Thing(shapes.box(0.036, 0.036, 0.036, "blue", mass=0.04), clearance=0.035, area=CLUTTER_AREA),
    "cap": Thing(shapes.cylinder(0.028, 0.016, "purple", mass=0.03), clearance=0.035, area=CLUTTER_AREA),
}
# Of the `clutter` variation, which gives them any colour.
UNSEEN_THINGS = {
    "ball": Thing(shapes.ball(0.022, "white", mass=0.05), clearance=0.03, area=CLUTTER_AREA),
    "mug": Thing(shapes.vessel(0.024, 0.026, 0.05, "white", mass=0.08), clearance=0.035, area=CLUTTER_AREA),
    "pen": Thing(shapes.box(0.085, 0.014, 0.014, "white", mass=0.02), 0.045, CLUTTER_AREA, max_yaw=np.pi),
    "phone": Thing(shapes.box(0.08, 0.045, 0.008, "white", mass=0.1), 0.045, CLUTTER_AREA, max_yaw=np.pi),
}
_TWO_MOVE_STEPS = 240


def _place_sponge() -> Task:
    things = {
        "sponge": Thing(shapes.sponge("yellow"), clearance=0.06),
        "plate": Thing(shapes.cylinder(0.065, 0.012, "white", mass=0.3), clearance=0.07),
    }
    move = Move("sponge", "plate", grip_height=0.012, release=(0, 0, 0.018), within=0.05, boxy=True)
    return Task(things, {"Put the sponge on the plate.": [move]})


def _stack_boxes() -> Task:
    things = {}
    goals = {}
    for color in ("orange", "green"):
        name = f"{color}_box"
        things[name] = Thing(shapes.box(0.054, 0.036, 0.034, color, mass=0.03), clearance=0.055)
        move = Move(name, "white_box", grip_height=0.014, release=(0, 0, 0.041), within=0.035, boxy=True)
        goals[f"Stack the {color} box on the white box."] = [move]
    things["white_box"] = Thing(shapes.box(0.08, 0.08, 0.035, "white", mass=0.3), clearance=0.065)
    return Task(things, goals)


def _stack_bowls() -> Task:
    things = {}
    goals = {}
    for color, other_color in (("white", "orange"), ("orange", "white")):
        name = f"{color}_bowl"
        things[name] = Thing(shapes.vessel(0.032, 0.052, 0.04, color, mass=0.05), clearance=0.085, max_yaw=0)
        move = Move(
            name,
            f"{other_color}_bowl",
            grip_height=0.03,
            release=(0, 0, 0.025),
            within=0.02,
            below=0.04,
            upright=True,
            rim=0.047,
        )
        goals[f"Stack the {color} bowl in the other one."] = [move]
    return Task(things, goals)


def _place_plate() -> Task:
    things = {
        "plate": Thing(shapes.vessel(0.05, 0.057, 0.022, "white", mass=0.06), clearance=0.095, max_yaw=0),
        "mat": Thing(shapes.box(0.15, 0.15, 0.006, "green", mass=0.3), clearance=0.095, max_yaw=0.2),
    }
    move = Move("plate", "mat", grip_height=0.016, release=(0, 0, 0.012), within=0.03, upright=True, rim=0.055)
    return Task(things, {"Put the plate on the mat.": [move]})


def _organize_sponge() -> Task:
    things = {
        "yellow_sponge": Thing(shapes.sponge("yellow"), clearance=0.06),
        "pink_sponge": Thing(shapes.sponge("pink"), clearance=0.06),
        "tray": Thing(shapes.crate(0.11, 0.16, 0.025, "cyan", mass=0.5), clearance=0.095, max_yaw=0.2),
    }
    moves = [
        Move(sponge, "tray", grip_height=0.012, release=(0, y, 0.02), within=0.075, below=0.03, boxy=True)
        for sponge, y in (("yellow_sponge", -0.035), ("pink_sponge", 0.035))
    ]
    return Task(things, {"Put both sponges in the tray.": moves}, _TWO_MOVE_STEPS, in_any_order=True)


def _throw_trash() -> Task:
    crate = shapes.crate(0.1, 0.1, 0.05, "green", mass=2.0)
    lid = shapes.sliding_lid(side=0.104, height=0.051, travel=0.11, color="cyan", knob_color="orange")
    things = {
        "trash": Thing(shapes.box(0.04, 0.032, 0.03, "white", mass=0.01), clearance=0.06),
        "bin": Thing(crate + lid, clearance=0.125, area=((0.25, -0.15), (0.32, 0.15)), max_yaw=0.15),
    }
    open_lid = Slide("lid", "bin", grip_height=0.02, release=(0.1, 0, 0.051), within=0.025)
    drop_trash = Move(
        "trash", "bin", grip_height=0.012, release=(-0.005, 0, 0.06), within=0.06, below=0.04, boxy=True, hover=0.06
    )
    return Task(things, {"Open the bin and throw the trash in.": [open_lid, drop_trash]}, _TWO_MOVE_STEPS)


def _wand_and_cup() -> Task:
    foot = shapes.cylinder(0.016, 0.006, "pink", mass=0.03)
    stem = shapes.cylinder(0.007, 0.045, "pink", mass=0.002)
    head = shapes.box(0.024, 0.024, 0.024, "yellow", mass=0.003, at=(0, 0, 0.045))
    things = {
        "wand": Thing(foot + stem + head, clearance=0.06, max_yaw=0),
        "cup": Thing(shapes.vessel(0.038, 0.042, 0.04, "white", mass=0.05), clearance=0.08, max_yaw=0),
        "coaster": Thing(shapes.cylinder(0.06, 0.006, "green", mass=0.3), clearance=0.07),
    }
    place_cup = Move(
        "cup", "coaster", grip_height=0.028, release=(0, 0, 0.012), within=0.03, upright=True, rim=0.041, hover=0.08
    )
    place_wand = Move("wand", "cup", grip_height=0.056, release=(0, 0, 0.015), within=0.04, below=0.035)
    goals = {"Put the cup on the coaster, then the wand in the cup.": [place_cup, place_wand]}
    return Task(things, goals, _TWO_MOVE_STEPS)


def _place_bottle() -> Task:
    body = shapes.cylinder(0.02, 0.1, "cyan", mass=0.08)
    neck = shapes.box(0.018, 0.018, 0.03, "white", mass=0.002, at=(0, 0, 0.1))
    far_side = ((0.36, -0.17), (0.43, 0.17))  # nearer the base, the wrist cannot turn the gripper sideways
    things = {
        "bottle": Thing(body + neck, clearance=0.08, area=far_side, max_yaw=0),
        "coaster": Thing(shapes.cylinder(0.05, 0.006, "green", mass=0.3), clearance=0.07, area=far_side),
    }
    move = Move(
        "bottle", "coaster", grip_height=0.07, release=(0, 0, 0.006), within=0.035, upright=True, hover=0.08, lean=1.1
    )
    return Task(things, {"Stand the bottle on the coaster.": [move]})


def _wipe_stain() -> Task:
    things = {
        "sponge": Thing(shapes.sponge("yellow"), clearance=0.06),
        "stain": Thing(shapes.stain(spots=5, spacing=0.022, radius=0.016, color="ink"), clearance=0.09),
    }
    move = Wipe("sponge", "stain", grip_height=0.018, release=(0, 0, 0), within=0, boxy=True, hover=0.08)
    return Task(things, {"Wipe the stain off with the sponge.": [move]})


def _pick_named() -> Task:
    by_kind = {  # each episode paints them
        "block": Thing(shapes.box(0.036, 0.036, 0.036, "white", mass=0.03), clearance=0.045),
        "ball": Thing(shapes.ball(0.02, "white", mass=0.03), clearance=0.045),
        "cup": Thing(shapes.vessel(0.016, 0.022, 0.05, "white", mass=0.03), clearance=0.045),
    }
    grip_heights = {"block": 0.016, "ball": 0.02, "cup": 0.03}
    things = {body: by_kind[kind] for body, kind in orders.KINDS.items()}
    things[orders.DESTINATION] = Thing(shapes.cylinder(0.055, 0.012, "white", mass=0.3), clearance=0.06)
    goals: dict[str, list[Move]] = {}
    for body, kind in orders.KINDS.items():
        rivals = tuple(other for other in orders.KINDS if other != body)
        placing = Choice(body, orders.DESTINATION, grip_heights[kind], release=(0, 0, 0.018), within=0.045)
        goals[body] = [replace(placing, boxy=kind == "block", rivals=rivals)]
    return Task(things, goals, draws_orders=True)


TASKS = {
    "place_sponge": _place_sponge(),
    "stack_boxes": _stack_boxes(),
    "stack_bowls": _stack_bowls(),
    "place_plate": _place_plate(),
    "organize_sponge": _organize_sponge(),
    "throw_trash": _throw_trash(),
    "wand_and_cup": _wand_and_cup(),
    "place_bottle": _place_bottle(),
    "wipe_stain": _wipe_stain(),
    "pick_named": _pick_named(),
}
VARIATIONS = ("none", "height", "position", "camera", "light", "table", "clutter", "sensor", "wording", "pairing")


def variations_of(task: str) -> list[str]:
    return [name for name in VARIATIONS if name != "pairing" or TASKS[task].draws_orders]


def variations_in(text: str) -> set[str]:
    """Those that are named with commas between them."""
    names = {name.strip() for name in text.split(",")}
    if unknown := sorted(names - set(VARIATIONS)):
        raise ValueError(f"Unknown variation {unknown[0]!r}. Choose from {list(VARIATIONS)}.")
    return names
