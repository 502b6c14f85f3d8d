"""One quota for the whole job. How fully it is used is measured in benchmarks/judges.py."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.jobs import TONE, evaluate, graded_rows, right_scores, scores

pytestmark = pytest.mark.slow


def test_four_workers_and_two_metrics_keep_to_one_rpm(server, tmp_path):
    server.rpm = 120
    metrics = [TONE, TONE | {"name": "other", "template": "Grade {response}"}]
    result = evaluate(graded_rows(16), tmp_path, metrics, judge=server.judge(rpm=120), workers=4)
    assert scores(result) == scores(result, "other") == right_scores(16)
    # Four workers that each took the whole quota would draw dozens.
    assert len(server.throttled) <= 1


def test_tpm_holds_although_the_first_estimates_are_low(server, tmp_path):
    server.tpm = 240_000
    rows = [row | {"response": row["response"] + " word" * 100} for row in graded_rows(150)]
    result = evaluate(rows, tmp_path, judge=server.judge(tpm=240_000))
    assert scores(result) == right_scores(150)
    assert len(server.throttled) <= 1


def test_two_jobs_under_one_prefix_share_the_quota(server, tmp_path):
    server.rpm = 600

    def run(start):
        return evaluate(graded_rows(40, start), tmp_path, judge=server.judge(rpm=600))

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, [0, 100])
    assert scores(first) == scores(second) == right_scores(40)
    assert first.run_dir != second.run_dir
    assert len(server.throttled) <= 1


def test_an_unknown_quota_is_learned_and_waiting_for_it_fails_no_row(server, tmp_path):
    server.rpm, server.window = 300, 1
    result = evaluate(graded_rows(100), tmp_path, judge=server.judge(retry_timeout=5))
    assert scores(result) == right_scores(100)
    assert 0 < len(server.throttled) < 50
