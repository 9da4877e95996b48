"""Every change that the policy phase makes to a network's inputs. None of them changes the right action."""

from dataclasses import replace

import torch

from ..fusion.settings import RouteSettings
from ..tokens import Tokens
from ..vla import Inputs
from ..vla.scene import GREY, colors_of, with_colors
from .light import light_gains
from .restyle import restyled_apart
from .settings import AugmentSettings

_CALIBRATION_ERROR = 0.004  # metres along each axis, as a standard deviation


def augmented(inputs: Inputs, settings: AugmentSettings, route: RouteSettings, restyle: bool, colors: bool) -> Inputs:
    """`colors` is whether the scene's tokens end in a colour."""
    images, scene = inputs.images, inputs.scene
    if images is not None and restyle:
        images = restyled_apart(images)
    if images is not None and settings.wrist_dropout and route.geometry_as_tokens:
        dropped = torch.rand_like(images[:, :, :1, :1, :1]) < settings.wrist_dropout
        images = images.masked_fill(dropped, GREY)
    if scene is not None and restyle and route.scene == "gaussians":
        scene = _miscalibrated(_relit(scene) if colors else scene)
    return replace(inputs, images=images, scene=scene)


def _miscalibrated(scene: Tokens) -> Tokens:
    return replace(scene, centers=scene.centers + _CALIBRATION_ERROR * torch.randn_like(scene.centers[:, :1]))


def _relit(scene: Tokens) -> Tokens:
    gains = light_gains(len(scene.features), scene.features.device)
    return with_colors(scene, (colors_of(scene) * gains[:, None]).clamp(max=1))
