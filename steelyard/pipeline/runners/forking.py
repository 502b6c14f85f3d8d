"""A pool that is a copy of the launcher, which saves importing everything a second time."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Mapping

from steelyard.metrics.python_function import PythonMetric
from steelyard.pipeline.plan import Plan

_POLL_SECONDS = 0.005


def may_fork(plan: Plan) -> bool:
    """A store's client, a model or a user's module may hold threads or locks, which a copy lacks.

    macOS does not support a fork of a process that has used its system libraries.
    """
    suite = plan.checked.suite
    return (
        sys.platform == "linux"
        and threading.active_count() == 1
        # A pipe would take the number of one that is closed.
        and None not in (sys.__stdin__, sys.__stdout__, sys.__stderr__)
        and not suite.models
        and not any(isinstance(metric, PythonMetric) for metric in suite.metrics)
    )


class ForkedPool:
    """As a `subprocess.Popen` of `pool.main` in a new session, with pipes to it and from it."""

    def __init__(self, defaults: Mapping[str, str]) -> None:
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        sys.stderr.flush()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.setsid()
                os.environ.update({**defaults, **os.environ})
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                os.dup2(their_input, 0)
                os.dup2(their_output, 1)
                for descriptor in (their_input, their_output, our_input, our_output):
                    os.close(descriptor)
                _serve()
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(their_input)
        os.close(their_output)
        self.stdin, self.stdout = os.fdopen(our_output, "wb"), os.fdopen(our_input, "rb")
        self._exit_code: int | None = None
        self._waiting = threading.Lock()

    def wait(self, timeout: float = float("inf")) -> int:
        deadline = time.monotonic() + timeout
        while (exit_code := self._poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("pool", timeout)
            time.sleep(_POLL_SECONDS)
        return exit_code

    def _poll(self) -> int | None:
        with self._waiting:
            if self._exit_code is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
                self._exit_code = os.waitstatus_to_exitcode(ended[1])
            return self._exit_code


def _serve() -> None:
    from steelyard.pipeline.runners.pool import main

    # The launcher may find that nothing is left to do, and end without a word.
    with contextlib.suppress(EOFError):
        sys.path[:] = pickle.load(sys.stdin.buffer)
        main()
