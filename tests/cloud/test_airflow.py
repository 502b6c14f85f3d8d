"""The DAG template under real Airflow. `make check-airflow` installs that and runs this."""

import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data import ROOT
from tests.support.judge_server import error, usual_answer
from tests.support.judged_job import outcome, write_job

AIRFLOW = os.environ.get("STEELYARD_TEST_AIRFLOW")

pytestmark = [
    pytest.mark.skipif(not AIRFLOW, reason="run `make check-airflow`"),
    pytest.mark.timeout(1200),
]


@pytest.fixture(scope="module")
def run_dag(tmp_path_factory):
    """Runs the DAG for a day, and gives its run's id and its task's state and tries."""
    home = tmp_path_factory.mktemp("airflow")
    dag = (ROOT / "templates/airflow/steelyard_nightly.py").read_text()
    assert "timedelta(minutes=10)" in dag
    (home / "dags").mkdir()
    (home / "dags/nightly.py").write_text(dag.replace("minutes=10", "seconds=1"))
    variables = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        # By default it asks DNS for this machine's name.
        "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
        "AIRFLOW_VAR_STEELYARD_COMMAND": str(Path(sys.executable).with_name("steelyard")),
    }
    subprocess.run([AIRFLOW, "db", "migrate"], env=variables, check=True)

    def run(day, job):
        own = {"AIRFLOW_VAR_STEELYARD_JOB": job}
        own["AIRFLOW_VAR_STEELYARD_FLAGS"] = json.dumps(["--workers=1"])
        subprocess.run([AIRFLOW, "dags", "test", "steelyard_nightly", day], env=variables | own)
        newest = "select run_id, state, try_number from task_instance order by start_date desc"
        return sqlite3.connect(home / "airflow.db").execute(newest).fetchone()

    return run


def test_a_retry_continues_the_run(run_dag, server, tmp_path, expected):
    def fails_halfway_through_the_first_try(call):
        is_first_try = len(list(tmp_path.glob("runs/*/_work/status/*.json"))) < 2
        if is_first_try and len(server.paid) >= 12:
            return error(429, "insufficient_quota")
        return usual_answer(call)

    server.answer = fails_halfway_through_the_first_try
    job = write_job(tmp_path, tmp_path, server.judge(concurrency=1))

    run_id, state, tries = run_dag("2026-01-30", job)

    assert (state, tries) == ("success", 2)
    assert outcome(tmp_path / "runs" / run_id) == expected()
    assert len(server.paid) == 24


def test_a_failed_gate_is_not_retried(run_dag, server, tmp_path):
    job = write_job(tmp_path, tmp_path, server.judge(), gates=[{"metric": "tone", "min": 5}])

    run_id, state, tries = run_dag("2026-01-31", job)

    assert (state, tries) == ("failed", 1)
    assert outcome(tmp_path / "runs" / run_id)[1]["status"] == "gate_failed"
