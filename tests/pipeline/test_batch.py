"""The batch API, through OpenAI's SDK."""

import json
import signal

import pytest

from steelyard import JobError, RunError
from steelyard.models.providers import openai_batches
from steelyard.pipeline import batching
from steelyard.pipeline.left_batches import take_over_batches
from steelyard.storage.launch import Launch
from steelyard.storage.location import Location
from steelyard.storage.run_folder import RunFolder
from tests.support.batch_server import BatchServer
from tests.support.command import command, start, wait_until, write_job
from tests.support.data import write_jsonl
from tests.support.jobs import TONE, evaluate, graded_rows, right_scores, scores
from tests.support.judge_server import Text, error, usual_answer

PRICE = {"input": 0, "output": 25_000}
"""A reply costs 1."""


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(batching, "POLL_SECONDS", (0.01, 0.01))
    monkeypatch.setattr(openai_batches, "_LISTING_DELAY", 0)
    with BatchServer() as running:
        yield running


def run(server, tmp_path, rows=30, judge=(), **settings):
    judge = server.judge(batch=True, price=PRICE, **dict(judge))
    return evaluate(graded_rows(rows), tmp_path, judge=judge, **settings)


@pytest.mark.parametrize("provider", ["openai", "azure"])
def test_all_but_the_first_request_cost_half(server, tmp_path, monkeypatch, provider):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "key")
    refusal = error(400, "unsupported_value", "No temperature.")
    server.answer = lambda call: refusal if "temperature" in call.body else usual_answer(call)
    judge = {"provider": "azure", "base_url": server.root} if provider == "azure" else {}
    result = run(server, tmp_path, judge=judge)
    usage = result.summary["usage"]
    assert scores(result) == right_scores(30)
    assert (len(server.paid), len(server.billed), len(server.batches), server.files) == (
        1,
        29,
        1,
        {},
    )
    assert (usage["calls"], usage["reused"], usage["cost"]) == (30, 0, 1 + 29 / 2)
    assert (
        evaluate(graded_rows(30), tmp_path, judge=server.judge(**judge)).summary["usage"]["calls"]
        == 0
    )


def test_second_askings_and_expired_lines_follow(server, tmp_path):
    def answer(call):
        row = int(call.prompt.split("row ")[1].split()[0])
        if row == 99:
            return error(400, "content_filter")
        if row % 4 == 1 and "could not be read" not in call.prompt:
            return "Hmm."
        return (
            Text("", "length") if row % 4 == 2 and call.body["max_tokens"] < 2000 else row % 5 + 1
        )

    server.answer = answer
    server.expires = lambda line: len(server.batches) == 1 and "row 4" in json.dumps(line)
    assert scores(run(server, tmp_path, 100)) == [*right_scores(99), "filtered"]
    assert (len(server.batches), server.files) == (2, {})
    assert len(server.calls) <= 1 + 2 * batching.FEW


def test_generation_and_then_judging(server, tmp_path):
    rows = [{"prompt": row["response"]} for row in graded_rows(20)]
    model = server.judge(batch=True)
    result = evaluate(rows, tmp_path, judge=model, generate={"model": model, "repeats": 2})
    assert scores(result) == [score for score in right_scores(20) for _ in "12"]
    assert (len(server.calls), len(server.billed)) == (2, 39 + 19)


def test_a_create_whose_answer_was_lost_is_billed_once(server, tmp_path):
    server.lost_creates = 1
    assert scores(run(server, tmp_path)) == right_scores(30)
    assert len(server.batches) == 1


def test_a_full_queue_makes_smaller_batches(server, tmp_path):
    server.most_lines = 10
    assert scores(run(server, tmp_path)) == right_scores(30)
    assert (len(server.calls), len(server.billed), server.files) == (1, 29, {})


@pytest.mark.parametrize("step", range(1, 7))
def test_each_line_is_billed_once_wherever_the_command_dies(server, tmp_path, monkeypatch, step):
    steps = []

    def dying(real):
        def act(location, *data, **settings):
            if location.parent.name == "batches" or location.name.startswith("batch-"):
                steps.append(location)
            if len(steps) >= step:
                raise RunError("Killed.")
            real(location, *data, **settings)

        return act

    with monkeypatch.context() as patch:
        patch.setattr(Location, "write", dying(Location.write))
        patch.setattr(Location, "remove", dying(Location.remove))
        with pytest.raises(RunError):
            run(server, tmp_path)
    result = run(server, tmp_path)
    assert scores(result) == right_scores(30)
    prompts = [call.prompt for call in server.billed]
    assert (len(set(prompts)), server.files) == (len(prompts), {})
    assert len(prompts) >= 28


def test_a_budget_holds(server, tmp_path):
    with pytest.raises(RunError, match="budget"):
        run(server, tmp_path, 200, budget=40)
    assert 35 <= len(server.paid) + len(server.billed) / 2 <= 40


def test_ctrl_c_leaves_the_batch_and_cancelling_saves_its_work(server, tmp_path):
    write_jsonl(tmp_path / "rows.jsonl", graded_rows(21))
    job = write_job(
        tmp_path, dataset="rows.jsonl", metrics=[TONE], judge=server.judge(batch=True, price=PRICE)
    )
    planned = json.loads(command("plan", job, "--json").stdout)
    assert planned["cost"] == planned["cost_with_batch"] == planned["cost_without_batch"] / 2
    server.is_held = True
    running = start("run", job)
    wait_until(lambda: server.batches)
    running.send_signal(signal.SIGINT)
    assert "--cancel-batch" in running.communicate()[1]
    assert [batch["status"] for batch in server.batches.values()] == ["in_progress"]
    command("run", job, "--cancel-batch")
    assert (len(server.billed), server.files) == (10, {})
    assert json.loads(command("plan", job, "--json").stdout)["calls"] == 10


@pytest.mark.slow
def test_a_later_run_takes_over_an_open_batch_unless_its_command_is_alive(server, tmp_path):
    write_jsonl(tmp_path / "rows.jsonl", graded_rows(21))
    job = write_job(tmp_path, dataset="rows.jsonl", metrics=[TONE], judge=server.judge(batch=True))
    server.is_held = True
    first = start("run", job, "--run-id=monday")
    wait_until(lambda: list(tmp_path.glob("*/monday/_work/batches/*")) and server.batches)
    monday = RunFolder(Location.parse(next(tmp_path.glob("*/monday"))))
    tuesday, launch = RunFolder(monday.prefix / "copy"), Launch(monday.work, monday.prefix)
    tuesday.record.write(monday.record.read())
    clients = [order.client for order in openai_batches.stored_orders(monday.batches)]
    for _ in range(2):  # By the second time, the first command has nothing new to report.
        assert "paid twice" in "".join(take_over_batches(tuesday, launch, clients))

    first.kill()
    first.communicate()
    server.is_held = False
    assert "Taking over 1 batch" in command("run", job, "--run-id=tuesday").stderr
    command("run", job, "--run-id=monday")
    assert len(server.paid) + len(server.billed) == 21


def test_other_providers_are_refused(tmp_path):
    with pytest.raises(JobError, match=r"not gemini.*service_tier: flex"):
        evaluate(
            graded_rows(1), tmp_path, judge={"provider": "gemini", "model": "m", "batch": True}
        )
