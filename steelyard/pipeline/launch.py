"""Take a job to its result: find its run, hand what is left of it to a runner, and follow that."""

import contextlib
import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from steelyard.core.errors import JobError, RunError, SteelyardError, alternatives
from steelyard.core.job import Job
from steelyard.models.cache import compact_replies
from steelyard.pipeline import opening
from steelyard.pipeline.graph_spec import GraphSpec
from steelyard.pipeline.plan import CheckedJob, Plan, check, plan
from steelyard.pipeline.progress import Progress, ProgressListener
from steelyard.pipeline.runners.base import Runner, as_our_error, quiet_beam
from steelyard.pipeline.runners.choice import choose_runner
from steelyard.pipeline.runners.options import BeamOptions
from steelyard.results.aggregation import checkpoints
from steelyard.results.experiments import logging_fault
from steelyard.results.finalizer import Finalizer
from steelyard.results.stored.result import Result
from steelyard.scoring.session import Session, SessionConfig
from steelyard.storage.launch import Launch, Statuses, Usage
from steelyard.storage.location import Location
from steelyard.storage.run_folder import SHARED_FOLDER, RunFolder

# Time enough for every worker to hear that it must stop, and to save what it has paid for.
_BEATS_TO_STOP = 2.5


@dataclass(frozen=True)
class LaunchOptions:
    """All about a launch that is no part of the job."""

    run_id: str | None = None
    retry_failed: bool = False
    workers: int | None = None
    beam_options: Sequence[str] = ()
    owns_process: bool = False
    """Whether no code but ours can want Beam in this process."""
    export: Callable[[RunFolder], None] | None = None
    """Writes further files from the rows, on the worker that finishes, before `_SUCCESS`."""
    leases: Location | None = None
    """Where launches with different output prefixes share one quota."""


@dataclass(frozen=True)
class Submitted:
    run_dir: str
    job_id: str | None
    """None if nothing was left to do."""


def run_job(job: Job, how: LaunchOptions, listener: ProgressListener) -> Result:
    """Raises `JobError` before anything has run, and `RunError` for a run that can be continued."""
    with quiet_beam():
        run, ready = _prepare(job, how, listener, waits=True)
        if ready:
            _follow(*ready, listener)
    if job.experiment and (fault := logging_fault(run, job.experiment)):
        listener.tell(
            f"The run is complete, but was not logged to the experiment {job.experiment}. {fault} "
            f"To try again, add --run-id {run.id}"
        )
    return Result.open(run.root)


def submit_job(job: Job, how: LaunchOptions, listener: ProgressListener) -> Submitted:
    """Start the run and return. Its workers write the summary and `_SUCCESS`."""
    with quiet_beam():
        run, ready = _prepare(job, how, listener, waits=False)
        if not ready:
            return Submitted(str(run.root), None)
        runner, work, _ = ready
        try:
            return Submitted(str(run.root), runner.submit(work))
        except Exception as error:
            raise as_our_error(error) from None


def _prepare(
    job: Job, how: LaunchOptions, listener: ProgressListener, waits: bool
) -> tuple[RunFolder, tuple[Runner, GraphSpec, Plan] | None]:
    options = BeamOptions.parse(how.beam_options)
    checked = check(job)
    run = opening.choose_run(checked, how.run_id)
    if _is_finished(run, how):
        listener.tell(f"The run {run.root} has finished already.")
        if checked.experiment and logging_fault(run, checked.experiment.name):
            checked.experiment.log(run)
        return run, None
    planned = plan(checked, opening.rows_at_once(run))
    runner = choose_runner(planned, options, how.workers, how.owns_process)
    if not (waits or runner.outlives_launcher):
        raise JobError("--no-wait is for a runner that goes on by itself, such as DataflowRunner.")
    for message in (*planned.aliases, *runner.warnings):
        listener.tell(message)
    # The summary has them too, but by then the calls are paid for.
    for note in planned.notes if checked.suite.models or not waits else ():
        listener.tell(f"Note: {note.message}")
    if runner.is_dry_run:
        if waits:
            raise JobError("A dry run has no result to give. Use the command: steelyard run.")
        return run, (runner, _work(planned, opening.OpenedRun(run, 0, []), how), planned)
    is_new = not run.record.exists()
    work = _work(planned, opening.open_run(run, planned, how.retry_failed), how)
    if not is_new:
        chunks = len(planned.chunking.chunks)
        listener.tell(f"Continuing {run.root}: {len(work.chunks):,} of {chunks:,} chunks are left.")
    if not work.chunks:
        work.finalizer.finish(checkpoints.WrittenParts())
        return run, None
    compact_replies(work.config.launch, checked.suite.models)
    return run, (runner, work, planned)


def _is_finished(run: RunFolder, how: LaunchOptions) -> bool:
    if how.retry_failed and how.run_id is None:
        raise JobError("--retry-failed needs the --run-id of the run whose failed rows are meant.")
    if how.retry_failed and not run.record.exists():
        runs = [e.location.name for e in run.prefix.children() if e.location.name != SHARED_FOLDER]
        there = alternatives(run.id, runs, "runs")
        raise JobError(f"--retry-failed: there is no run {run.root}. {there}")
    return run.success.exists() and not (how.retry_failed and opening.has_failed_rows(run))


def _work(planned: Plan, opened: opening.OpenedRun, how: LaunchOptions) -> GraphSpec:
    checked: CheckedJob = planned.checked
    job, run, chunks = checked.job, opened.run, planned.chunking.chunks
    launch = Launch(run.work, run.prefix / SHARED_FOLDER)
    indexes = [chunk.index for chunk in chunks]
    left = checkpoints.work_left(indexes, opened.done)
    pointer = opening.pointer_to(run, checked)
    return GraphSpec(
        [(chunk, left[chunk.index]) for chunk in chunks if chunk.index in left],
        planned.reader,
        SessionConfig(launch, checked.suite.limits(), job.budget, opened.round, how.leases),
        job.output_format,
        job.dataset.slices,
        job.dataset.cluster,
        Finalizer(
            run,
            launch,
            checked.suite,
            indexes,
            job.gates,
            job.max_failure_rate,
            pointer,
            planned.notes,
            how.export,
            checked.experiment,
        ),
    )


def _follow(runner: Runner, work: GraphSpec, planned: Plan, listener: ProgressListener) -> None:
    launch = work.config.launch
    outcome: queue.Queue[SteelyardError | None] = queue.Queue()

    def run() -> None:
        try:
            runner.run(work)
            outcome.put(None)
        except BaseException as error:
            outcome.put(as_our_error(error))

    thread = threading.Thread(target=run, name="steelyard-runner", daemon=True)
    try:
        thread.start()
        _watch(work, planned, outcome, listener)
    except BaseException as error:
        reason = error if isinstance(error, SteelyardError) else RunError("Interrupted.")
        with contextlib.suppress(SteelyardError):
            launch.stop(reason)
        Session.end(launch, reason)
        thread.join(_BEATS_TO_STOP * launch.heartbeat_seconds)
        raise
    finally:
        listener.close()
        runner.close()
        Session.end(launch)


def _watch(
    work: GraphSpec,
    planned: Plan,
    outcome: "queue.Queue[SteelyardError | None]",
    listener: ProgressListener,
) -> None:
    """A runner may hide one worker's error until the others end, so the stop file is read too."""
    launch, chunking = work.config.launch, planned.chunking
    statuses = Statuses(launch.work)
    done_before = round(chunking.rows * (1 - len(work.chunks) / len(chunking.chunks)))
    while True:
        with contextlib.suppress(queue.Empty):
            if error := outcome.get(timeout=launch.heartbeat_seconds):
                raise launch.stopped() or error
            return
        if error := launch.stopped():
            raise error
        every = statuses.read().values()
        own = [status for status in every if status.launch == launch.id]
        rows = done_before + sum(status.rows for status in own)
        usage = sum((status.usage for status in every), Usage())
        trouble = next((status.trouble for status in own if status.trouble), None)
        is_priced = planned.checked.suite.is_priced
        listener.update(Progress(rows, chunking.rows, usage, is_priced, trouble))
