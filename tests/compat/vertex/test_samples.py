"""What Google's samples do, and what is said where something given is not used."""

import json
import math
from pathlib import Path
from types import SimpleNamespace

import pytest

from steelyard import JobError
from steelyard.compat import vertex
from steelyard.compat.vertex import AutoraterConfig, CustomMetric, EvalTask, PairwiseMetric
from tests.support.rest import prefers_good

LOOK_UP = {"tool_name": "look_up", "tool_input": {"city": "Kobe"}}
TRIPS = {"prompt": ["Kobe", "Nara", "down"], "reference_trajectory": [[LOOK_UP]] * 3}
TEXTS = {"prompt": ["Where?"], "response": ["Kobe"], "reference": ["Kobe"]}


def agent(prompt):
    if prompt == "down":
        raise ValueError("No route.")
    steps = [{"tool_name": "look_up", "tool_input": {"city": prompt}}]
    return {"response": f"To {prompt}.", "predicted_trajectory": json.dumps(steps)}


class Engine:
    def query(self, *, input):
        said = agent(input)["response"]
        action = {"tool": "look_up", "tool_input": {"city": input}}
        step = {"kwargs": action} if input == "Kobe" else SimpleNamespace(**action)
        return {"output": said, "intermediate_steps": [[step, "found"]]}


@pytest.mark.parametrize("runnable", [agent, Engine()])
def test_a_runnable_is_run_and_its_trajectory_scored(runnable, caplog):
    size = CustomMetric("size", lambda row: {"size": len(row["response"])})
    stale = TRIPS | {"predicted_trajectory": [[LOOK_UP]] * 3}
    task = EvalTask(stale, ["trajectory_exact_match", size])
    result = task.evaluate(runnable=runnable, progress=False)
    table, summary = result.metrics_table, result.summary_metrics
    assert table["response"].tolist()[:2] == ["To Kobe.", "To Nara."]
    assert "Nara" in str(table["predicted_trajectory"][1])
    assert table["trajectory_exact_match/score"].tolist()[:2] == [1, 0]
    assert math.isnan(table["trajectory_exact_match/score"][2])
    assert table["failure"].tolist() == [0, 0, 1]
    assert (summary["failure/mean"], summary["size/mean"]) == (1 / 3, 8)
    assert summary["latency_in_seconds/mean"] >= 0
    assert "'predicted_trajectory' is not used" in caplog.text


def test_a_runnable_must_be_one():
    with pytest.raises(JobError, match="runnable is a int"):
        EvalTask(TRIPS, ["trajectory_recall"]).evaluate(runnable=3)


def test_a_pair_under_other_names_and_the_runs_notes(server, caplog):
    server.answer = prefers_good
    metric = PairwiseMetric("pair", "A: {answer_a}\nB: {answer_b}")
    mapping = {"answer_a": "baseline_model_response", "answer_b": "response"}
    data = {"response": ["GOOD"], "baseline_model_response": ["POOR"]}
    task = EvalTask(data, [metric], None, mapping, "", AutoraterConfig(sampling_count=1))
    result = task.evaluate(judge=server.judge(), progress=False)
    assert result.summary_metrics["pair/candidate_model_win_rate"] == 1
    assert [record.message[:34] for record in caplog.records] == [
        "sampling_count is 1, but a pair is"
    ]


@pytest.mark.parametrize(
    ("task", "call", "said"),
    [
        ({}, {}, None),
        ({"metric_column_mapping": {"referense": "prompt"}}, {}, "'referense' is not used"),
        ({}, {"prompt_template": "Say {reference}"}, "replaces the column 'prompt'"),
        (
            {"dataset": {"prompt": ["a"], "history": ["b"], "reference": ["a"]}},
            {"model": str.lower},
            "without the column 'history'",
        ),
    ],
)
def test_what_is_not_used_draws_a_warning(task, call, said, caplog):
    task = EvalTask(**{"dataset": TEXTS, "metrics": ["exact_match"]} | task)
    assert task.evaluate(progress=False, **call).summary_metrics["exact_match/mean"] == 1
    assert [said in record.message for record in caplog.records] == [True] * bool(said)


def test_a_name_that_is_not_offered_says_so_on_import_and_in_the_manual():
    with pytest.raises(ImportError, match="notebook_utils is not offered"):
        from steelyard.compat.vertex import notebook_utils  # noqa: F401
    with pytest.raises(ImportError, match="RubricBasedMetric is not offered"):
        from steelyard.compat.vertex.metrics import RubricBasedMetric  # noqa: F401
    page = (Path(__file__).parents[3] / "docs/from-vertex.md").read_text()
    assert [name for name in " ".join(vertex.NOT_OFFERED).split() if f"`{name}`" not in page] == []
