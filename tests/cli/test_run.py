"""`steelyard run` and `steelyard plan`."""

import json
import os
import pty
import subprocess

import pytest
from typer.testing import CliRunner

from steelyard import JobError
from steelyard.cli.main import app
from tests.support.command import COMMAND, command, rows_of, write_job
from tests.support.data import write_jsonl
from tests.support.jobs import TONE, graded_rows

ROWS = [
    {"system": "甲", "answer": "a b", "label": "a b"},
    {"system": "\x1b[31m乙", "answer": "a b", "label": "c d"},
]
FLAGS = ["--input", "data.jsonl", "--metric", "f1", "--map", "reference=label"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(tmp_path, monkeypatch):
    write_jsonl(tmp_path / "data.jsonl", ROWS)
    monkeypatch.chdir(tmp_path)


def printed(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def test_flags_suffice_and_the_output_is_a_table_with_no_noise():
    done = command("run", *FLAGS, "--slice", "system")
    notes = [line for line in done.stderr.splitlines() if " of about " not in line]
    assert notes == ["Using the column 'answer' as response."]
    assert "0.5000" in done.stdout
    assert "\\x1b[31m乙" in done.stdout
    assert "Passed. 2 rows in" in done.stdout


def test_a_terminal_that_lacks_a_character_gets_an_escape():
    done = command(
        "run", *FLAGS, "--slice", "system", env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert "\\u7532" in done.stdout


def test_json_is_alone_on_stdout_and_a_failed_gate_exits_4(tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "metrics.py").write_text(
        "def loud(response):\n    print('hi')\n    return 0"
    )
    job = write_job(
        tmp_path / "job",
        dataset="../data.jsonl",
        metrics=[{"name": "loud", "type": "python", "function": "metrics:loud"}],
        gates=[{"metric": "loud", "min": 1}],
    )
    done = command("run", job, "--json", "--run-id", "night", exit_code=4)
    stored = (tmp_path / "job" / "runs" / "night" / "summary.json").read_text()
    assert json.loads(done.stdout) == json.loads(stored)
    assert "Gate failed" in done.stderr


def test_a_terminal_gets_a_progress_bar(server, tmp_path):
    write_jsonl(tmp_path / "data.jsonl", graded_rows(20))
    judge = server.judge(rpm=600, price={"input": 1, "output": 1})
    job = write_job(tmp_path, dataset="data.jsonl", metrics=[TONE], judge=judge)
    ours, theirs = pty.openpty()
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "160"}
    with subprocess.Popen([*COMMAND, "run", job], stdout=theirs, stderr=theirs, env=terminal):
        os.close(theirs)
        shown = b""
        while b"Passed" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert all(word in shown.decode() for word in ("━", "a second", "left", "calls", "cost"))


def test_an_invalid_job_exits_2_with_one_message():
    done = command("run", *FLAGS[:4], "--map", "reference=gold", exit_code=2)
    assert done.stdout == ""
    assert done.stderr.count("\n") == 1
    assert "'gold'" in done.stderr
    assert "system, answer, label" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*FLAGS, "--metric", "blue"], "Did you mean 'bleu'"),
        ([*FLAGS, "--slice", "sytem"], "Did you mean 'system'"),
        ([*FLAGS, "--map", "reference"], "takes FIELD=COLUMN"),
        ([*FLAGS, "--worker", "2"], "knows the option '--worker'"),
        ([*FLAGS, "--api_key=secret"], "knows the option '--api_key'\\. "),
        ([*FLAGS, "--num_workers=many"], "num_workers"),
        ([*FLAGS, "--runner", "NoRunner"], "no runner 'NoRunner'"),
        ([*FLAGS, "--workers", "0"], "1 or more"),
        ([*FLAGS, "--no-wait"], "--no-wait is for"),
        ([*FLAGS, "--run-id", "../out"], "cannot name a folder"),
        ([*FLAGS, "--retry-failed", "--run-id", "typo"], "there is no run .*typo"),
        ([*FLAGS, "--rpm", "5"], "no judge"),
        ([*FLAGS, "--metric", "fluency"], "judge"),
        (FLAGS[:4], "needs 'reference'"),
        (FLAGS[:2], "no metrics"),
        (FLAGS[2:], "no dataset"),
        (["--input", "date.jsonl", *FLAGS[2:]], "data.jsonl"),
        (["job.yaml"], "no job file"),
        (["data.jsonl"], "Give it as --input"),
    ],
)
def test_what_is_wrong_is_named_before_anything_is_written(tmp_path, words, message):
    with pytest.raises(JobError, match=message):
        printed("run", *words)
    assert os.listdir(tmp_path) == ["data.jsonl"]


def test_an_unknown_key_of_a_job_is_an_error(tmp_path):
    with pytest.raises(JobError, match=r"Unknown key 'metric'\. Did you mean 'metrics'"):
        printed("run", write_job(tmp_path, dataset="data.jsonl", metric=["f1"]))


def test_flags_replace_the_jobs_lists_and_beam_options_go_anywhere(tmp_path):
    job = write_job(tmp_path, dataset={"uris": "other.jsonl"}, metrics=["bleu", "chrf"])
    summary = printed("run", "--runner", "DirectRunner", job, *FLAGS, "--project", "p")
    assert list(summary["metrics"]) == ["f1"]
    assert [row["id"] for row in rows_of(summary)] == ["data.jsonl:1", "data.jsonl:2"]


def test_plan_foretells_a_run_and_calls_nothing(server, tmp_path):
    write_jsonl(tmp_path / "data.jsonl", [*graded_rows(30), {"id": "no response"}])
    judge = server.judge(samples=2, rpm=6000, price={"input": 2, "output": 10})
    job = write_job(tmp_path, dataset="data.jsonl", metrics=[TONE], judge=judge)
    plan = printed("plan", job, "--rpm", 60)
    assert not server.calls
    assert not (tmp_path / "runs").exists()
    assert (plan["rows"], plan["calls"], round(plan["seconds"])) == (31, 60, 62)
    assert plan["cost"] == pytest.approx((2 * plan["input_tokens"] + 10 * 60 * 150) / 1e6, rel=1e-3)
    assert "Rate row 0 score=1" in plan["sample_prompt"]

    usage = printed("run", job, "--limit", 20)["usage"]
    assert plan["input_tokens"] * 2 / 3 == pytest.approx(usage["input_tokens"], rel=0.3)
    later = printed("plan", job)
    assert (usage["calls"], later["calls"], later["reused"]) == (40, 20, 40)
    assert printed("plan", job, "--no-reuse")["calls"] == 60


def test_plan_counts_generation_and_the_judging_of_it(server, tmp_path):
    generate = {"model": server.judge(model="writer"), "prompt_template": "Say {label}"}
    job = write_job(
        tmp_path, dataset="data.jsonl", metrics=[TONE], judge=server.judge(), generate=generate
    )
    shown = CliRunner().invoke(app, ["plan", str(job)]).stdout
    for line in ("Calls:   4", "2 to openai:writer", "2 to openai:judge", "Rate [generated text]"):
        assert line in shown


def test_flags_name_the_id_and_the_cluster():
    summary = printed("run", *FLAGS, "--id", "system", "--cluster", "label")
    assert [row["id"] for row in rows_of(summary)] == [row["system"] for row in ROWS]
    assert summary["metrics"]["f1"]["clusters"] == 2


@pytest.mark.parametrize("flag", ["--limit", "--sample"])
def test_a_plan_counts_only_the_rows_that_are_chosen(tmp_path, server, flag):
    write_jsonl(tmp_path / "data.jsonl", graded_rows(60))
    job = write_job(tmp_path, dataset="data.jsonl", metrics=[TONE], judge=server.judge())
    planned = printed("plan", job, flag, 5)
    assert (planned["rows"], planned["calls"]) == (5, 5)
