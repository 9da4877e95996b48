"""The MJCF of the things on the table. Each has its origin at the middle of its underside."""

import math

from scipy.spatial.transform import Rotation

COLORS = {
    "blue": ".15 .3 .8",
    "brown": ".4 .24 .12",
    "cardboard": ".72 .6 .42",
    "cyan": ".15 .7 .8",
    "green": ".15 .65 .25",
    "orange": ".95 .5 .1",
    "pink": ".95 .45 .7",
    "purple": ".55 .25 .65",
    "red": ".8 .15 .15",
    "white": ".95 .95 .95",
    "yellow": ".95 .85 .15",
}
WALL = 0.004  # metres thick
_SEGMENTS = 10


def box(length: float, width: float, height: float, color: str, mass: float, at: tuple = (0, 0, 0)) -> str:
    x, y, z = at
    return _geom("box", (length / 2, width / 2, height / 2), (x, y, z + height / 2), color, mass)


def cylinder(radius: float, height: float, color: str, mass: float) -> str:
    return _geom("cylinder", (radius, height / 2), (0, 0, height / 2), color, mass)


def sponge(color: str) -> str:
    scourer = """<geom type="box" size=".0323 .0193 .003" pos="0 0 .004" rgba=".1 .5 .25 1" mass="0"
                       contype="0" conaffinity="0"/>"""
    return box(0.064, 0.038, 0.03, color, 0.02) + scourer


def vessel(foot_radius: float, rim_radius: float, height: float, color: str, mass: float) -> str:
    """A bowl, cup or deep plate. MuJoCo collides convex shapes only, so its wall is a ring of slats."""
    flare, middle = math.atan2(rim_radius - foot_radius, height), (foot_radius + rim_radius) / 2
    half_size = (WALL / 2, rim_radius * math.tan(math.pi / _SEGMENTS), height / math.cos(flare) / 2 - 0.001)
    geoms = cylinder(foot_radius, WALL, color, 0.7 * mass)
    for index in range(_SEGMENTS):
        angle = 2 * math.pi * (index + 0.5) / _SEGMENTS  # puts a slat's face on the y axis, for the fingers
        place = (middle * math.cos(angle), middle * math.sin(angle), height / 2 + 0.001)
        turn = Rotation.from_euler("ZY", [angle, flare]).as_quat(scalar_first=True)
        geoms += _geom("box", half_size, place, color, 0.3 * mass / _SEGMENTS, tuple(turn))
    return geoms


def crate(length: float, width: float, height: float, color: str, mass: float) -> str:
    """An open box."""
    walls = [box(WALL, width, height, color, 0, (side * length / 2, 0, 0)) for side in (-1, 1)]
    walls += [box(length, WALL, height, color, 0, (0, side * width / 2, 0)) for side in (-1, 1)]
    return box(length, width, WALL, color, mass) + "".join(walls)


def sliding_lid(side: float, height: float, travel: float, color: str, knob_color: str) -> str:
    """The body `lid`, `height` above its parent's underside, which slides along x by a knob."""
    return f"""<body name="lid" pos="0 0 {height}">
                 <joint name="lid" type="slide" axis="1 0 0" range="0 {travel}" damping="2" frictionloss=".3"/>
                 {box(side, side, WALL, color, 0.03)}{box(0.03, 0.02, 0.03, knob_color, 0.01, (0, 0, WALL))}
               </body>"""


def _geom(kind: str, size: tuple, place: tuple, color: str, mass: float, turn: tuple = (1, 0, 0, 0)) -> str:
    sizes, position, quaternion = (" ".join(map(str, values)) for values in (size, place, turn))
    return (
        f'<geom type="{kind}" size="{sizes}" pos="{position}" quat="{quaternion}" rgba="{COLORS[color]} 1" '
        f'mass="{mass}"/>'
    )
