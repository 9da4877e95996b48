"""What stands around the arm in each world, and changing its light and its table."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from . import textures
from .shapes import mjcf_numbers

_FLOOR = -0.75  # metres in the base frame
_BOXES = 14  # on the floor and against the wall
_BOX_CENTERS = ((-1.4, -1.8, _FLOOR), (-0.6, 1.8, -0.2))  # opposite corners, in metres
_BOX_SIZES = (0.08, 0.3)  # metres, half of each side
_THING_CONTRAST = 0.12
_ROOM_CONTRAST = 0.25

_SHADOW_PIXELS = 512
_SHADOW_REACH = 0.5  # metres around the workspace's middle
_WORKSPACE_MIDDLE = np.array([0.25, 0, 0])
_LAMP_DISTANCE = 0.8  # metres
_LAMP_BEARINGS = (-90, 90)  # degrees from straight ahead of the arm; behind it is a wall
_DIFFUSE = 0.55
_AMBIENT = 0.35
_FILL = 0.2  # of the second lamp, which casts no shadow
_WARM = np.array([1.0, 0.0, -1.0])

_GLOSSY_REFLECTANCE = 0.3
_GLOSSY_SPECULAR = 0.6
_SURFACES = ("plain", "glossy", "patterned")


@dataclass(frozen=True)
class Room:
    """MJCF. Each has a texture, a material and a geom named `table`."""

    assets: str
    geoms: str


@dataclass(frozen=True)
class Lighting:
    """The ranges that a light is drawn from."""

    elevations: tuple[float, float]  # degrees
    brightnesses: tuple[float, float]
    tint: float  # the most that red gains on green, and green on blue, or the reverse


USUAL_LIGHT = Lighting(elevations=(45, 75), brightnesses=(0.9, 1.1), tint=0.05)
ANY_LIGHT = Lighting(elevations=(20, 80), brightnesses=(0.5, 1.3), tint=0.2)

_CHECKS = """
    <texture name="table" type="2d" builtin="checker" width="64" height="64" rgb1=".58 .47 .36" rgb2=".5 .4 .3"/>
    <material name="table" texture="table" texrepeat="14 14" texuniform="true" specular="0"/>"""
_TABLETOP = 'name="table" type="plane" material="table" conaffinity="3"'  # a stain touches nothing else
_SCENERY = 'contype="0" conaffinity="0"'


def plain_room(changes_table: bool = False) -> Room:
    geoms = f"""<geom {_TABLETOP} size="1.5 1.5 1"/>
                <geom type="box" size=".01 1.5 .5" pos="-.35 0 .5" rgba=".55 .62 .68 1"/>"""
    return Room(_blank("table", "2d") if changes_table else _CHECKS, geoms)


def lab_room(rng: np.random.Generator) -> Room:
    """A table on a floor, before a wall and a heap of boxes. `furnish` gives them their textures."""
    geoms = f"""<geom {_TABLETOP} size=".5 .6 1" pos=".3 0 0"/>
                <geom type="plane" size="3 3 1" pos="0 0 {_FLOOR}" material="floor" {_SCENERY}/>
                <geom type="box" size=".01 3 1" pos="-1.5 0 0" rgba=".85 .85 .8 1" {_SCENERY}/>"""
    for _ in range(_BOXES):
        center, size = rng.uniform(*_BOX_CENTERS), rng.uniform(*_BOX_SIZES, 3)
        geoms += f"""<geom type="box" size="{mjcf_numbers(size)}" pos="{mjcf_numbers(center)}" material="worn"
                           rgba="{mjcf_numbers(textures.paint(rng)[0, 0])} 1" {_SCENERY}/>"""
    assets = _blank("table", "2d") + _blank("floor", "2d") + _blank("worn", "cube") + _blank("thing", "cube")
    return Room(assets, geoms)


def furnish(model: mujoco.MjModel, rng: np.random.Generator) -> None:
    """Texture and light a `lab_room`, and every thing that lies in it."""
    _set_texture(model, "table", textures.wood(rng))
    _set_texture(model, "floor", textures.cloth(rng))
    _set_texture(model, "worn", textures.mottle(rng, _ROOM_CONTRAST))
    _set_texture(model, "thing", textures.mottle(rng, _THING_CONTRAST))
    is_bare_thing = (model.geom_matid < 0) & (model.geom_bodyid > 0)
    model.geom_matid[is_bare_thing] = model.material("thing").id
    set_light(model, USUAL_LIGHT, rng)


def set_light(model: mujoco.MjModel, lighting: Lighting, rng: np.random.Generator) -> None:
    """One lamp that casts shadows, and a weaker one."""
    model.vis.quality.shadowsize = _SHADOW_PIXELS
    model.vis.map.shadowclip = _SHADOW_REACH
    color = rng.uniform(*lighting.brightnesses) * (1 + _WARM * rng.uniform(-lighting.tint, lighting.tint))
    for lamp, strength in enumerate((_DIFFUSE, _FILL)):
        angles = [rng.uniform(*_LAMP_BEARINGS), -rng.uniform(*lighting.elevations)]
        towards_lamp = Rotation.from_euler("ZY", angles, degrees=True).apply([1, 0, 0])
        model.light_dir[lamp] = -towards_lamp
        model.light_pos[lamp] = _WORKSPACE_MIDDLE + _LAMP_DISTANCE * towards_lamp
        model.light_diffuse[lamp] = strength * color
    model.light_ambient[0] = _AMBIENT * color
    model.light_specular[0] = _DIFFUSE * color
    model.light_castshadow[0] = True


def set_surface(model: mujoco.MjModel, rng: np.random.Generator) -> None:
    """A new table top. A renderer shows it only if it is made afterwards."""
    surface = rng.choice(_SURFACES)
    is_glossy = surface == "glossy"
    _set_texture(model, "table", textures.cloth(rng) if surface == "patterned" else textures.paint(rng))
    model.material("table").reflectance = _GLOSSY_REFLECTANCE if is_glossy else 0
    model.material("table").specular = _GLOSSY_SPECULAR if is_glossy else 0
    model.light_specular[0] = model.light_diffuse[0]


def _blank(name: str, kind: str) -> str:
    """A texture for `_set_texture` to fill, and its material. On a plane, MuJoCo repeats one every two units."""
    side = textures.SIDE if kind == "2d" else textures.SIDE // 8
    repeats = 2 / textures.METRES
    return f"""<texture name="{name}" type="{kind}" builtin="flat" width="{side}" height="{side}"/>
               <material name="{name}" texture="{name}" texrepeat="{repeats} {repeats}" specular="0"
                         texuniform="{str(kind == "2d").lower()}"/>"""


def _set_texture(model: mujoco.MjModel, name: str, picture: np.ndarray) -> None:
    pixels = model.texture(name).data
    stride = textures.SIDE // pixels.shape[1]
    pixels[:] = np.resize((255 * picture[::stride, ::stride]).clip(0, 255), pixels.shape)  # a cube has six faces
