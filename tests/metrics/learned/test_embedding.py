import json

import pytest

from steelyard.core.errors import RunError
from steelyard.metrics.learned import embedding
from tests.support import recipes, tiny_models

KIND = "embedding_similarity"


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ("pooling_mode_mean_tokens", lambda states: states.mean(0)),
        ("pooling_mode_cls_token", lambda states: states[0]),
        ("pooling_mode_lasttoken", lambda states: states[-1]),
    ],
)
def test_it_pools_as_the_model_says(score, translations, pooling, pool):
    expected = [recipes.cosine(row, pool=pool) for row in translations]
    scores = score(KIND, translations, tiny_models.embedding(pooling=pooling))
    assert scores.values == pytest.approx(expected, abs=1e-5)


def test_the_same_text_scores_one_and_an_empty_answer_zero(score):
    rows = [
        {"response": text, "reference": "東京は晴れです。"}
        for text in ("", "東京は晴れです。", " \t")
    ]
    assert score(KIND, rows).values == pytest.approx([0, 1, 0])
    assert score(KIND, rows[:1]).values == [0]


def test_all_of_a_long_text_counts(score, torch):
    # Each half is one token a word, and just fills the model's window.
    halves = [" ".join([word] * (tiny_models.EMBEDDING_WINDOW - 2)) for word in ("the", "b")]
    expected = torch.cosine_similarity(
        sum(map(recipes.embed, halves)), recipes.embed("no"), dim=0
    ).item()
    scores = score(KIND, [{"response": " ".join(halves), "reference": "no"}])
    assert scores.values == pytest.approx([expected], abs=1e-5)


@pytest.mark.parametrize(
    ("response", "kind", "cause"),
    [
        ("кот спит", "invalid_input", "cannot read 'кот спит'"),
        ("the " * (embedding.TOKEN_LIMIT + 1), "too_long", "'response' has 32,769 tokens"),
    ],
    ids=["unknown", "long"],
)
def test_text_that_it_cannot_take_fails_alone(score, response, kind, cause):
    scores = score(KIND, [{"response": text, "reference": "cat"} for text in (response, "cat")])
    assert scores.failures[0].kind == kind
    assert cause in scores.failures[0].message
    assert scores.values[1] == pytest.approx(1)


def test_a_pooling_that_is_not_built_is_refused(score, translations):
    with pytest.raises(RunError, match="its pooling is max"):
        score(KIND, translations, tiny_models.embedding(pooling="pooling_mode_max_tokens"))


def test_a_step_that_is_not_built_is_refused_not_skipped(score, translations, tmp_path):
    folder = tiny_models.copy_of(tiny_models.embedding(), tmp_path / "dense")
    modules = json.loads((folder / "modules.json").read_text())
    modules.append({"path": "2_Dense", "type": "sentence_transformers.models.Dense"})
    (folder / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(RunError, match="Transformer, Pooling, Dense"):
        score(KIND, translations, folder)
