"""Reuse, budgets, and which run a command continues."""

import json
import random

import pytest

from steelyard import JobError, RunError
from steelyard.models.limits.tokens import rough_tokens
from steelyard.storage.location import Location
from tests.support.command import command, write_job
from tests.support.data import write_jsonl
from tests.support.jobs import TONE, evaluate, graded_rows, right_scores, scores
from tests.support.judge_server import Text, error, usual_answer
from tests.support.judging import judged

PRICE = {"input": 1000, "output": 1000}


def test_a_later_run_pays_only_for_requests_that_it_has_not_seen(server, tmp_path):
    first = evaluate(graded_rows(40), tmp_path / "runs", judge=server.judge())
    rows = graded_rows(50)
    random.Random(0).shuffle(rows)
    for shard in range(3):
        write_jsonl(tmp_path / "data" / f"{shard}.jsonl", rows[shard::3])
    faster = server.judge(rpm=60_000, price=PRICE, retry_timeout=5)
    second = evaluate(tmp_path / "data", tmp_path / "runs", [TONE | {"name": "t"}], judge=faster)
    assert second.run_dir != first.run_dir
    assert len(server.calls) == 50
    usage = second.summary["usage"]
    assert (usage["calls"], usage["reused"]) == (10, 40)
    assert usage["cost"] == pytest.approx(sum(call.tokens for call in server.calls[40:]) / 1000)
    assert all(row["scores"]["t"]["value"] == row["id"] % 5 + 1 for row in second.rows())


def test_any_change_to_a_request_is_paid_for(server, tmp_path):
    changes = [
        {"judge": server.judge()},
        {"judge": server.judge(model="other")},
        {"judge": server.judge(temperature=0.5)},
        {"judge": server.judge(), "metrics": [TONE | {"template": "Grade {response}"}]},
        {"judge": server.judge(), "reuse": False},
    ]
    for count, change in enumerate(changes, 1):
        evaluate(graded_rows(2), tmp_path, **change)
        assert len(server.calls) == 2 * count


def test_equal_rows_are_paid_for_once(server, tmp_path):
    result = evaluate([{"response": "score=2"}] * 3000, tmp_path, judge=server.judge())
    assert (scores(result), len(server.calls)) == ([2] * 3000, 1)


def test_failures_are_asked_again_by_a_new_run_or_on_request(server, tmp_path):
    def refuse(*rows):
        refused = error(400, "content_filter")
        marks = [f"row {row} " for row in rows]
        server.answer = lambda c: refused if any(m in c.prompt for m in marks) else usual_answer(c)

    def run(**how):
        return evaluate(graded_rows(20), tmp_path, judge=server.judge(), **how)

    refuse(1, 12)
    assert run(run_id="first").exit_code == 3
    refuse(12)
    assert (run(run_id="first").exit_code, len(server.calls)) == (3, 20)
    assert (scores(run(run_id="second")).count("filtered"), len(server.calls)) == (1, 22)
    refuse()
    retried = run(run_id="first", retry_failed=True)
    assert (scores(retried), retried.exit_code, len(server.calls)) == (right_scores(20), 0, 23)
    with pytest.raises(JobError, match="needs the --run-id"):
        run(retry_failed=True)


def test_a_budget_stops_the_run_and_raising_it_continues(server, tmp_path):
    def run(budget):
        return evaluate(graded_rows(60), tmp_path, judge=server.judge(price=PRICE), budget=budget)

    with pytest.raises(RunError, match="budget of 2 is used up"):
        run(2)
    assert 1.8 < sum(call.tokens for call in server.calls) / 1000 <= 2
    result = run(100)
    assert scores(result) == right_scores(60)
    assert len(server.calls) == result.summary["usage"]["calls"] == 60
    assert len(list(tmp_path.glob("evaluation_*"))) == 1


def test_a_budget_needs_a_price(server, tmp_path):
    with pytest.raises(JobError, match="budget needs the price"):
        evaluate(graded_rows(1), tmp_path, judge=server.judge(), budget=1)


def test_a_run_id_is_refused_for_a_changed_job_or_input(server, tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", graded_rows(2))

    def run(judge, **settings):
        return evaluate(data, tmp_path / "runs", judge=judge, run_id="run", **settings)

    first = run(server.judge())
    assert run(server.judge(rpm=5, price=PRICE), budget=9, workers=2) == first
    with pytest.raises(JobError, match="different metrics or models"):
        run(server.judge(samples=2))
    with pytest.raises(JobError, match="different dataset settings"):
        run(server.judge(), limit=1)
    write_jsonl(data, graded_rows(2, start=2))
    with pytest.raises(JobError, match="different input"):
        run(server.judge())
    assert len(server.calls) == 2


def test_another_job_does_not_continue_an_unfinished_run(server, tmp_path):
    server.answer = lambda call: error(401, "invalid_api_key")
    with pytest.raises(RunError):
        evaluate(graded_rows(2), tmp_path, judge=server.judge())
    (unfinished,) = tmp_path.glob("evaluation_*")
    server.answer = usual_answer
    assert evaluate(graded_rows(3), tmp_path, judge=server.judge()).run_dir != str(unfinished)
    assert evaluate(graded_rows(2), tmp_path, judge=server.judge()).run_dir == str(unfinished)


def test_bundles_that_are_run_twice_duplicate_no_row_and_no_call(server, tmp_path):
    twice = ["--direct_runner_bundle_repeat=1"]
    result = evaluate(graded_rows(40), tmp_path, judge=server.judge(), beam_options=twice)
    assert (scores(result), result.summary["rows"]) == (right_scores(40), 40)
    assert len(server.calls) == 40


@pytest.mark.slow
def test_four_workers_pay_once_for_equal_rows(server, tmp_path):
    server.latency = 0.05
    rows = [{"response": row["response"]} for row in graded_rows(300)] * 10
    result = evaluate(rows, tmp_path, judge=server.judge(), workers=4)
    assert (scores(result), len(server.calls)) == (right_scores(300) * 10, 300)
    assert (result.summary["usage"]["calls"], result.summary["usage"]["reused"]) == (300, 2700)


def test_a_higher_output_limit_reuses_the_replies_that_were_whole(server, tmp_path):
    server.answer = lambda call: Text("Cut", "length" if "long" in call.prompt else None)
    for limit in (50, 5000, None):
        generate = {"model": server.judge(max_output_tokens=limit), "reuse": True}
        evaluate([{"prompt": "short"}, {"prompt": "long"}], tmp_path, [], generate=generate)
    assert [call.prompt for call in server.calls].count("short") == 1
    assert len(server.calls) == 4


def test_saved_replies_are_read_in_few_requests(server, tmp_path, monkeypatch):
    evaluate(graded_rows(600), tmp_path, judge=server.judge())
    reads = []
    for name in ("read", "open"):
        real = getattr(Location, name)
        monkeypatch.setattr(
            Location, name, lambda own, *a, real=real: reads.append(own) or real(own, *a)
        )
    assert (
        evaluate(graded_rows(600), tmp_path, judge=server.judge()).summary["usage"]["reused"] == 600
    )
    assert sum(read.name.endswith(".pack") for read in reads) <= 6


def test_plan_is_right_on_uneven_and_equal_rows(server, tmp_path):
    lengths = [900 if n % 1000 < 30 else 5 for n in range(30_000)]
    rows = [{"response": f"{n} " + "abc " * words} for n, words in enumerate(lengths)]
    write_jsonl(tmp_path / "rows.jsonl", rows + rows[:10_000])
    job = write_job(tmp_path, dataset="rows.jsonl", metrics=[TONE], judge=server.judge())
    planned = json.loads(command("plan", job, "--json").stdout)
    metric = judged(TONE)
    tokens = sum(rough_tokens(request) for row in rows for request in metric.requests(row))
    assert (planned["calls"], planned["input_tokens"]) == pytest.approx((30_000, tokens), rel=0.05)
