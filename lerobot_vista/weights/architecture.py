"""Networks from `transformers`, described in full so that building one needs no download."""

from dataclasses import dataclass
from typing import Any

import torch

from .sources import Source


@dataclass(frozen=True)
class Architecture:
    class_name: str
    config: dict[str, Any]

    def build(self, weights: Source | None, **config_changes: Any) -> Any:
        """The network in float32, with the `weights` of a Hub repo or with random ones."""
        import transformers  # slow, and every LeRobot command imports this package

        model_class = getattr(transformers, self.class_name)
        config = model_class.config_class(**self.config | config_changes)
        if weights is None:
            return model_class(config)

        # The files hold parts that we leave out, which the loader would list at length.
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()
        try:
            with weights.downloading():
                model, report = model_class.from_pretrained(
                    weights.repo_id,
                    revision=weights.revision,
                    config=config,
                    dtype=torch.float32,
                    use_safetensors=True,
                    output_loading_info=True,
                )
        finally:
            transformers.logging.set_verbosity(verbosity)
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"{weights.repo_id} lacks the weights {missing}. Delete it from the Hub cache and retry.")
        return model
