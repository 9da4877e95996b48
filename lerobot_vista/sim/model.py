"""The MJCF of a Piper at a table, built from primitives and from the rig's own kinematics and cameras."""

from dataclasses import dataclass, field
from xml.sax.saxutils import quoteattr

import cv2
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ..arms.piper import GRIPPER_REACH, LOWER_LIMITS, UPPER_LIMITS, piper_arm
from ..geometry.cameras import OPENCV_FROM_OPENGL
from ..rig import Rig, RigCamera
from ..rig.board import Board
from .cameras import vertical_field_of_view
from .rooms import Room
from .shapes import mjcf_numbers

FINGER_TRAVEL = UPPER_LIMITS[-1] / 2000  # metres, for each finger

_LINK_SHAPES = (
    '<geom type="cylinder" size=".036 .035" pos="0 0 -.015" material="dark" mass=".7"/>',
    """<geom type="cylinder" size=".034 .04" material="dark" mass=".4"/>
       <geom type="capsule" size=".025" fromto="0 0 0 .285 0 0" material="light" mass=".8"/>""",
    """<geom type="cylinder" size=".031 .036" material="dark" mass=".2"/>
       <geom type="capsule" size=".022" fromto="-.022 0 0 -.022 -.2 0" material="light" mass=".3"/>""",
    '<geom type="cylinder" size=".027 .025" pos="0 0 -.035" material="dark" mass=".3"/>',
    """<geom type="cylinder" size=".026 .03" material="dark" mass=".2"/>
       <geom type="cylinder" size=".024" fromto="0 0 0 0 -.088 0" material="light" mass=".2"/>""",
    """<geom type="cylinder" size=".03 .025" pos="0 0 .025" material="dark" mass=".3"/>
       <geom type="box" size=".016 .055 .008" pos="0 0 .058" material="dark" mass=".1"/>""",
)


@dataclass(frozen=True)
class _Parts:
    """What a textured body adds to the model."""

    assets: str = ""
    body: str = ""
    files: dict[str, bytes] = field(default_factory=dict)


def build_model(rig: Rig, objects: str, room: Room, board: Board | None = None) -> mujoco.MjModel:
    """The scene, with `objects` (MJCF bodies) on the table. The arm's joints come first in `qpos`."""
    board_parts = _board(board) if board else _Parts()
    servos = "".join(f'<position joint="joint_{n}" kp="400" dampratio="1" forcerange="-30 30"/>' for n in range(1, 7))
    return mujoco.MjModel.from_xml_string(
        f"""
    <mujoco model="piper_tabletop">
      <compiler angle="degree"/>
      <option timestep=".002" integrator="implicitfast" cone="elliptic" impratio="10">
        <flag multiccd="enable"/>
      </option>
      <statistic extent="1" center=".3 0 .1"/>
      <visual>
        <quality shadowsize="0" offsamples="0" numslices="14" numstacks="6" numquads="1"/>
        <map znear=".01" zfar="10"/>
        <headlight active="0"/>
      </visual>
      <asset>
        {room.assets}
        <material name="light" rgba=".78 .8 .83 1"/>
        <material name="dark" rgba=".2 .21 .24 1"/>
        {board_parts.assets}
      </asset>
      <default>
        <default class="arm"><geom contype="0" conaffinity="1"/><joint armature=".02" damping=".1"/></default>
      </default>
      <worldbody>
        <light directional="true" dir="-.4 .2 -1" diffuse=".55 .55 .55" ambient=".4 .4 .4" specular="0 0 0"
               castshadow="false"/>
        <light directional="true" dir=".2 -.6 -.6" diffuse=".2 .2 .2" specular="0 0 0" castshadow="false"/>
        {room.geoms}
        <geom class="arm" type="cylinder" size=".05 .04" pos="0 0 .04" material="light"/>
        {_cameras(rig, "base")}
        {_arm(_cameras(rig, "flange"))}
        {objects}{board_parts.body}
      </worldbody>
      <equality><joint joint1="left_finger" joint2="right_finger" solref=".004 1"/></equality>
      <actuator>{servos}<position joint="left_finger" kp="3000" forcerange="-20 20"/></actuator>
    </mujoco>""",
        board_parts.files,
    )


def _board(board: Board) -> _Parts:
    """A calibration board on the mocap body `board`, which starts below the table. Its face looks along its z axis."""
    picture, (width, height) = board.picture(pixels_per_square=100)
    assets = """<texture name="board" type="2d" file="board.png"/>
                <material name="board" texture="board" specular="0"/>"""
    body = f"""<body name="board" mocap="true" pos="0 0 -1">
                 <geom type="box" size="{width / 2} {height / 2} .0005" material="board" contype="0" conaffinity="0"/>
               </body>"""
    _, png = cv2.imencode(".png", picture)
    return _Parts(assets, body, {"board.png": png.tobytes()})


def _arm(wrist_cameras: str) -> str:
    """Each link holds the next, so it is written from the fingers back to the base."""
    inner = f'<site name="gripper" pos="0 0 {GRIPPER_REACH}" group="5"/>{wrist_cameras}'
    for name, sign in (("left_finger", 1), ("right_finger", -1)):
        inner += f"""
        <body name="{name}" gravcomp="1">
          <joint name="{name}" type="slide" axis="0 {sign} 0" range="0 {FINGER_TRAVEL}" armature=".3" damping="100"/>
          <geom type="box" size=".009 .004 .026" pos="0 {sign * 0.006} .092" material="light" mass=".03"/>
          <geom type="box" size=".009 .004 .011" pos="0 {sign * 0.004} {GRIPPER_REACH - 0.002}" material="dark"
                mass=".01" friction="1.5 .02" condim="4" solref=".005 1" priority="1"/>
        </body>"""
    for index, pose in reversed(list(enumerate(piper_arm().chain.parent_from_joint))):
        inner = f"""
        <body name="link_{index + 1}" {_attributes(*_placement(pose.numpy()))} gravcomp="1" childclass="arm">
          <joint name="joint_{index + 1}" range="{LOWER_LIMITS[index]} {UPPER_LIMITS[index]}"/>
          {_LINK_SHAPES[index]}{inner}
        </body>"""
    return inner


def _cameras(rig: Rig, mount: str) -> str:
    return "".join(_camera(name, camera) for name, camera in rig.cameras.items() if camera.mount == mount)


def _camera(name: str, camera: RigCamera) -> str:
    fovy = vertical_field_of_view(height=camera.size[0], focal=camera.intrinsics[1, 1].item())
    return f'<camera name={quoteattr(name)} {_attributes(*camera_placement(camera))} fovy="{fovy}"/>'


def camera_placement(camera: RigCamera) -> tuple[np.ndarray, np.ndarray]:
    """A camera's position and quaternion on its mount, in MuJoCo's axes."""
    return _placement(camera.mount_from_camera.numpy() @ OPENCV_FROM_OPENGL)


def _placement(parent_from_child: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rotation = Rotation.from_matrix(parent_from_child[:3, :3])
    return parent_from_child[:3, 3], rotation.as_quat(scalar_first=True)


def _attributes(position: np.ndarray, quaternion: np.ndarray) -> str:
    return f'pos="{mjcf_numbers(position)}" quat="{mjcf_numbers(quaternion)}"'
