"""The host's own processors, with our observation step among them."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from lerobot.policies import make_pre_post_processors
from lerobot.processor import AddBatchDimensionProcessorStep

from .binding import bind
from .configuration_fusion import VistaFusionConfig
from .hosts import camera_order
from .processor_vista import Pipelines, follow_renaming, observation_step


def make_vista_fusion_pre_post_processors(
    config: VistaFusionConfig, dataset_stats: Any = None, dataset_meta: Any = None
) -> Pipelines:
    bind(config, dataset_meta)
    host = config.host_config()
    before, after = make_pre_post_processors(host, dataset_stats=dataset_stats)
    config.host_cameras = camera_order(host, before)
    batched = 1 + [type(step) for step in before.steps].index(AddBatchDimensionProcessorStep)
    before.steps = [*before.steps[:batched], observation_step(config), *before.steps[batched:]]
    return before, after


def make_vista_fusion_pre_post_processors_from_pretrained(
    config: VistaFusionConfig,
    pretrained_path: str | Path,
    *,
    revision: str | None,
    preprocessor_overrides: dict[str, Any] | None,
    **options: Any,
) -> Pipelines:
    host = config.host_config()
    overrides = {"gs_observation_processor": asdict(observation_step(config))} | (preprocessor_overrides or {})
    before, after = make_pre_post_processors(
        host, pretrained_path, revision, preprocessor_overrides=overrides, **options
    )
    config.host_cameras = camera_order(host, before)
    follow_renaming(before)
    return before, after
