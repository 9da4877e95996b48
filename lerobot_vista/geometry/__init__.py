"""Cameras, rigid transforms and kinematics: metres, OpenCV camera axes, the robot's base as the world."""

from .cameras import Cameras, Views
from .kinematics import Chain
from .transforms import check_rigid, compose, invert, matvec, transform_points

__all__ = ["Cameras", "Chain", "Views", "check_rigid", "compose", "invert", "matvec", "transform_points"]
