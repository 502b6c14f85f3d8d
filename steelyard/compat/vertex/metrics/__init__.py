"""Vertex's metric classes. Each one knows its block in a job."""

from steelyard.compat.common.absent import refusing
from steelyard.compat.vertex.metrics.computed import CustomMetric, Rouge, TrajectorySingleToolUse
from steelyard.compat.vertex.metrics.examples import MetricPromptTemplateExamples
from steelyard.compat.vertex.metrics.pairwise_metric import PairwiseMetric
from steelyard.compat.vertex.metrics.pointwise_metric import PointwiseMetric
from steelyard.compat.vertex.metrics.templates import (
    PairwiseMetricPromptTemplate,
    PointwiseMetricPromptTemplate,
)

__all__ = [
    "CustomMetric",
    "MetricPromptTemplateExamples",
    "PairwiseMetric",
    "PairwiseMetricPromptTemplate",
    "PointwiseMetric",
    "PointwiseMetricPromptTemplate",
    "Rouge",
    "TrajectorySingleToolUse",
]

NOT_OFFERED = {
    "RubricBasedMetric RubricGenerationConfig PredefinedRubricMetrics": (
        "Write the criteria into a PointwiseMetric, or see `steelyard metrics list` for ours."
    ),
    "CustomOutputConfig": "A judge is always asked for a verdict and its explanation.",
    "autorater_utils evaluate_autorater tune_autorater": (
        "`steelyard calibrate` compares a judge with people's labels."
    ),
    "notebook_utils": "Google's own takes our results: import it from vertexai.",
    "constants utils metric_utils multimodal_utils": "Import it from vertexai.",
}
__getattr__ = refusing(__name__, NOT_OFFERED)
