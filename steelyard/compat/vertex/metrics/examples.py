"""Vertex's catalogue of judged metrics. The rubrics behind its names are our own."""

from typing import Generic, TypeVar

from steelyard.compat.vertex.metrics.pairwise_metric import PairwiseMetric
from steelyard.compat.vertex.metrics.pointwise_metric import PointwiseMetric
from steelyard.compat.vertex.metrics.templates import EXAMPLE_NAMES, built_in_text
from steelyard.core.errors import JobError, alternatives

M = TypeVar("M", PointwiseMetric, PairwiseMetric)


class _Example(Generic[M]):
    """A metric made when it is asked for, so that a change to one reaches no other task."""

    def __init__(self, kind: type[M]) -> None:
        self._kind: type[M] = kind

    def __set_name__(self, owner: type, attribute: str) -> None:
        self._name = ("pairwise_" if self._kind is PairwiseMetric else "") + attribute.lower()

    def __get__(self, instance: object, owner: type) -> M:
        return self._kind(metric=self._name, metric_prompt_template=built_in_text(self._name))


class MetricPromptTemplateExamples:
    @classmethod
    def get_prompt_template(cls, metric_name: str) -> str:
        if metric_name not in EXAMPLE_NAMES:
            listed = alternatives(metric_name, EXAMPLE_NAMES, "examples")
            raise JobError(f"There is no example '{metric_name}'. {listed}")
        return built_in_text(metric_name)

    @classmethod
    def list_example_metric_names(cls) -> list[str]:
        return list(EXAMPLE_NAMES)

    class Pointwise:
        COHERENCE = _Example(PointwiseMetric)
        FLUENCY = _Example(PointwiseMetric)
        SAFETY = _Example(PointwiseMetric)
        GROUNDEDNESS = _Example(PointwiseMetric)
        INSTRUCTION_FOLLOWING = _Example(PointwiseMetric)
        VERBOSITY = _Example(PointwiseMetric)
        TEXT_QUALITY = _Example(PointwiseMetric)
        SUMMARIZATION_QUALITY = _Example(PointwiseMetric)
        QUESTION_ANSWERING_QUALITY = _Example(PointwiseMetric)
        MULTI_TURN_CHAT_QUALITY = _Example(PointwiseMetric)
        MULTI_TURN_SAFETY = _Example(PointwiseMetric)

    class Pairwise:
        COHERENCE = _Example(PairwiseMetric)
        FLUENCY = _Example(PairwiseMetric)
        SAFETY = _Example(PairwiseMetric)
        GROUNDEDNESS = _Example(PairwiseMetric)
        INSTRUCTION_FOLLOWING = _Example(PairwiseMetric)
        VERBOSITY = _Example(PairwiseMetric)
        TEXT_QUALITY = _Example(PairwiseMetric)
        SUMMARIZATION_QUALITY = _Example(PairwiseMetric)
        QUESTION_ANSWERING_QUALITY = _Example(PairwiseMetric)
        MULTI_TURN_CHAT_QUALITY = _Example(PairwiseMetric)
        MULTI_TURN_SAFETY = _Example(PairwiseMetric)
