import json

import pytest

import steelyard
from tests.support.command import command, write_job
from tests.support.data import write_jsonl

REGRESSION = {"metric": "exact_match", "max_regression": 0.1}


def rows(right):
    """Ten rows, of which the first five are on one topic."""
    return [
        {"id": n, "response": "yes" if n < right else "no", "reference": "yes", "topic": n // 5}
        for n in range(10)
    ]


@pytest.fixture
def night(tmp_path):
    def evaluate(run_id, right, gates=(REGRESSION,), **settings):
        settings = {"name": "nightly", "gates": list(gates), "run_id": run_id} | settings
        return steelyard.evaluate(
            rows(right), ["exact_match"], output=tmp_path / "runs", progress=False, **settings
        )

    return evaluate


def test_a_failed_gate_exits_4_and_says_which_and_by_how_much(tmp_path, night):
    night("good", 9, gates=())
    write_jsonl(tmp_path / "data.jsonl", rows(6))
    gates = [
        {"metric": "exact_match", "min": 0.5, "slice": "topic"},
        {"metric": "exact_match", "statistic": "ci_low", "min": 0.3},
        REGRESSION | {"baseline": "runs/good"},
    ]
    dataset = {"uris": "data.jsonl", "slices": ["topic"]}
    job = write_job(tmp_path, dataset=dataset, metrics=["exact_match"], gates=gates)
    done = command("run", job, "--json", "--run-id", "bad", exit_code=4)

    summary = json.loads(done.stdout)
    assert summary["status"] == "gate_failed"
    assert [gate["passed"] for gate in summary["gates"]] == [True, False, True, False]
    assert "exact_match mean for topic=1 is 0.2, which is 0.3 below the min of 0.5" in done.stderr
    assert "worse by 0.3, which is 0.2 over the max_regression of 0.1" in done.stderr
    assert (tmp_path / "runs/bad/_SUCCESS").exists()
    assert steelyard.evaluate(job=job, run_id="bad", progress=False).exit_code == 4


def test_each_night_is_held_against_the_last_that_passed(tmp_path, night):
    def held(*arguments, **settings):
        result = night(*arguments, **settings)
        [gate] = result.summary["gates"]
        return result.exit_code, gate["baseline"] and gate["baseline"].rpartition("/")[2]

    assert held("mon", 8) == (4, None)
    assert held("tue", 9) == (0, "mon")
    assert held("wed", 7) == (4, "tue")
    night("trial", 1, gates=(), limit=5)
    night("other", 1, gates=(), name="weekly")
    assert held("thu", 7) == (4, "tue")
    assert held("fri", 8) == (0, "tue")


def test_a_baseline_that_is_not_there_fails_the_gate(tmp_path, night):
    result = night("mon", 9, [REGRESSION | {"baseline": tmp_path / "absent"}])
    assert result.exit_code == 4
    assert "There is no run at" in result.summary["gates"][0]["message"]


def test_too_many_failures_outrank_a_gate_with_nothing_to_measure(tmp_path):
    def unsure(response):
        raise ValueError("No idea.")

    for allowed, exit_code in ((0.5, 3), (1, 4)):
        settings = {"gates": [{"metric": "unsure", "max": 1}], "max_failure_rate": allowed}
        result = steelyard.evaluate(rows(5), [unsure], output=tmp_path, progress=False, **settings)
        assert result.exit_code == exit_code
        assert result.summary["gates"][0]["message"] == "unsure mean has nothing to measure."


def test_a_gate_on_no_metric_is_refused_before_any_work(tmp_path, night):
    with pytest.raises(steelyard.JobError, match="Did you mean 'exact_match'"):
        night("mon", 9, [{"metric": "exact_mach", "min": 0.5}])
    assert not (tmp_path / "runs/mon").exists()
