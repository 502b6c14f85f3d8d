"""Code run in a process of its own, under a cap on memory and processor time."""

import os
import subprocess
import sys
import textwrap

from tests.support.data import ROOT

_PROGRAM = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
from steelyard.core.errors import JobError
try:
{code}
except JobError as error:
    print("refused:", error)
"""
# Each thread's stack and buffers count as memory, and these start one for each core.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def printed_under_caps(code, mebibytes=512, seconds=20):
    """What the code prints. A `JobError` is printed too, and any other end fails the test."""
    body = textwrap.indent(textwrap.dedent(code), "    ")
    program = _PROGRAM.format(memory=mebibytes << 20, seconds=seconds, code=body)
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=ROOT,
        env=os.environ | _ONE_THREAD,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.strip()
