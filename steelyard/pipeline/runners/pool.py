"""The process behind `WorkerPool`: it imports Beam once, forks the workers, and runs the graph.

Beam's own multi-process mode imports everything again in each worker, listens on every interface,
and hangs when a worker dies. This leans on parts of FnApiRunner that are not public API.
"""

import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from steelyard.core.errors import RunError, SteelyardError
from steelyard.pipeline.graph_spec import GraphSpec
from steelyard.pipeline.runners.base import as_our_error, quiet_beam
from steelyard.pipeline.runners.lean_beam import import_lean_beam
from steelyard.pipeline.runners.local import how_it_ended
from steelyard.pipeline.runners.options import pipeline_options
from steelyard.scoring.session import Session

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class _Worker:
    pid: int
    orders: Connection


def main() -> NoReturn:
    """Takes its work on stdin, and gives its error, or None, on stdout."""
    flags, count, packed_work = pickle.load(sys.stdin.buffer)
    lifeline, report = os.dup(0), os.dup(1)
    # A user's function may read or print.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    outcomes: queue.Queue[SteelyardError | None] = queue.Queue()
    with quiet_beam():
        import_lean_beam()
        import steelyard.pipeline.graph  # noqa: F401

        work: GraphSpec = pickle.loads(packed_work)
        workers = [_fork(work, unshared=(lifeline, report)) for _ in range(count)]
        _start(_die_with_launcher, lifeline)
        watchers = [_start(_watch, worker, outcomes) for worker in workers]
        _start(_run_graph, work, flags, workers, outcomes)
        os.write(report, pickle.dumps(outcomes.get()))
        for listener in watchers:
            listener.join()
    os._exit(0)


def _start(target: Any, *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _fork(work: GraphSpec, unshared: Sequence[int]) -> _Worker:
    from apache_beam.runners.worker import sdk_worker

    theirs, ours = Pipe(duplex=False)
    if pid := os.fork():
        theirs.close()
        return _Worker(pid, ours)
    exit_code = 1
    try:
        ours.close()
        for descriptor in unshared:
            os.close(descriptor)
        if order := theirs.recv():
            address, worker_id = order
            # It prints the traceback of an error that it hands to the runner as well.
            sdk_worker.print = lambda *_, **__: None
            sdk_worker.SdkHarness(address, worker_id=worker_id).run()
        Session.end(work.config.launch)
        sys.stdout.flush()
        exit_code = 0
    finally:
        os._exit(exit_code)


def _die_with_launcher(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _watch(worker: _Worker, outcomes: "queue.Queue[SteelyardError | None]") -> None:
    if exit_code := os.waitstatus_to_exitcode(os.waitpid(worker.pid, 0)[1]):
        outcomes.put(RunError(f"A worker {how_it_ended(exit_code)}."))


def _run_graph(
    work: GraphSpec,
    flags: Sequence[str],
    workers: list[_Worker],
    outcomes: "queue.Queue[SteelyardError | None]",
) -> None:
    import apache_beam as beam
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    from steelyard.pipeline.graph import build

    idle = list(workers)
    try:
        runner = FnApiRunner(default_environment=_environment_of(idle))
        options = pipeline_options(flags, direct_num_workers=len(workers))
        build(beam.Pipeline(runner, options), work).run()
        outcomes.put(None)
    except Exception as error:
        outcomes.put(as_our_error(error))
    for worker in idle:
        worker.orders.send(None)


def _environment_of(idle: list[_Worker]) -> Any:
    """A Beam environment whose workers are ours, and whose servers listen on loopback alone."""
    from apache_beam.portability import python_urns
    from apache_beam.runners.portability.fn_api_runner import worker_handlers
    from apache_beam.transforms.environments import SubprocessSDKEnvironment
    from grpc._server import _Server

    class Handler(worker_handlers.GrpcWorkerHandler):
        def __init__(self, _command: bytes, *arguments: Any) -> None:
            super().__init__(*arguments)

        def host_from_worker(self) -> str:
            return _LOOPBACK

        def start_worker(self) -> None:
            idle.pop().orders.send((self.control_address, self.worker_id))

        def stop_worker(self) -> None:
            """It ends when its connection closes."""

    worker_handlers.WorkerHandler.register_environment(python_urns.SUBPROCESS_SDK, bytes)(Handler)
    listen = _Server.add_insecure_port
    _Server.add_insecure_port = lambda server, at: listen(server, at.replace("[::]", _LOOPBACK))
    return SubprocessSDKEnvironment.from_command_string("forked")
