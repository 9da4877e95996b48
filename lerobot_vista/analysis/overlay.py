"""A picture of how well calibrated cameras line up."""

from collections.abc import Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure

from ..rig.agreement import Scene

_AXIS_LENGTH = 0.1  # metres


def draw_overlay(scene: Scene, names: Sequence[str], path: Path) -> None:
    """Each camera in magenta, another carried into its view in green, and the base's axes. Grey means agreement."""
    figure = Figure(figsize=(4 * len(names), 4.3), layout="constrained")
    for view, axes in enumerate(figure.subplots(1, len(names))):
        other = max(set(range(len(names))) - {view}, key=lambda index: scene.overlap(view, index) or 0)
        transfer = scene.transfer(view, other, stride=1)
        own = transfer.own_gray[0]
        carried = torch.where(transfer.landed[0], transfer.other_gray[0], own)
        picture = torch.stack([own, carried, own], -1) * torch.where(transfer.landed[0], 1, 0.4)[:, None]
        axes.imshow(picture.view(*scene.cameras.size, 3).clamp(0, 1).numpy())
        pixels, depths = scene.cameras[0, view].project(_AXIS_LENGTH * torch.eye(4, dtype=own.dtype)[:, 1:])
        for axis, color in enumerate("rgb", 1):
            if depths.min() > 0:
                axes.plot(*pixels[[0, axis]].T.numpy(), color=color, scalex=False, scaley=False)
        axes.set(xticks=[], yticks=[])
        axes.set_title(f"{names[view]}, with {names[other]} in green", parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
