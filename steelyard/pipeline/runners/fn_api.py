"""Runs a graph on Beam's FnApiRunner. Its DirectRunner would download Prism.

Beam's own multi-process mode imports everything again in each worker, listens on every interface,
and hangs when a worker dies. Using our own workers leans on parts that are not public API.
"""

import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from steelyard.pipeline.graph_spec import GraphSpec
from steelyard.pipeline.runners.options import pipeline_options
from steelyard.pipeline.runners.pool_start import LOOPBACK


def run_graph(spec: GraphSpec, flags: Sequence[str], workers: Sequence[Connection] = ()) -> None:
    """Run it in this process, or on the processes that `serve_bundles` at these connections."""
    import apache_beam as beam
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    from steelyard.pipeline.graph import build

    idle = list(workers)
    runner = FnApiRunner(default_environment=_environment_of(idle) if workers else None)
    options = pipeline_options(flags, direct_num_workers=len(workers) or 1, disable_beartype=True)
    try:
        build(beam.Pipeline(runner, options), spec).run()
    finally:
        for worker in idle:
            worker.send(None)


def serve_bundles(runner: Connection) -> None:
    """Work for `run_graph` in another process, until its graph ends."""
    from apache_beam.runners.worker import sdk_worker

    if assignment := runner.recv():
        address, worker_id = assignment
        # It prints the traceback of an error that it hands to the runner as well.
        sdk_worker.print = lambda *_, **__: None
        sdk_worker.SdkHarness(address, worker_id=worker_id).run()


def _environment_of(idle: list[Connection]) -> Any:
    """A Beam environment whose workers are ours, and whose servers listen on loopback alone."""
    from apache_beam.portability import python_urns
    from apache_beam.runners.portability.fn_api_runner import worker_handlers
    from apache_beam.transforms.environments import SubprocessSDKEnvironment
    from grpc import RpcError
    from grpc._server import _Server

    class Handler(worker_handlers.GrpcWorkerHandler):
        def __init__(self, _command: bytes, *arguments: Any) -> None:
            super().__init__(*arguments)

        def host_from_worker(self) -> str:
            return LOOPBACK

        def start_worker(self) -> None:
            idle.pop().send((self.control_address, self.worker_id))

        def stop_worker(self) -> None:
            """It ends when its connection closes."""

    worker_handlers.WorkerHandler.register_environment(python_urns.SUBPROCESS_SDK, bytes)(Handler)
    listen = _Server.add_insecure_port
    _Server.add_insecure_port = lambda server, at: listen(server, at.replace("[::]", LOOPBACK))
    # Beam's threads would print a traceback for each stream of a worker that died.
    report = threading.excepthook
    threading.excepthook = lambda e: None if isinstance(e.exc_value, RpcError) else report(e)
    return SubprocessSDKEnvironment.from_command_string("forked")
