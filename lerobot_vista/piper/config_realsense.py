"""The camera type `vista_realsense`."""

from dataclasses import dataclass

from lerobot.cameras import CameraConfig


@CameraConfig.register_subclass("vista_realsense")
@dataclass
class VistaRealSenseConfig(CameraConfig):
    """Not a subclass of LeRobot's RealSense config, because importing that loads Intel's SDK."""

    serial_number_or_name: str
    use_depth: bool = True
    # Manual settings; the default is automatic.
    exposure: int | None = None
    gain: int | None = None
    white_balance: int | None = None
