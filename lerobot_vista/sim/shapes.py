"""The MJCF of the things on the table, in metres and kilograms. Each has its origin at the middle of its underside."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.transforms import Point

COLORS = {
    "blue": ".15 .3 .8",
    "brown": ".4 .24 .12",
    "cardboard": ".72 .6 .42",
    "cyan": ".15 .7 .8",
    "green": ".15 .65 .25",
    "ink": ".12 .1 .3",
    "orange": ".95 .5 .1",
    "pink": ".95 .45 .7",
    "purple": ".55 .25 .65",
    "red": ".8 .15 .15",
    "white": ".95 .95 .95",
    "yellow": ".95 .85 .15",
}
WALL = 0.004  # metres thick
_SLATS = 10  # in a vessel's wall
_SLAT_CLEARANCE = 0.001  # metres; keeps the slats off the table
_FOOT_MASS_SHARE = 0.7
_WALL_MASS_SHARE = 0.3
_NO_ROTATION = (1, 0, 0, 0)


def box(length: float, width: float, height: float, color: str, mass: float, at: Point = (0, 0, 0)) -> str:
    x, y, z = at
    half_size = (length / 2, width / 2, height / 2)
    return _geom("box", half_size, (x, y, z + height / 2), color, mass)


def cylinder(radius: float, height: float, color: str, mass: float) -> str:
    return _geom("cylinder", (radius, height / 2), (0, 0, height / 2), color, mass)


def sponge(color: str) -> str:
    scourer = """<geom type="box" size=".0323 .0193 .003" pos="0 0 .004" rgba=".1 .5 .25 1" mass="0"
                       contype="0" conaffinity="0"/>"""
    return box(0.064, 0.038, 0.03, color, mass=0.02) + scourer


def vessel(foot_radius: float, rim_radius: float, height: float, color: str, mass: float) -> str:
    """A bowl, cup or deep plate. MuJoCo collides convex shapes only, so its wall is a ring of slats."""
    flare = math.atan2(rim_radius - foot_radius, height)
    mean_radius = (foot_radius + rim_radius) / 2
    half_width = rim_radius * math.tan(math.pi / _SLATS)
    half_length = height / math.cos(flare) / 2 - _SLAT_CLEARANCE
    slat_mass = _WALL_MASS_SHARE * mass / _SLATS
    geoms = cylinder(foot_radius, WALL, color, _FOOT_MASS_SHARE * mass)
    for index in range(_SLATS):
        angle = 2 * math.pi * (index + 0.5) / _SLATS  # puts a slat's face on the y axis, for the fingers
        position = (mean_radius * math.cos(angle), mean_radius * math.sin(angle), height / 2 + _SLAT_CLEARANCE)
        quaternion = Rotation.from_euler("ZY", [angle, flare]).as_quat(scalar_first=True)
        geoms += _geom("box", (WALL / 2, half_width, half_length), position, color, slat_mass, tuple(quaternion))
    return geoms


def crate(length: float, width: float, height: float, color: str, mass: float) -> str:
    """An open box."""
    walls = [box(WALL, width, height, color, mass=0, at=(side * length / 2, 0, 0)) for side in (-1, 1)]
    walls += [box(length, WALL, height, color, mass=0, at=(0, side * width / 2, 0)) for side in (-1, 1)]
    return box(length, width, WALL, color, mass) + "".join(walls)


def sliding_lid(side: float, height: float, travel: float, color: str, knob_color: str) -> str:
    """The body `lid`, `height` above its parent's underside, which slides along x by a knob."""
    panel = box(side, side, WALL, color, mass=0.03)
    knob = box(0.03, 0.02, 0.03, knob_color, mass=0.01, at=(0, 0, WALL))
    return f"""<body name="lid" pos="0 0 {height}">
                 <joint name="lid" type="slide" axis="1 0 0" range="0 {travel}" damping="2" frictionloss=".3"/>
                 {panel}{knob}
               </body>"""


def stain(spots: int, spacing: float, radius: float, color: str) -> str:
    """A row of flat spots along y. They lie on the table, and everything else passes through them."""
    return "".join(
        f"""<geom type="cylinder" size="{radius} .0004" pos="0 {spacing * (index - (spots - 1) / 2)} .0004"
                  rgba="{COLORS[color]} 1" mass=".01" contype="2" conaffinity="0"/>"""
        for index in range(spots)
    )


def ball(radius: float, color: str, mass: float) -> str:
    """On a small foot, so that it does not roll."""
    return cylinder(radius / 2, WALL, color, mass) + _geom("sphere", (radius,), (0, 0, radius + WALL / 2), color, 0)


def rgb(color: str) -> np.ndarray:
    return np.array(COLORS[color].split(), float)


def mjcf_numbers(values: Iterable[float]) -> str:
    return " ".join(map(str, values))


def _geom(kind: str, size: tuple, position: Point, color: str, mass: float, quaternion: tuple = _NO_ROTATION) -> str:
    return (
        f'<geom type="{kind}" size="{mjcf_numbers(size)}" pos="{mjcf_numbers(position)}" '
        f'quat="{mjcf_numbers(quaternion)}" rgba="{COLORS[color]} 1" mass="{mass}"/>'
    )
