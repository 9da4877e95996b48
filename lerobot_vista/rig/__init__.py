"""The rig: where the cameras are, and how the arm carries the wrist camera and the gripper."""

from .rig import Arm, Rig, RigCamera

__all__ = ["Arm", "Rig", "RigCamera"]
