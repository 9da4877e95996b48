"""The module LeRobot imports to discover this plugin."""

import lerobot_vista  # noqa: F401
