"""The three phases of Stage I."""

import torch
from torch import Tensor

from ..augment.background import background_of
from ..augment.restage import restage
from ..augment.restyle import restyled
from ..field import FieldSettings, GaussianField
from ..field.losses import field_losses, target_samples
from ..geometry import Views
from ..geometry.resample import random_crop
from .cache import FrozenCache
from .phases import Phase
from .teachers import Teachers

_RESTAGED_SHARE = 0.6  # of samples; redrawn views are coarser than real ones


class FieldTrainer:
    """Holds what only training needs: the teachers, and the codes they have already given."""

    def __init__(self, field: GaussianField, settings: FieldSettings, pretrained: bool, cache_bytes: int) -> None:
        self.field = field
        self.settings = settings
        self._teachers = Teachers(settings.teachers, settings.teacher_grid, pretrained)
        self._codes = FrozenCache(field.codec, cache_bytes)
        self._depth_checked = False

    def losses(self, phase: Phase, views: Views, context_count: int) -> dict[str, Tensor]:
        """For (B, V) views, of which the first `context_count` build the Gaussians."""
        context = views[:, :context_count]
        if context.depth is not None and not self._depth_checked:
            self._check_depth(context.depth)
        if phase == Phase.CODEC:
            return self._codec_losses(views)

        if self.field.training:
            context = random_crop(context, self.settings.crop_scale)
            context = restage(context, self.settings.restage_shift, _RESTAGED_SHARE)
        background, positions = background_of(context)
        seen = context.images
        if self.field.training and self.settings.restyle:
            seen = restyled(seen, background, positions)
        teacher_codes = self.teacher_codes if phase == Phase.SEMANTICS else None
        return field_losses(self.field, context, seen, views, self.settings, background, teacher_codes)

    def teacher_codes(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) to the feature targets (B, h, w, D)."""
        return self._codes(lambda unseen: self.field.codec.encode(self._teachers(unseen)).float(), images)

    def release(self) -> None:
        """Free the memory of the teachers and their codes."""
        self._teachers.release()
        self._codes.clear()

    def _codec_losses(self, views: Views) -> dict[str, Tensor]:
        self._codes.clear()  # the codec is about to change
        images = [views.images[samples, view] for view, samples in target_samples(views, self.settings)]
        features = self._teachers(torch.cat(images))
        return {"reconstruction": self.field.codec.loss(features)}

    def _check_depth(self, depth: Tensor) -> None:
        """Some drivers record it ten times too large."""
        near, far = self.settings.near, self.settings.far
        for camera_depth in depth.unbind(1):
            measured = camera_depth[camera_depth > 0]
            in_range = (measured > near) & (measured < far)
            if len(measured) and not in_range.any():
                raise ValueError(
                    f"A scene camera's depth is about {measured.median():.2g} m, and none of it lies in the workspace, "
                    f"from {near} to {far} m. Test its units with lerobot-vista check, or set --policy.use_depth=false."
                )
        self._depth_checked = True
