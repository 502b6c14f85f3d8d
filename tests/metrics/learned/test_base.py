import pickle
import shutil

import pytest

from steelyard.core.errors import JobError
from steelyard.metrics.learned import base
from steelyard.metrics.registry import build_metrics
from tests.support import tiny_models
from tests.support.scoring import inputs_of

each_metric = pytest.mark.parametrize("kind", ["embedding_similarity", "comet", "metricx"])


@each_metric
def test_batches_change_no_score(score, translations, kind, monkeypatch):
    alone = [score(kind, [row]).values[0] for row in translations]
    assert score(kind, translations * 2).values == pytest.approx(alone * 2, abs=1e-5)
    monkeypatch.setattr(base, "ROWS_AT_ONCE", 3)
    monkeypatch.setattr(base, "TOKENS_A_PASS", 10)
    assert score(kind, translations * 2).values == pytest.approx(alone * 2, abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "best"), [("embedding_similarity", max), ("comet", max), ("metricx", min)]
)
def test_the_best_reference_counts(score, translations, kind, best):
    references = [row["reference"] for row in translations]
    each = score(kind, [translations[0] | {"reference": one} for one in references]).values
    together = score(kind, [translations[0] | {"reference": references}])
    assert max(each) - min(each) > 1e-3
    assert together.values == pytest.approx([best(each)], abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "field"),
    [("embedding_similarity", "reference"), ("comet", "source"), ("metricx", "response")],
)
def test_a_row_without_a_field_fails_alone(score, translations, kind, field):
    scores = score(kind, [translations[0] | {field: None}, translations[1]])
    assert list(scores.failures) == [0]
    assert scores.failures[0].kind == "missing_input"
    assert field in scores.failures[0].message
    assert scores.values[1] == score(kind, translations[1:2]).values[0]


@each_metric
def test_no_model_is_loaded_where_no_row_needs_one(score, kind):
    assert len(score(kind, [], "/absent").values) == 0
    assert score(kind, [{}], "/absent").failures[0].kind == "missing_input"


def test_weights_that_give_no_number_fail_the_row(score, translations):
    scores = score("metricx", translations[:1], tiny_models.metricx(gain=float("nan")))
    assert "no finite number" in scores.failures[0].message


def test_a_pass_holds_many_texts_but_no_repeat_and_few_tokens(torch):
    shapes = []

    def forward(ids, mask):
        shapes.append(ids.shape)
        return (ids * mask).sum(1)

    sequences = [(number,) * (30 + number % 5) for number in range(200)] * 2
    assert base.in_batches(sequences, forward, pad_id=7).tolist() == list(map(sum, sequences))
    assert sum(count for count, _ in shapes) == 200
    assert len(shapes) == 4
    assert max(shape.numel() for shape in shapes) <= base.TOKENS_A_PASS


@each_metric
def test_a_process_loads_the_weights_once(score, translations, kind, tmp_path):
    model = getattr(tiny_models, kind.removesuffix("_similarity"))()
    folder = tiny_models.copy_of(model, tmp_path / "once")
    first = score(kind, translations, folder)
    shutil.rmtree(folder)
    assert list(score(kind, translations, folder, name="other").values) == list(first.values)


@pytest.mark.parametrize("path", ["./models/mine", "models/mine"])
def test_a_relative_path_starts_at_the_jobs_folder(score, translations, tmp_path, path):
    tiny_models.copy_of(tiny_models.comet(), tmp_path / "models/mine")
    (metric,) = build_metrics([{"type": "comet", "model": path}], folder=str(tmp_path))
    metric.check()
    scores = pickle.loads(pickle.dumps(metric)).score(inputs_of(translations))
    assert list(scores.values) == list(score("comet", translations).values)
    assert metric.signature == f"comet|model:{path}"


def test_a_wrong_relative_path_is_refused_before_any_work(tmp_path):
    with pytest.raises(JobError, match=f"looked for {tmp_path}/mine"):
        build_metrics([{"type": "comet", "model": "./mine"}], folder=str(tmp_path))[0].check()
