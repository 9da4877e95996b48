"""VistaVLA for LeRobot. Importing this registers the policies, processor steps and envs."""

from .envs.tabletop_config import TabletopEnvConfig
from .policies import processor_vista  # noqa: F401
from .policies.configuration_vista import VistaFieldConfig, VistaVLAConfig
from .policies.modeling_vista import VistaFieldPolicy, VistaVLAPolicy
from .rig import Rig

__all__ = ["Rig", "TabletopEnvConfig", "VistaFieldConfig", "VistaFieldPolicy", "VistaVLAConfig", "VistaVLAPolicy"]
