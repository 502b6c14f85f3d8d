import importlib.util
import pickle

import numpy as np
import pytest

from steelyard.core.errors import JobError
from steelyard.metrics.text import METRICS, routes
from steelyard.metrics.text.plain import PlainOverlap
from tests.support.scoring import inputs_of
from tests.support.text import metric, scores


def test_a_signature_names_every_setting_that_moves_a_score():
    assert metric("bleu").signature == "bleu|tokenizer:auto|smooth:exp|use_effective_order:true"
    assert metric("rouge").signature == metric("rouge_l_sum", name="other").signature
    metrics = [
        *(metric(type) for type in METRICS if type != "rouge"),
        *(metric(type, tokenizer="char") for type in ("f1", "bleu", "rouge_1", "rouge")),
        *(metric(type, use_stemmer=True) for type in ("rouge_1", "rouge_l", "rouge")),
        metric("rouge", split_summaries=True),
        metric("bleu", use_effective_order=False),
    ]
    assert len({one.signature for one in metrics}) == len(metrics)


def test_an_unknown_tokenizer_is_refused_with_the_choices():
    with pytest.raises(JobError, match=r"tokenizer.*'13a'.*not 'mecab'"):
        metric("bleu", tokenizer="mecab")


@pytest.mark.skipif(importlib.util.find_spec("mecab_ko"), reason="sacrebleu[ko] is installed")
def test_a_tokenizer_that_is_not_installed_names_its_package():
    with pytest.raises(JobError, match=r'pip install "sacrebleu\[ko\]"'):
        metric("bleu", tokenizer="ko-mecab").check()


def test_a_metric_that_has_scored_can_be_sent_to_a_worker():
    stemmed = metric("rouge_1", use_stemmer=True)
    rows = [{"response": "cats", "reference": "cat"}]
    stemmed.score(inputs_of(rows))
    assert pickle.loads(pickle.dumps(stemmed)).score(inputs_of(rows)).values.tolist() == [1]


def test_metrics_that_share_tokens_cut_a_batch_once(monkeypatch):
    cuts = []

    def route(pairs, tokenizer):
        cuts.append(tokenizer)
        return PlainOverlap(pairs, tokenizer)

    monkeypatch.setattr(routes, "_route", route)
    inputs = inputs_of([{"response": "a b\nc", "reference": "a c"}])
    for type in ("rouge_1", "rouge_2", "rouge_9", "rouge_l", "rouge_l_sum"):
        metric(type).score(inputs)
    assert len(cuts) == 1


@pytest.mark.parametrize("type", ["bleu", "chrf"])
def test_corpus_scores_are_one_for_each_line_of_counts(type):
    texts = ["a b c d e", "a b c d x", "x"]
    counts = scores(type, [{"response": text, "reference": texts[0]} for text in texts]).counts
    sums = np.array([counts[0], counts[:2].sum(0), counts.sum(0), 0 * counts[0]], dtype=float)
    together = metric(type).corpus_scores(sums).tolist()
    assert together == [metric(type).corpus_scores(line[np.newaxis])[0] for line in sums]
    assert 1 == together[0] > together[1] > together[2] > together[3] == 0
