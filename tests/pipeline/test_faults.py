"""Bugs and passing faults in a worker: what is retried, and what the user is shown."""

import re
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from steelyard import RunError
from steelyard.core.errors import StoreError
from steelyard.metrics.checks.length import METRICS
from steelyard.scoring import session
from steelyard.storage.location import Location
from steelyard.transforms import Evaluate
from tests.support.jobs import TONE, evaluate, graded_rows, right_scores, scores
from tests.support.judge_server import error, usual_answer


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr(session, "RETRY_WAITS", (0, 0, 0))


def test_a_bugs_traceback_is_kept_and_logged(tmp_path, monkeypatch, caplog):
    name, metric = next(iter(METRICS.items()))
    monkeypatch.setattr(metric, "score", lambda self, inputs: {}["k"])
    with caplog.at_level("INFO", "steelyard"), pytest.raises(RunError, match="KeyError") as raised:
        evaluate(graded_rows(3), tmp_path, [name])
    kept = Path(re.search(r"traceback is in (\S+)", str(raised.value))[1]).read_text()
    assert "test_faults.py" in kept
    assert kept in caplog.text


@pytest.mark.parametrize(("folder", "faults"), [("rows", 2), ("done", 2), ("status", 10**6)])
def test_a_passing_fault_of_the_store_costs_nothing(server, tmp_path, monkeypatch, folder, faults):
    write, failed = Location.write, []

    def flaky(location, data, durable=False):
        if location.parent.name == folder and len(failed) < faults:
            failed.append(location)
            raise StoreError("Try again.")
        write(location, data, durable)

    monkeypatch.setattr(Location, "write", flaky)
    assert scores(evaluate(graded_rows(8), tmp_path, judge=server.judge())) == right_scores(8)
    assert failed
    assert len(server.calls) == 8


def test_a_graph_that_stopped_runs_again_and_counts(server, tmp_path):
    pipeline = beam.Pipeline(FnApiRunner())
    rows = [*graded_rows(4), {"id": 9}]
    _ = pipeline | beam.Create(rows) | Evaluate([TONE], server.judge(), tmp_path)
    server.answer = lambda call: error(401, "invalid_api_key")
    with pytest.raises(Exception, match="refused the key"):
        pipeline.run()
    server.answer = usual_answer
    counters = pipeline.run().metrics().query()["counters"]
    counts = {own.key.metric.name: own.committed for own in counters}
    assert (counts["rows"], counts["failed_rows"], counts["calls"]) == (5, 1, 4)
