"""This machine. Both ways use Beam's FnApiRunner, since its DirectRunner would download Prism."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence

from steelyard.core.errors import RunError
from steelyard.pipeline.graph_spec import GraphSpec
from steelyard.pipeline.runners.base import Runner
from steelyard.pipeline.runners.forking import ForkedPool
from steelyard.pipeline.runners.lean_beam import import_lean_beam
from steelyard.pipeline.runners.options import pipeline_options

_SECONDS_TO_EXIT = 1.0
# The pool must find the same Steelyard, and the same modules of the user's, as this process.
_POOL_PROGRAM = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from steelyard.pipeline.runners.pool import main; main()"
)


class InProcess(Runner):
    def __init__(self, flags: Sequence[str], owns_process: bool) -> None:
        self._flags, self._owns_process = flags, owns_process

    def run(self, work: GraphSpec) -> None:
        if self._owns_process:
            import_lean_beam()
        import apache_beam as beam
        from apache_beam.runners.portability.fn_api_runner import FnApiRunner

        from steelyard.pipeline.graph import build

        build(beam.Pipeline(FnApiRunner(), pipeline_options(self._flags)), work).run()


class WorkerPool(Runner):
    """The runner and its workers are a process group of their own, which ends when we do.

    They are forked, which is safe only in a fresh process: the caller's may be a notebook.
    """

    def __init__(self, flags: Sequence[str], workers: int, threads_each: int, fork: bool) -> None:
        self._flags, self._workers = flags, workers
        self._defaults = {"OMP_NUM_THREADS": str(threads_each), "no_grpc_proxy": "127.0.0.1"}
        self._process: subprocess.Popen[bytes] | ForkedPool | None
        # Now, while this process has one thread.
        self._process = ForkedPool(self._defaults) if fork else None

    def run(self, work: GraphSpec) -> None:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-c", _POOL_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._defaults | os.environ,
            start_new_session=True,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump(sys.path, process.stdin)
            pickle.dump((self._flags, self._workers, pickle.dumps(work)), process.stdin)
            process.stdin.flush()
            with process.stdout:
                error = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError):
            error = RunError(f"The local runner {how_it_ended(process.wait())}.")
        if error:
            raise error

    def close(self) -> None:
        if not (process := self._process):
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_EXIT)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        with contextlib.suppress(BrokenPipeError):
            assert process.stdin is not None
            process.stdin.close()


def how_it_ended(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory; fewer --workers need less"
    return f"died of signal {-exit_code}" if exit_code < 0 else f"died with exit code {exit_code}"
