"""Run a graph on its runner, show its progress, and stop its workers if anything goes wrong."""

import contextlib
import logging
import queue
import threading

import msgspec

from steelyard.core.errors import RunError, SteelyardError, StoreError
from steelyard.pipeline.graph_spec import GraphSpec
from steelyard.pipeline.progress import Progress, ProgressListener
from steelyard.pipeline.runners.base import Runner, as_our_error
from steelyard.scoring.session import Session
from steelyard.storage.launch import Launch, LaunchRecord, StatusReader, WorkerStatus

# Time enough for every worker to hear that it must stop, and to save what it has paid for.
_HEARTBEATS_TO_STOP = 2.5

Outcome = queue.Queue[SteelyardError | None]

_log = logging.getLogger(__name__)


def follow(runner: Runner, spec: GraphSpec, rows: range, listener: ProgressListener) -> None:
    """Return when the graph is done, or raise the first cause of its failure.

    `rows` runs from the rows that were done before to all that are expected.
    """
    launch, outcome = spec.config.launch, Outcome()
    record = announce(spec, rows)

    def run() -> None:
        try:
            runner.run(spec)
            outcome.put(None)
        except BaseException as error:
            outcome.put(as_our_error(error, launch))

    thread = threading.Thread(target=run, name="steelyard-runner", daemon=True)
    try:
        thread.start()
        _watch(launch, record, outcome, listener)
    except BaseException as error:
        reason = error if isinstance(error, SteelyardError) else RunError("Interrupted.")
        with contextlib.suppress(SteelyardError):
            launch.stop(reason)
        Session.end(launch, reason)
        thread.join(_HEARTBEATS_TO_STOP * launch.heartbeat_seconds)
        with contextlib.suppress(SteelyardError):
            for traceback in launch.tracebacks() if _log.isEnabledFor(logging.INFO) else ():
                _log.info("%s", traceback)
        raise
    finally:
        listener.close()
        runner.close()
        Session.end(launch)


def _watch(
    launch: Launch, record: LaunchRecord, outcome: Outcome, listener: ProgressListener
) -> None:
    """Wait for the outcome. A runner may hide one worker's error, so the stop file is read too."""
    reader = StatusReader(launch.work)
    statuses: list[WorkerStatus] = []
    while True:
        error = None
        with contextlib.suppress(queue.Empty):
            if (error := outcome.get(timeout=launch.heartbeat_seconds)) is None:
                return
        # A passing fault in watching must not stop a healthy job.
        with contextlib.suppress(StoreError):
            error = launch.stopped() or error
            statuses = list(reader.read().values())
        if error:
            raise error
        listener.update(Progress.of(record, statuses))


def announce(spec: GraphSpec, rows: range) -> LaunchRecord:
    launch = spec.config.launch
    record = LaunchRecord(launch.id, rows.start, rows.stop, spec.finalizer.suite.is_priced)
    launch.record_file.write(msgspec.json.encode(record))
    return record
