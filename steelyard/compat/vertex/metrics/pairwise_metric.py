"""The metric for which a judge chooses between a response and a baseline's."""

from typing import Any

from steelyard.compat.vertex.metrics.base import ModelBasedMetric
from steelyard.compat.vertex.prompt_template import PromptTemplate

__all__ = ["PairwiseMetric"]


class PairwiseMetric(ModelBasedMetric):
    """A judge's choice between two responses.

    `baseline_model` takes the same forms as the `model` of `EvalTask.evaluate`.
    """

    KIND = "pairwise"

    def __init__(
        self,
        metric: str,
        metric_prompt_template: str | PromptTemplate,
        baseline_model: Any = None,
        *,
        system_instruction: str | None = None,
        autorater_config: Any = None,
        custom_output_config: Any = None,
    ) -> None:
        settings = (system_instruction, autorater_config, custom_output_config)
        super().__init__(metric, metric_prompt_template, *settings)
        self.baseline_model = baseline_model
