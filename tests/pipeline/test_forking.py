"""The pool of a computed job is a copy of the command. It must end as a fresh one does."""

import os
import signal
import sys

import psutil
import pytest

from tests.support.command import run_summary, start, wait_until, write_job
from tests.support.data import write_jsonl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks the command")


@pytest.mark.parametrize(
    ("target", "sent", "ending"),
    [
        ("command", signal.SIGKILL, ""),
        ("pool", signal.SIGTERM, "The local runner died of signal 15."),
        ("worker", signal.SIGKILL, "A worker was killed"),
    ],
)
def test_the_end_of_any_process_ends_them_all(tmp_path, target, sent, ending):
    write_jsonl(tmp_path / "data.jsonl", [{"response": "a b " * 50, "reference": "a"}] * 5000)
    job = write_job(tmp_path, dataset="data.jsonl", metrics=["chrf"])
    with start("run", job, "--workers", 2) as running:
        command = psutil.Process(running.pid)
        wait_until(lambda: len(command.children(recursive=True)) == 3)
        (pool,) = command.children()
        workers = pool.children()
        workers[0].suspend()
        assert pool.cmdline() == command.cmdline()
        {"command": command, "pool": pool, "worker": workers[1]}[target].send_signal(sent)
        # Each of the processes holds stderr open for as long as it lives.
        said = running.communicate()[1]
    assert running.returncode == (1 if ending else -sent)
    assert ending in said
    assert "Traceback" not in said


def test_a_scheduler_may_close_stdin(tmp_path):
    write_jsonl(tmp_path / "data.jsonl", [{"response": "a b " * 50, "reference": "a"}] * 2000)
    job = write_job(tmp_path, dataset="data.jsonl", metrics=["exact_match"])
    assert run_summary(job, "--workers", 2, preexec_fn=lambda: os.close(0))["rows"] == 2000
