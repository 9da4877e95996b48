"""A picture of what a field renders, beside what it was asked to."""

from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from ..field import render
from ..geometry import Views
from ..policies.base import VistaPolicy


@torch.no_grad()
def draw_field(policy: VistaPolicy, views: Views, path: Path) -> None:
    """One row for each of the (1, V) views: RGB, depth and features, each as the target and as rendered."""
    config, field = policy.config, policy.field
    context = views[:, : len(config.field_cameras)]
    gaussians = field.gaussians(context, field.encoder(context))
    codes = policy.field_trainer.teacher_codes(views.images[0])
    components = torch.linalg.svd(codes.flatten(0, 2) - codes.mean((0, 1, 2)), full_matrices=False).Vh[:3]

    def colored(features: Tensor) -> Tensor:
        return (0.5 * (features @ components.T)).sigmoid()

    names = [*config.field_cameras, f"{config.novel_camera} (novel)"][: len(codes)]
    figure = Figure(figsize=(12, 2.1 * len(names)), layout="constrained")
    for view, (name, row) in enumerate(zip(names, figure.subplots(len(names), 6, squeeze=False), strict=True)):
        target, rendering = views[0, view], render(gaussians, views.cameras[:, view])
        assert rendering.features is not None
        measured = rendering.depth[0] * 0 if target.depth is None else target.depth
        limits = {"vmin": rendering.depth.quantile(0.01).item(), "vmax": rendering.depth.quantile(0.99).item()}
        panels = {
            "RGB": target.images.permute(1, 2, 0),
            "rendered RGB": rendering.images[0].permute(1, 2, 0).clamp(0, 1),
            "depth": torch.where(measured > 0, measured, torch.nan),
            "rendered depth": rendering.depth[0],
            "teacher features": colored(codes[view]),
            "rendered features": colored(rendering.features[0].permute(1, 2, 0)),
        }
        for axes, (title, picture) in zip(row, panels.items(), strict=True):
            axes.imshow(picture.cpu(), cmap="turbo", **limits)
            axes.set(xticks=[], yticks=[], title=title if view == 0 else "")
        row[0].set_ylabel(name)
    figure.savefig(path, dpi=110)
