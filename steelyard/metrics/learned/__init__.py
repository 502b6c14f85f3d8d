"""Metrics that a trained network computes. They need the `local` extra."""

from steelyard.metrics.base import Metric
from steelyard.metrics.learned.comet import Comet
from steelyard.metrics.learned.embedding import EmbeddingSimilarity
from steelyard.metrics.learned.metricx import MetricX

METRICS: dict[str, type[Metric]] = {
    "embedding_similarity": EmbeddingSimilarity,
    "comet": Comet,
    "metricx": MetricX,
}
