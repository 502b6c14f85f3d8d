"""What a command costs, with every process that it starts. Linux only."""

import contextlib
import ctypes
import os
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

PR_SET_CHILD_SUBREAPER = 36
SECONDS_BETWEEN_SAMPLES = 0.2


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The highest sum of resident memory. Pages that processes share count for each of them."""
    output: str


def measure(command: Sequence[object], exit_code: int = 0) -> Cost:
    # A worker that outlives the command then becomes our child, and its CPU time is counted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    arguments = list(map(str, command))
    done, samples = threading.Event(), [0]

    def sample() -> None:
        while not done.wait(SECONDS_BETWEEN_SAMPLES):
            samples.append(_resident_bytes())

    sampler = threading.Thread(target=sample, daemon=True)
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        sampler.start()
        cpu_before, start = _cpu_seconds(), time.perf_counter()
        ended = subprocess.run(arguments, stdout=output, stderr=errors)
        seconds = time.perf_counter() - start
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        done.set()
        sampler.join()
        output.seek(0)
        errors.seek(0)
        if ended.returncode != exit_code:
            raise SystemExit(f"{' '.join(arguments)} gave {ended.returncode}:\n{errors.read()}")
        return Cost(seconds, _cpu_seconds() - cpu_before, max(samples) / 1e6, output.read())


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _resident_bytes() -> int:
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
