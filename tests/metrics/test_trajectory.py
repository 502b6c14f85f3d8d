import json

import pytest

from steelyard.core.errors import JobError
from steelyard.metrics.agents.trajectory import METRICS
from tests.support.data import public_rows
from tests.support.scoring import inputs_of

COMPARING = [name for name in METRICS if name != "trajectory_single_tool_use"]


def scores(metric, rows, **options):
    parsed = METRICS[metric].parse({"name": "m", "type": metric, **options})
    return parsed.score(inputs_of(rows))


def five(made, wanted):
    """exact, in order, any order, precision, recall: each a value or the kind of its failure."""
    rows = [{"predicted_trajectory": made, "reference_trajectory": wanted}]
    results = [scores(metric, rows) for metric in COMPARING]
    return [r.failures[0].kind if r.failures else r.values[0] for r in results]


def step(name, tool_input):
    return {"tool_name": name, "tool_input": tool_input}


def steps(names):
    return [step(name, {"n": 1}) for name in names]


@pytest.mark.parametrize(
    ("made", "wanted", "result"),
    [
        ("abc", "abc", [1, 1, 1, 1, 1]),
        ("axbc", "abc", [0, 1, 1, 3 / 4, 1]),
        ("cba", "abc", [0, 0, 1, 1, 1]),
        ("ax", "abc", [0, 0, 0, 1 / 2, 1 / 3]),
        ("aaa", "a", [0, 1, 1, 1 / 3, 1]),
        ("a", "aa", [0, 0, 0, 1, 1 / 2]),
        ("bab", "ab", [0, 1, 1, 2 / 3, 1]),
        ("", "", [1, 1, 1, 1, 1]),
        ("", "a", [0, 0, 0, 0, 0]),
        ("a", "", [0, 1, 1, 0, 1]),
    ],
)
def test_order_repeats_and_empty_lists(made, wanted, result):
    assert five(steps(made), steps(wanted)) == result
    assert five(json.dumps(steps(made)), {"tool_calls": steps(wanted)}) == result


@pytest.mark.parametrize(
    ("made", "wanted", "result"),
    [
        ([step("a", '{"y": 2.0, "x": 1}')], [step("a", {"x": 1, "y": 2})], 1),
        ([step("a", {"x": 1})], [step("a", {"x": 2})], 0),
        ([step("a", {"x": 1})], [step("a", {"x": True})], 0),
        ([step("a", "東京の天気")], [step("a", "東京の天気")], 1),
        ([step("a", "東京の天気")], [step("a", "大阪の天気")], 0),
        ([{"tool_name": "a", "tool_output": "done"}], [step("a", {})], 1),
        ([{"tool_input": {}}], [step("a", {})], 0),
        (None, [], "missing_input"),
        ([], "", "missing_input"),
        (str(steps("a")), steps("a"), 1),
        (["a"], steps("a"), "invalid_input"),
        (steps("a"), [{"tool_input": {}}], "invalid_input"),
    ],
)
def test_what_makes_two_calls_the_same(made, wanted, result):
    assert five(made, wanted) == [result] * 5


def test_a_conversation_gives_the_calls_of_all_its_turns():
    def asks(name):
        function = {"name": name, "arguments": '{"n": 1}'}
        return {"role": "assistant", "tool_calls": [{"type": "function", "function": function}]}

    answer = {"role": "tool", "name": "a", "content": "ok"}
    talk = [{"role": "user", "content": "Go."}, asks("a"), answer, asks("b")]
    assert five([*talk, {"role": "assistant", "content": "Done."}], steps("ab")) == [1] * 5


def test_single_tool_use_needs_a_name_and_no_reference():
    rows = [{"predicted_trajectory": steps(names)} for names in ("ab", "a", "")]
    assert list(scores("trajectory_single_tool_use", rows, tool_name="b").values) == [1, 0, 0]
    with pytest.raises(JobError, match="'tool_name' is required"):
        scores("trajectory_single_tool_use", rows)


def test_parallel_calls_of_bfcl():
    rows = [
        row | {"predicted_trajectory": row["response"], "reference_trajectory": row["reference"]}
        for row in public_rows("bfcl.jsonl")
        if row["category"].startswith("parallel")
    ]
    precision, recall = (scores(f"trajectory_{m}", rows) for m in ("precision", "recall"))
    assert not precision.failures
    perfect = [row for i, row in enumerate(rows) if precision.values[i] == recall.values[i] == 1]
    assert len(perfect) > 400
    # Its checker refuses the coefficients [6, -3, ...] for [6.0, -3.0, ...], which to us are equal.
    refused = [row["id"] for row in perfect if not row["bfcl_valid"]]
    assert refused == ["gpt-4o-mini-2024-07-18-FC/parallel_multiple_function_67"]
