"""Published and recorded scores of real texts, from the real command with two workers."""

import json

import pytest
from rouge_score.rouge_scorer import RougeScorer

from tests.support.command import rows_of, run_summary, values_of, write_job
from tests.support.data import public_file, public_rows, write_jsonl
from tests.support.text import close_to


def run_on_two_workers(folder, dataset, metrics, **settings):
    job = write_job(folder, dataset=dataset, metrics=metrics, **settings)
    summary = run_summary(job, "--workers", 2)
    # One part would have gone to one worker.
    assert len(list(folder.glob("runs/*/rows/part-*"))) > 1
    return summary


def published(pair):
    systems = json.loads(public_file("wmt22_expected.json").read_bytes())
    return {system["system"]: system for system in systems if system["lang_pair"] == pair}


def corpus_percents(summary, metric):
    systems = summary["slices"]["system"].items()
    return {name: 100 * own["metrics"][metric]["corpus"] for name, own in systems}


def assert_published(summary, metric, pair, figure):
    expected = {name: system[figure] for name, system in published(pair).items()}
    assert len(expected) == 3
    assert corpus_percents(summary, metric) == close_to(expected)


def test_wmt22_german_to_english(tmp_path):
    rows = public_rows("wmt22_de-en.jsonl")
    rows = [row | {"both": [row["reference"], row["reference_b"]]} for row in rows]
    dataset = {"uris": str(write_jsonl(tmp_path / "rows.jsonl", rows)), "slices": ["system"]}
    both = {"name": "bleu_both", "type": "bleu", "columns": {"reference": "both"}}
    summary = run_on_two_workers(tmp_path, dataset, ["bleu", "chrf", both])
    assert_published(summary, "bleu", "de-en", "bleu")
    assert_published(summary, "chrf", "de-en", "chrf")
    assert_published(summary, "bleu_both", "de-en", "bleu_two_references")


def test_wmt22_english_to_japanese(tmp_path):
    dataset = {"uris": str(public_file("wmt22_en-ja.jsonl")), "slices": ["system"]}
    metrics = [{"name": "bleu", "type": "bleu", "tokenizer": "char"}, "chrf"]
    summary = run_on_two_workers(tmp_path, dataset, metrics)
    assert_published(summary, "bleu", "en-ja", "bleu")
    assert_published(summary, "chrf", "en-ja", "chrf")


@pytest.mark.slow
def test_every_summeval_row_has_rouge_scores_value(tmp_path):
    names = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL", "rouge": "rougeLsum"}
    metrics = [{"name": name, "type": name, "tokenizer": "ascii"} for name in names]
    rows = rows_of(run_on_two_workers(tmp_path, str(public_file("summeval.jsonl")), metrics))
    scorer = RougeScorer(list(names.values()))
    given = public_rows("summeval.jsonl")
    theirs = [scorer.score(row["reference"], row["response"]) for row in given]
    assert len(rows) == 1600
    for ours, name in names.items():
        assert values_of(rows, ours) == close_to([one[name].fmeasure for one in theirs]), ours


def test_the_scores_recorded_from_vertex(tmp_path):
    recorded = public_rows("vertex_recorded.jsonl")
    cases = [case for case in recorded if case["metric"] not in ("comet", "metricx")]
    assert len(cases) == 120
    metrics = [
        {"name": name, "type": name, "tokenizer": "vertex"}
        if name.startswith(("bleu", "rouge"))
        else name
        for name in sorted({case["metric"] for case in cases})
    ]
    columns = {"response": "input.prediction", "reference": "input.reference"}
    dataset = {"uris": str(write_jsonl(tmp_path / "cases.jsonl", cases)), "columns": columns}
    # Every metric meets every row, and the tool metrics refuse the rows of prose.
    rows = rows_of(run_on_two_workers(tmp_path, dataset, metrics, max_failure_rate=1))
    for case, row in zip(cases, rows, strict=True):
        ours = row["scores"][case["metric"]]["value"]
        # The service rounds its tool scores.
        ours = round(ours, 2) if case["metric"].startswith("tool_") else ours
        assert ours == pytest.approx(case["value"], abs=case["tolerance"]), case["source"]
