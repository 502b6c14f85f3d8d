import pytest

from steelyard.core.errors import JobError
from steelyard.core.job import Gate
from steelyard.results.gates.outcomes import check_gates
from tests.support.stored_runs import store_run
from tests.support.tallies import UNPARSED, Given, given

REGRESSION = {"metric": "m", "max_regression": 0.1}


def outcomes(path, results, gate, metric=None, **record):
    result = store_run(path, results, metric, gates=[{"metric": "m"} | gate], **record)
    assert result.exit_code == (0 if all(g["passed"] for g in result.summary["gates"]) else 4)
    return result.summary["gates"]


@pytest.mark.parametrize(
    ("gate", "passed", "message"),
    [
        ({"min": 0.5}, True, "m mean is 0.5, which meets the min of 0.5."),
        ({"min": 0.6}, False, "m mean is 0.5, which is 0.1 below the min of 0.6."),
        ({"statistic": "max", "max": 0.5}, False, "m max is 0.75, which is 0.25 above the max"),
        ({"statistic": "ci_low", "min": 0.4}, False, "m ci_low is 0, which is 0.4 below"),
        ({"statistic": "bounds_low", "min": 0.3}, True, "m bounds_low is 0.375,"),
        ({"statistic": "failure_rate", "max": 0.2}, False, "m failure_rate is 0.25,"),
    ],
)
def test_fixed_limits(tmp_path, gate, passed, message):
    [found] = outcomes(tmp_path, [0.25, 0.5, 0.75, UNPARSED], gate)
    assert found["passed"] is passed
    assert found["message"].startswith(message)


@pytest.mark.parametrize(
    ("results", "gate"),
    [
        ([UNPARSED], {"max": 1}),
        ([UNPARSED], {"statistic": "defects", "max": 0}),
        ([], {"statistic": "failed", "max": 0}),
        ([1.0], {"statistic": "ci_low", "min": 0}),
        ([1.0], {"slice": "s=absent", "min": 0}),
        ([1.0], {"metric": "m.absent", "min": 0}),
    ],
)
def test_a_gate_with_nothing_to_measure_fails(tmp_path, results, gate):
    [found] = outcomes(tmp_path, results, gate, given(kind="defect", defect_at=1), slices=["s"])
    assert not found["passed"]
    assert "nothing to measure" in found["message"]


def test_a_gate_for_each_slice(tmp_path):
    rows = [{"s": "en"}, {"s": "日本語"}]
    found = outcomes(tmp_path, [0.9, 0.2], {"slice": "s", "min": 0.5}, rows=rows, slices=["s"])
    assert [(g["slice"]["value"], g["passed"]) for g in found] == [("en", True), ("日本語", False)]


def test_a_gate_covers_every_variant(tmp_path):
    metrics = [given("old/m", "old"), given("new/m", "new")]
    found = outcomes(tmp_path, {"old/m": [0.9], "new/m": [0.2]}, {"min": 0.5}, metrics)
    assert [(g["metric"], g["passed"]) for g in found] == [("old/m", True), ("new/m", False)]


@pytest.mark.parametrize(
    ("direction", "before", "after", "passed"),
    [
        ("higher", [0.8], [0.7], True),
        ("higher", [0.8], [0.69], False),
        ("lower", [0.8], [0.2], True),
        ("lower", [0.2], [0.8], False),
        ("zero", [-2.0], [1.0], True),
        ("zero", [0.0, 0.0], [-2.0, 2.0], False),
    ],
)
def test_a_regression_knows_which_way_is_worse(tmp_path, direction, before, after, passed):
    metric = given(scale=None, direction=direction)
    baseline = store_run(tmp_path / "a", before, metric).run_dir
    [found] = outcomes(tmp_path / "b", after, REGRESSION | {"baseline": baseline}, metric)
    assert found["passed"] is passed


def test_the_baseline_is_the_latest_passed_full_run_of_the_name(tmp_path):
    store_run(tmp_path / "older", [0.1])
    store_run(tmp_path / "chosen", [0.9])
    store_run(tmp_path / "failed", [0.2], gates=[REGRESSION])
    store_run(tmp_path / "partial", [0.2], partial=True)
    store_run(tmp_path / "another job", [0.2], name="other")
    store_run(tmp_path / "unfinished", [0.2])
    (tmp_path / "unfinished" / "_SUCCESS").unlink()
    (tmp_path / "no run").mkdir()
    [found] = outcomes(tmp_path / "new", [0.5], REGRESSION)
    assert found["baseline"] == str(tmp_path / "chosen")
    assert "worse by 0.4, which is 0.3 over the max_regression of 0.1" in found["message"]


def test_the_first_run_fails_but_becomes_the_baseline(tmp_path):
    [first] = outcomes(tmp_path / "a", [0.5], REGRESSION)
    [second] = outcomes(tmp_path / "b", [0.5], REGRESSION)
    assert (first["passed"], second["passed"]) == (False, True)


def test_a_baseline_measured_otherwise_is_no_baseline(tmp_path):
    store_run(tmp_path / "a", [0.1], Given(name="m", type="another"))
    [found] = outcomes(tmp_path / "b", [0.5], REGRESSION)
    assert not found["passed"]
    assert "other settings" in found["message"]


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"metric": "blue", "min": 0}, "no metric is named 'blue'. Did you mean 'bleu'"),
        ({"statistic": "defect_rate", "max": 0}, "bleu has no statistic 'defect_rate'.*corpus"),
        ({"slice": "sytem", "min": 0}, "'sytem' is not in dataset.slices. Did you mean 'system'"),
        ({"min": 2, "max": 1}, "min 2 is above max 1"),
        ({"statistic": "std", "max_regression": 0}, "'std' has no better or worse way"),
        ({"max_regression": 0}, "max_regression needs a baseline path, or a job `name`"),
    ],
)
def test_a_gate_that_could_never_pass_is_refused(gate, message):
    gates = [Gate(metric="bleu", statistic="corpus_ci_low", min=0, slice="system=A")]
    gates.append(Gate(**{"metric": "bleu"} | gate))
    with pytest.raises(JobError, match=f"^gates.1: {message}"):
        check_gates(gates, {"bleu": given(kind="corpus").traits}, ["system"], named=False)
