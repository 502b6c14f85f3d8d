"""LLMBar (Zeng et al., 2024): its judges' recorded replies must give the paper's figures.

This tests reading, swapping and counting. It says nothing of our prompts. STEELYARD_TEST_ALL=1
replays all seven judges.
"""

import collections
import json
import os

import pytest

import steelyard
from tests.support.command import rows_of
from tests.support.data import public_file, public_rows
from tests.support.judge_server import JudgeServer, Text

TEMPLATE = "{id}\n{prompt}\nOutput (a): {baseline_model_response}\nOutput (b): {response}"
ALL_JUDGES = [
    *(f"{model}/{way}" for model in ("GPT-4", "ChatGPT", "LLaMA2") for way in ("Vanilla", "CoT")),
    "PaLM2/Vanilla",
]
# Each takes 838 calls. By default: one with bare verdicts, and one whose prose may hold none.
JUDGES = ALL_JUDGES if os.environ.get("STEELYARD_TEST_ALL") else ["GPT-4/Vanilla", "ChatGPT/CoT"]
# The paper read a verdict into a reply that was cut off, and into "neither is better".
REFUSED = {"GPTInst/51/ChatGPT/CoT/1", "GPTInst/82/LLaMA2/CoT/1"}


@pytest.fixture(scope="module")
def replies():
    """By judge, row and whether the pair was swapped."""
    lines = public_rows("llmbar_judge_replay.jsonl")
    return {(f"{r['judge']}/{r['strategy']}", r["row_id"], r["swapped"]): r for r in lines}


@pytest.fixture(scope="module")
def run(replies, tmp_path_factory):
    pairs = {row["id"]: row for row in public_rows("llmbar.jsonl")}

    def replay(call):
        asked = call.body["messages"][-1]["content"]
        pair = pairs[asked.partition("\n")[0]]
        swapped = not asked.startswith(TEMPLATE.format(**pair))
        reply = replies[call.body["model"], pair["id"], swapped]
        return Text(reply["raw"], reply["finish_reason"])

    metrics = [
        {"name": judge, "type": "pairwise", "template": TEMPLATE, "judge": {"model": judge}}
        for judge in JUDGES
    ]
    with JudgeServer(replay) as server:
        summary = steelyard.evaluate(
            public_file("llmbar.jsonl"),
            metrics,
            server.judge(),
            tmp_path_factory.mktemp("runs"),
            slices=["subset"],
            progress=False,
        ).summary
    by_subset = collections.defaultdict(list)
    for row in rows_of(summary):
        by_subset[row["input"]["subset"]].append(row)
    return summary["slices"]["subset"], by_subset


@pytest.mark.parametrize("judge", JUDGES)
def test_the_papers_accuracy_and_agreement(run, replies, judge):
    slices, rows = run
    published = json.loads(public_file("llmbar_expected.json").read_bytes())
    figures = [one for one in published if f"{one['judge']}/{one['strategy']}" == judge]
    assert len(figures) == len(rows) == 5
    for paper in figures:
        summary = slices[paper["subset"]]["metrics"][judge]
        right, agreed = 0, summary["position_consistency"] * summary["scored"]
        for row in rows[paper["subset"]]:
            gold, value = row["input"]["human_choice"], row["scores"][judge]["value"]
            both = [replies[judge, row["id"], swapped] for swapped in (False, True)]
            choices = [reply["recorded_choice"] for reply in both]
            assert (value is None) == (None in choices or both[1]["id"] in REFUSED)
            if value is not None:
                right += value if gold == "CANDIDATE" else 1 - value
                continue
            # We fail a row if either order has no verdict. The paper counts the other order.
            right += choices.count(gold) / 2
            agreed += choices[0] == choices[1]
        assert 100 * right / paper["n"] == pytest.approx(paper["accuracy"])
        assert 100 * agreed / paper["n"] == pytest.approx(paper["agreement"])
