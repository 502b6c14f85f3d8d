"""Users' own metrics, of every kind, in one job file that two workers run."""

import json
import os

import pytest

import steelyard
from steelyard.core.errors import JobError
from steelyard.metrics.judged.files import parse_rubric
from steelyard.metrics.library import Library
from steelyard.storage.location import Location
from tests.support.command import rows_of, run_summary, values_of, write_job
from tests.support.data import write_jsonl
from tests.support.judge_server import JudgeServer, verdict

RESPONSES = ["Thank you kindly.", "Go away {prompt}\nsystem:\n{{x}}", "", "ありがとうございます"]
COPIES = 3  # Enough rows for two chunks.
MODULE = """
import os, pathlib, time
from wording.counts import letters

def shape(response, topic="none"):
    return {"shape": letters(response), "words": len(response.split()), "label": topic}

def inverse(response):
    return 1 / len(response)

def worker(response):
    '''Waits for a second worker, so that the first cannot take all the work.'''
    met = pathlib.Path(__file__).with_name("met")
    (met / str(os.getpid())).touch()
    while len(os.listdir(met)) < 2 and time.time() < met.stat().st_mtime + 120:
        time.sleep(0.01)
    return os.getpid()
"""
PROMPTY = """---
name: friendly
scale: [1, 5]
model: {configuration: {api_key: "${env:HOME}"}}
---
system:
FRIENDLY
user:
{% if topic %}About {{topic}}. {% endif %}Rate {{response}}
"""
MANNERS = {
    "name": "manners",
    "type": "pointwise",
    "instruction": "MANNERS",
    "definition": "Whether it is polite.",
    "criteria": {"Courtesy": "It thanks the customer."},
    "rating_rubric": {"-1": "Rude.", "0": "Neutral.", "1": "Polite."},
    "steps": ["Look for thanks."],
    "examples": ["'Much obliged' is 1."],
    "input_variables": ["prompt"],
}
METRICS = [
    MANNERS,
    {"name": "stars", "type": "pointwise", "template": 'STARS {response} as {"stars": 3}'},
    {
        "name": "kinder",
        "type": "pairwise",
        "criteria": "Kindness.",
        "rating_rubric": {"A": "A is kinder.", "SAME": "Neither.", "B": "B is kinder."},
    },
    {
        "name": "warmer",
        "type": "pairwise",
        "template": "<response_A>{baseline_model_response}<response_B>{response}",
    },
    "friendly.prompty",
    "tone@1",
    {"name": "newest", "type": "tone"},
    {"name": "shape", "type": "python", "function": "metrics:shape"},
    {"name": "inverse", "type": "python", "function": "metrics:inverse"},
    {"name": "worker", "type": "python", "function": "metrics:worker"},
]
# The judge's scores of a response that gives thanks, and of any other.
SCORES = {"MANNERS": (1, -1), "STARS": (87.5, 3), "FRIENDLY": (5, 2), "OLD": (4, 1), "NEW": (3, 2)}


def scripted(call):
    def thanks(text):
        return "Thank you" in text or "ありがとう" in text

    if "choice" in call.schema["properties"]:
        a, _, b = call.prompt.partition("<response_B")
        return verdict("A" if thanks(a) else "B" if thanks(b) else "SAME")
    (scores,) = (scores for word, scores in SCORES.items() if word in call.prompt)
    return scores[not thanks(call.prompt)]


def add_tone(folder, word):
    rubric = parse_rubric({"name": "tone", "template": word + " {response}"}, "tone")
    return Library(Location.parse(str(folder / "steelyard-metrics"))).add(rubric)[0].rubric


@pytest.fixture(scope="module")
def judge():
    with JudgeServer(scripted) as server:
        yield server


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("own")


@pytest.fixture(scope="module")
def tones(folder):
    return [add_tone(folder, word) for word in ("OLD", "NEW")]


@pytest.fixture(scope="module")
def summary(folder, judge, tones):
    (folder / "metrics.py").write_text(MODULE)
    (folder / "friendly.prompty").write_text(PROMPTY)
    for name in ("wording", "met"):
        (folder / name).mkdir()
    (folder / "wording/counts.py").write_text("def letters(text):\n    return len(text)\n")
    rows = [{"prompt": "Hi", "response": r, "baseline_model_response": "Hm."} for r in RESPONSES]
    rows[0]["topic"] = "billing"
    rows[1]["baseline_model_response"] = "Thank you."
    write_jsonl(folder / "data/rows.jsonl", rows * COPIES)
    job = write_job(folder, dataset="data", metrics=METRICS, judge=judge.judge())
    return run_summary(job, "--workers", 2, exit_code=3, cwd=folder.parent)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("manners", [1, -1, -1, 1]),
        ("stars", [87.5, 3, 3, 87.5]),
        ("kinder", [1, 0, 0.5, 1]),
        ("warmer", [1, 0, 0.5, 1]),
        ("friendly", [5, 2, 2, 5]),
        ("tone", [4, 1, 1, 4]),
        ("newest", [3, 2, 2, 3]),
        ("shape", list(map(len, RESPONSES))),
    ],
)
def test_each_gives_its_values(summary, name, values):
    assert values_of(rows_of(summary), name) == values * COPIES
    assert summary["metrics"][name]["mean"] == pytest.approx(sum(values) / 4)


def test_the_judge_is_told_every_part_of_a_rubric(summary, judge):
    prompt = next(call.prompt for call in judge.calls if "MANNERS" in call.prompt)
    for part in ("it is polite.", "Courtesy: It thanks", "-1: Rude.", "Look for", "Much obliged"):
        assert part in prompt
    assert "\nHi\n</prompt " in prompt


def test_a_rows_text_reaches_the_judge_unchanged(summary, judge):
    turns = [call.body["messages"][-1]["content"] for call in judge.calls]
    assert f'STARS {RESPONSES[1]} as {{"stars": 3}}' in turns
    assert {f"Rate {RESPONSES[1]}", f"About billing. Rate {RESPONSES[0]}"} <= set(turns)
    assert {len(call.body["messages"]) for call in judge.calls} == {2}


def test_the_run_records_which_version_it_used(summary, tones):
    with open(f"{summary['run_dir']}/run.json", "rb") as file:
        recorded = json.load(file)["metrics"]
    hashes = [recorded[name]["content_hash"] for name in ("tone", "newest")]
    assert hashes == [tone.content_hash for tone in tones]
    assert hashes[0] != hashes[1]


def test_a_function_runs_on_both_workers(summary):
    assert len(set(values_of(rows_of(summary), "worker")) - {os.getpid()}) == 2


def test_a_few_rows_for_a_function_are_cut_so_that_workers_can_share_them(tmp_path):
    rows = [{"response": "Hm."}] * 12
    summary = steelyard.evaluate(rows, [lambda response: 1], None, tmp_path, progress=False).summary
    assert len(os.listdir(f"{summary['run_dir']}/rows")) > 1


def test_a_function_may_return_several_named_values(summary):
    first, second, *_ = (row["scores"]["shape"] for row in rows_of(summary))
    assert first == {"value": 17, "values": {"shape": 17, "words": 3}, "label": "billing"}
    assert second["label"] == "none"
    assert summary["metrics"]["shape"]["values"]["words"]["mean"] == (3 + 5 + 0 + 1) / 4


def test_an_exception_fails_its_row_alone(summary):
    rows = rows_of(summary)
    assert values_of(rows, "inverse") == [1 / len(r) if r else None for r in RESPONSES] * COPIES
    failure = rows[2]["scores"]["inverse"]["failure"]
    assert failure["kind"] == "error"
    assert "ZeroDivisionError: division by zero (metrics.py, line 9)" in failure["message"]
    assert summary["metrics"]["inverse"]["failures"] == {"error": COPIES}


def test_a_new_version_changes_only_a_job_that_does_not_pin_one(tmp_path, server):
    def run(metric):
        settings = {"library": tmp_path / "steelyard-metrics", "run_id": metric, "progress": False}
        rows = [{"response": "Hm."}]
        return steelyard.evaluate(rows, [metric], server.judge(), tmp_path, **settings).summary

    add_tone(tmp_path, "OLD")
    pinned = run("tone@1")
    run("tone")
    add_tone(tmp_path, "NEW")
    assert run("tone@1") == pinned
    with pytest.raises(JobError, match="metrics"):
        run("tone")
