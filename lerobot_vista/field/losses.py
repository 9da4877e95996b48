"""The paper's two loss stages: RGB and depth, then features as well."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Views
from ..geometry.resample import average_pool
from .encoder import Encoding
from .field import GaussianField
from .render import render
from .settings import FieldSettings

_COARSE_DEPTH_WEIGHT = 0.5
_RENDERED_DEPTH_WEIGHT = 0.2  # rendered depth is biased at edges, so the encoder's own depths weigh more
_FOREGROUND_WEIGHT = 5.0  # of a pixel's depth; the things that an arm picks up cover few pixels
_FALLOFF_POWER = 4
_MASK_WEIGHT = 0.3
_MAX_GAIN = 1.5  # between two cameras
_MIN_COVERAGE = 0.5  # of a pixel or a teacher's patch; the rest of a target is out of the sources' sight
_MIN_DEPTH = 1e-3  # metres


def target_samples(views: Views, settings: FieldSettings) -> Iterator[tuple[int, slice]]:
    """Each target view, with the samples of the batch that are rendered into it."""
    batch_size, view_count = views.images.shape[:2]
    size = min(settings.renders_per_view or batch_size, batch_size)
    possible_starts = batch_size - size + 1
    for view in range(view_count):
        start = view * size % possible_starts
        yield view, slice(start, start + size)


def field_losses(
    field: GaussianField,
    context: Views,
    seen: Tensor,
    targets: Views,
    settings: FieldSettings,
    background: Tensor,
    teacher_codes: Callable[[Tensor], Tensor] | None = None,
) -> dict[str, Tensor]:
    """Weighted losses of the Gaussians that (B, V) `context` views give, rendered into `targets`.

    The first V targets are the context's cameras before any augmentation, and each is rendered from the Gaussians of
    the others. A further target is rendered from all of them.

    The encoder is shown `seen` (B, V, 3, H, W) in place of the context's images: the same views, perhaps restyled.
    `background` (B, V, H, W) marks their table. `teacher_codes` maps images (N, 3, H, W) to codes (N, h, w, D), and
    turns on the second stage.
    """
    encoding = field.encoder(replace(context, images=seen))
    context_count = context.images.shape[1]
    rgb_errors, depth_errors, feature_errors = [], [], []
    for view, samples in target_samples(targets, settings):
        sources = [source for source in range(context_count) if source != view]
        if not sources:  # a single camera can only be rendered into itself
            sources = [view]
        gaussians = field.gaussians(
            context[samples, sources], encoding.select(samples, sources), with_features=teacher_codes is not None
        )

        target = targets[samples, view]
        rendering = render(gaussians, target.cameras)
        covered = rendering.alpha.detach() > _MIN_COVERAGE
        rgb_errors.append(_rgb_error(rendering.images, target.images, covered))
        if target.depth is not None:
            depth_errors.append(_depth_error(rendering.depth, target.depth * covered, settings.far))
        if teacher_codes is not None and rendering.features is not None:
            feature_errors.append(_feature_error(rendering.features, teacher_codes(target.images), covered))

    losses = {"rgb": settings.rgb_weight * torch.stack(rgb_errors).mean()}
    if settings.finds_background:
        logits = field.foreground_logits(encoding)
        losses["foreground"] = _MASK_WEIGHT * F.binary_cross_entropy_with_logits(logits, (~background).float())
    if context.depth is not None:
        encoder_error = _encoder_depth_error(encoding, background, context.depth, settings.far)
        rendered_error = torch.stack(depth_errors).mean()
        losses["depth"] = settings.depth_weight * (encoder_error + _RENDERED_DEPTH_WEIGHT * rendered_error)
    if feature_errors:
        losses["feature"] = settings.feature_weight * torch.stack(feature_errors).mean()
    return losses


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Zero where nothing has any weight."""
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _rgb_error(rendered: Tensor, images: Tensor, covered: Tensor) -> Tensor:
    """Of (N, 3, H, W), after matching their mean colours: each camera has its own exposure and white balance."""
    rendered_sums, sums = ((each.detach() * covered[:, None]).sum((2, 3), keepdim=True) for each in (rendered, images))
    gains = (sums / rendered_sums.clamp(min=1)).clamp(1 / _MAX_GAIN, _MAX_GAIN)
    return _weighted_mean((gains * rendered - images).square().mean(1), covered)


def _encoder_depth_error(encoding: Encoding, background: Tensor, measured: Tensor, far: float) -> Tensor:
    """Of the final depth and of the plane sweep's, against `measured` (B, V, H, W)."""
    coarse_depth = F.interpolate(encoding.coarse_depth, measured.shape[-2:], mode="bilinear")
    usual_depth = measured.where(measured > 0, torch.nan).flatten(2).nanmedian(2).values[..., None, None]
    nearness = (usual_depth / measured).nan_to_num().clamp(max=1)  # the room behind the table matters little
    weights = torch.where(background, 1.0, _FOREGROUND_WEIGHT) * nearness**_FALLOFF_POWER
    fine_error = _depth_error(encoding.depth, measured, far, weights)
    coarse_error = _depth_error(coarse_depth, measured, far, weights)
    return fine_error + _COARSE_DEPTH_WEIGHT * coarse_error


def _depth_error(predicted: Tensor, measured: Tensor, far: float, weights: Tensor | float = 1.0) -> Tensor:
    """Relative error where depth was measured. Anything beyond the far plane belongs on it."""
    ratios = predicted.clamp(min=_MIN_DEPTH) / measured.clamp(_MIN_DEPTH, far)
    return _weighted_mean(ratios.log().abs(), (measured > 0) * weights)


def _feature_error(rendered: Tensor, codes: Tensor, covered: Tensor) -> Tensor:
    """The paper's equation 2, with rendered features (N, D, H, W) averaged over each teacher patch."""
    grid = (codes.shape[1], codes.shape[2])
    weights = covered[:, None].float()
    coverage = average_pool(weights, grid)
    patches = average_pool(rendered * weights, grid) / coverage.clamp(min=1e-3)
    errors = (patches - codes.permute(0, 3, 1, 2)).square().mean(1)
    return _weighted_mean(errors, coverage[:, 0] > _MIN_COVERAGE)
