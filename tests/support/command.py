"""The real `steelyard` command, in a process of its own, and what it leaves behind."""

import json
import subprocess
import sys
import time
from pathlib import Path

from tests.support.data import read_jsonl

COMMAND = [sys.executable, "-P", "-m", "steelyard"]


def start(*words, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([*COMMAND, *map(str, words)], **pipes | settings)


def command(*words, exit_code=0, **settings):
    """Run it to its end, which must be this exit code and no traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, words)], capture_output=True, encoding="utf-8", **settings
    )
    assert done.returncode == exit_code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def run_summary(*words, **settings):
    return json.loads(command("run", *words, "--json", **settings).stdout)


def write_job(folder, **job):
    path = folder / "job.json"
    path.write_text(json.dumps({"output": "runs"} | job), encoding="utf-8")
    return path


def rows_of(summary):
    parts = sorted(Path(summary["run_dir"], "rows").glob("part-*.jsonl"))
    return [row for part in parts for row in read_jsonl(part)]


def values_of(rows, metric):
    return [row["scores"][metric]["value"] for row in rows]


def comparable(summary):
    """Without what may differ between two runs of one job."""
    return {key: value for key, value in summary.items() if key not in ("usage", "run_dir")}


def wait_until(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "What the test waits for never came."
        time.sleep(0.02)
    return outcome
