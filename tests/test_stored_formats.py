"""What users stored with format 1 must open, whole, in every later version.

tests/fixtures/format-1 was written by that version. Never regenerate it: add a migration instead.
"""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import steelyard
from steelyard.cli.main import app
from tests.support.command import comparable, rows_of
from tests.support.data import ROOT

STORED = ROOT / "tests" / "fixtures" / "format-1"
RUN = Path("runs", "first")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def printed(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def stored_summary():
    return json.loads((STORED / RUN / "summary.json").read_bytes())


def stored_rows():
    return rows_of({"run_dir": STORED / RUN})


def test_a_finished_run_opens():
    result = steelyard.Result.open(RUN)
    assert comparable(result.summary) == comparable(stored_summary())
    assert list(result.rows()) == stored_rows()
    assert result.to_pandas()["courtesy"].tolist() == [5, 4, 2, 5]
    assert printed("compare", RUN, RUN)["metrics"]["chrf"]["pairs"] == 3
    assert "first" in json.dumps(printed("runs", "runs"))
    assert "ありがとう" in Path(printed("report", RUN)["report"]).read_text(encoding="utf-8")


def test_its_job_file_still_means_that_run():
    assert printed("run", "job.yaml", "--run-id", "first")["usage"] == stored_summary()["usage"]


def test_an_unfinished_run_continues():
    (RUN / "_SUCCESS").unlink()
    (RUN / "summary.json").unlink()
    summary = printed("run", "job.yaml", "--run-id", "first")
    expected = comparable(stored_summary()) | {"notes": []}
    for group in (expected, *expected["slices"]["language"].values()):
        group["metrics"] = {name: own | {"skipped": 0} for name, own in group["metrics"].items()}
    assert comparable(summary) == expected


def test_saved_replies_and_the_library_serve_a_new_run():
    summary = printed("run", "job.yaml")
    assert (summary["usage"]["calls"], summary["usage"]["reused"]) == (0, 4)
    assert rows_of(summary) == stored_rows()


def test_it_serves_as_a_baseline():
    gates = [{"metric": "courtesy", "max_regression": 0, "slice": "language"}]
    gates += [{"metric": "usage", "statistic": "calls", "max_regression": 0}]
    summary = steelyard.evaluate(job="job.yaml", gates=gates, progress=False).summary
    assert summary["status"] == "passed"
    assert {Path(gate["baseline"]).name for gate in summary["gates"]} == {"first"}
