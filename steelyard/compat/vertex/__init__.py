"""`vertexai.evaluation`'s names, on Steelyard. docs/from-vertex.md lists what differs."""

from steelyard.compat.common.absent import refusing
from steelyard.compat.vertex.autorater import AutoraterConfig
from steelyard.compat.vertex.eval_task import EvalTask
from steelyard.compat.vertex.metrics import (
    NOT_OFFERED,
    CustomMetric,
    MetricPromptTemplateExamples,
    PairwiseMetric,
    PairwiseMetricPromptTemplate,
    PointwiseMetric,
    PointwiseMetricPromptTemplate,
    Rouge,
    TrajectorySingleToolUse,
    pairwise_metric,
    pointwise_metric,
)
from steelyard.compat.vertex.metrics.pointwise_metric import Comet, MetricX
from steelyard.compat.vertex.prompt_template import PromptTemplate
from steelyard.compat.vertex.result import EvalResult

__all__ = [
    "AutoraterConfig",
    "Comet",
    "CustomMetric",
    "EvalResult",
    "EvalTask",
    "MetricPromptTemplateExamples",
    "MetricX",
    "PairwiseMetric",
    "PairwiseMetricPromptTemplate",
    "PointwiseMetric",
    "PointwiseMetricPromptTemplate",
    "PromptTemplate",
    "Rouge",
    "TrajectorySingleToolUse",
    "pairwise_metric",
    "pointwise_metric",
]

__getattr__ = refusing(__name__, NOT_OFFERED)
