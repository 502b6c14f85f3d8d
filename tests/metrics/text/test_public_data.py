"""Published and recorded scores of real texts."""

import json

import pytest
from rouge_score.rouge_scorer import RougeScorer

from steelyard.metrics.text import METRICS
from tests.support.data import public_file, public_rows
from tests.support.scoring import inputs_of
from tests.support.text import close_to, metric, score, scores


def corpus_percent(type, rows, **options):
    summed = scores(type, rows, **options).counts.sum(axis=0, keepdims=True)
    return 100 * metric(type, **options).corpus_scores(summed.astype(float))[0]


@pytest.mark.parametrize("pair", ["de-en", "en-ja"])
def test_wmt22_corpus_scores(pair, take_route):
    take_route("compiled")
    everything = public_rows(f"wmt22_{pair}.jsonl")
    published = json.loads(public_file("wmt22_expected.json").read_bytes())
    systems = [system for system in published if system["lang_pair"] == pair]
    assert len(systems) == 3
    for system in systems:
        rows = [row for row in everything if row["system"] == system["system"]]
        bleu = corpus_percent("bleu", rows, tokenizer=system["tokenizer"])
        assert bleu == close_to(system["bleu"])
        assert corpus_percent("chrf", rows) == close_to(system["chrf"])
        if pair == "de-en":
            assert corpus_percent("bleu", rows) == close_to(system["bleu"])
            rows = [row | {"reference": [row["reference"], row["reference_b"]]} for row in rows]
            assert corpus_percent("bleu", rows) == close_to(system["bleu_two_references"])


def test_every_summeval_row_has_rouge_scores_value(take_route):
    rows = public_rows("summeval.jsonl")
    assert len(rows) == 1600
    names = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL", "rouge": "rougeLsum"}
    scorer = RougeScorer(list(names.values()))
    theirs = [scorer.score(row["reference"], row["response"]) for row in rows]
    for route in ("plain", "compiled"):
        take_route(route)
        inputs = inputs_of(rows)
        for type, name in names.items():
            ours = metric(type, tokenizer="ascii").score(inputs).values.tolist()
            assert ours == close_to([one[name].fmeasure for one in theirs]), (route, type)


@pytest.mark.usefixtures("route")
def test_scores_recorded_from_vertex():
    recorded = [row for row in public_rows("vertex_recorded.jsonl") if row["metric"] in METRICS]
    assert len(recorded) == 96
    for row in recorded:
        type, given = row["metric"], row["input"]
        options = {} if type == "exact_match" else {"tokenizer": "vertex"}
        ours = score(type, given["prediction"], given["reference"], **options)
        assert ours == pytest.approx(row["value"], abs=row["tolerance"]), row["source"]
