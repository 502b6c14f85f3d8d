import pytest

from steelyard.metrics.registry import build_metrics
from tests.support import recipes, tiny_models
from tests.support.scoring import inputs_of


@pytest.fixture(scope="session", autouse=True)
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def score():
    """Scores rows with a metric, by default on its tiny checkpoint."""

    def scores_of(kind, rows, model=None, **options):
        model = model or getattr(tiny_models, kind.removesuffix("_similarity"))()
        (metric,) = build_metrics([{"type": kind, "model": str(model), **options}])
        return metric.score(inputs_of(rows))

    return scores_of


@pytest.fixture
def translations():
    return recipes.TRANSLATIONS
