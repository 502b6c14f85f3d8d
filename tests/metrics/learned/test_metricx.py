import pytest

from steelyard.core.errors import RunError
from steelyard.metrics.learned import metricx
from tests.support import recipes, tiny_models


@pytest.mark.parametrize(
    ("mode", "form"),
    [
        ("source_reference", "source: {source} candidate: {response} reference: {reference}"),
        ("source", "source: {source} candidate: {response}"),
        ("reference", "source:  candidate: {response} reference: {reference}"),
    ],
)
def test_each_mode_follows_the_published_recipe(score, translations, mode, form):
    expected = pytest.approx([recipes.metricx(row, form) for row in translations], abs=1e-4)
    assert score("metricx", translations, mode=mode).values == expected
    needed = [{k: v for k, v in row.items() if f"{{{k}}}" in form} for row in translations]
    assert score("metricx", needed, mode=mode).values == expected


@pytest.mark.parametrize(("gain", "end"), [(-1.0, 0), (1000.0, 25)])
def test_scores_stay_on_the_scale(score, translations, gain, end):
    assert set(score("metricx", translations, tiny_models.metricx(gain=gain)).values) == {end}


def test_a_long_row_fails_unless_it_may_be_cut(score, translations):
    row = translations[0] | {"reference": "the " * 1400 + "cat " * 1400}
    assert score("metricx", [row]).failures[0].kind == "too_long"
    cut = score("metricx", [row], truncate=True)
    assert cut.values == pytest.approx([recipes.metricx(row)], abs=1e-5)


def test_it_borrows_mt5s_vocabulary_as_the_published_model_must(
    score, translations, tmp_path, monkeypatch
):
    folder = tiny_models.copy_of(tiny_models.metricx(), tmp_path / "published")
    for name in ("spiece.model", "tokenizer_config.json"):
        (folder / name).unlink()
    monkeypatch.setattr(metricx, "TOKENIZER", tiny_models.metricx())
    expected = score("metricx", translations).values
    assert score("metricx", translations, folder).values == pytest.approx(expected)


def test_another_kind_of_model_is_refused(score, translations):
    with pytest.raises(RunError, match="not an mT5 model"):
        score("metricx", translations, tiny_models.encoder_decoder())
