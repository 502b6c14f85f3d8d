"""The jobs in examples/ run, and give what their README says."""

import pytest

import steelyard
from tests.support import tiny_models
from tests.support.command import rows_of, values_of
from tests.support.data import ROOT

EXAMPLES = ROOT / "examples"


def summary_of(job, output, **settings):
    summary = steelyard.evaluate(
        job=EXAMPLES / job, output=output, progress=False, **settings
    ).summary
    assert not any(metric["failed"] for metric in summary["metrics"].values())
    return summary


@pytest.mark.parametrize(
    ("job", "count", "column", "fields"),
    [
        ("support/job-computed.yaml", 24, "topic", ("answer", "reference")),
        ("japanese/job.yaml", 12, "分類", ("回答", "正解")),
    ],
)
def test_a_computed_example(tmp_path, job, count, column, fields):
    summary = summary_of(job, tmp_path)
    rows = rows_of(summary)
    assert len(rows) == sum(one["rows"] for one in summary["slices"][column].values()) == count
    same = [row["input"][fields[0]] == row["input"][fields[1]] for row in rows]
    assert values_of(rows, "exact_match") == same
    assert 0 < summary["metrics"]["exact_match"]["mean"] < summary["metrics"]["f1"]["mean"] < 1


def test_the_judged_example_with_a_tiny_model_in_place_of_the_download(tmp_path):
    pytest.importorskip("transformers")
    judge = {"model": tiny_models.encoder_decoder()}
    rows = rows_of(summary_of("support/job.yaml", tmp_path, judge=judge))
    assert len(set(values_of(rows, "groundedness"))) == 24
    assert [row["input"]["grounded"] for row in rows].count(0) == 8


def test_the_readme_names_every_job():
    readme = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    assert all(f"run {job.relative_to(ROOT)}`" in readme for job in EXAMPLES.glob("*/job*.yaml"))
