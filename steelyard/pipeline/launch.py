"""Take a job to its result: find its run, hand what is left of it to a runner, and follow that."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from steelyard.core.errors import JobError, alternatives
from steelyard.core.job import Job
from steelyard.models.cache import compact_replies
from steelyard.pipeline import opening
from steelyard.pipeline.following import follow
from steelyard.pipeline.graph_spec import GraphSpec
from steelyard.pipeline.plan import CheckedJob, Plan, check, plan
from steelyard.pipeline.progress import ProgressListener
from steelyard.pipeline.runners.base import Runner, as_our_error, quiet_beam
from steelyard.pipeline.runners.choice import choose_runner
from steelyard.pipeline.runners.options import BeamOptions
from steelyard.results.aggregation import checkpoints
from steelyard.results.experiments import logging_fault
from steelyard.results.finalizer import Finalizer
from steelyard.results.stored.record import RunRecord
from steelyard.results.stored.result import Result
from steelyard.scoring.config import SessionConfig
from steelyard.storage.launch import Launch
from steelyard.storage.location import Location
from steelyard.storage.run_folder import SHARED_FOLDER, RunFolder

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LaunchOptions:
    """How a job is launched. None of this changes its scores."""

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
    verbose: bool = False
    """Whether workers log to stderr."""
    new_baseline: bool = False


@dataclass(frozen=True)
class Submitted:
    run_dir: str
    job_id: str | None
    """None if nothing was left to do."""


def run_job(job: Job, options: LaunchOptions, listener: ProgressListener) -> Result:
    """Run a job to its end.

    Raises `JobError` before anything has run, and `RunError` for a run that can be continued.
    """
    with quiet_beam():
        run, ready = _prepare(job, options, listener, waits=True)
        if ready:
            follow(*ready, listener)
    if job.experiment and (fault := logging_fault(run, job.experiment)):
        listener.tell(
            f"The run is complete, but was not logged to the experiment {job.experiment}. {fault} "
            f"To try again, add --run-id {run.id}"
        )
    return Result.open(run.root)


def submit_job(job: Job, options: LaunchOptions, listener: ProgressListener) -> Submitted:
    """Start the run and return. Its workers write the summary and `_SUCCESS`."""
    with quiet_beam():
        run, ready = _prepare(job, options, listener, waits=False)
        if not ready:
            return Submitted(str(run.root), None)
        runner, spec, _ = ready
        try:
            return Submitted(str(run.root), runner.submit(spec))
        except Exception as error:
            raise as_our_error(error, spec.config.launch) from None


def _prepare(
    job: Job, options: LaunchOptions, listener: ProgressListener, waits: bool
) -> tuple[RunFolder, tuple[Runner, GraphSpec, Plan] | None]:
    beam_options = BeamOptions.parse(options.beam_options)
    checked = check(job)
    run = opening.choose_run(checked, options.run_id)
    is_finished = _is_finished(run, options)
    if options.new_baseline:
        _check_new_baseline(job, run, is_finished)
    if is_finished:
        listener.tell(f"The run {run.root} has finished already.")
        if checked.experiment and logging_fault(run, checked.experiment.name):
            checked.experiment.log(run)
        return run, None
    planned = plan(checked, opening.rows_at_once(run))
    runner = choose_runner(planned, beam_options, options.workers, options.owns_process)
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
        return run, (
            runner,
            _graph_spec(planned, opening.OpenedRun(run, 0, []), options, runner),
            planned,
        )
    is_new = not run.record.exists()
    spec = _graph_spec(
        planned, opening.open_run(run, planned, options.retry_failed), options, runner
    )
    if options.new_baseline:
        opening.make_new_baseline(run)
    if not is_new:
        chunks = len(planned.chunking.chunks)
        listener.tell(f"Continuing {run.root}: {len(spec.chunks):,} of {chunks:,} chunks are left.")
    if not spec.chunks:
        spec.finalizer.finish(checkpoints.WrittenParts())
        return run, None
    _log.info(
        "Launching %d chunk(s) of %s on %s.", len(spec.chunks), run.root, type(runner).__name__
    )
    compact_replies(spec.config.launch, checked.suite.models)
    return run, (runner, spec, planned)


def _is_finished(run: RunFolder, options: LaunchOptions) -> bool:
    if options.retry_failed and options.run_id is None:
        raise JobError("--retry-failed needs the --run-id of the run whose failed rows are meant.")
    if options.retry_failed and not run.record.exists():
        runs = [e.location.name for e in run.prefix.children() if e.location.name != SHARED_FOLDER]
        there = alternatives(run.id, runs, "runs")
        raise JobError(f"--retry-failed: there is no run {run.root}. {there}")
    return run.success.exists() and not (options.retry_failed and opening.has_failed_rows(run))


def _check_new_baseline(job: Job, run: RunFolder, is_finished: bool) -> None:
    if job.dataset.limit or job.dataset.sample:
        raise JobError("--new-baseline needs a run of all rows. Remove limit or sample.")
    if is_finished and not RunRecord.load(run).new_baseline:
        raise JobError(
            f"--new-baseline: the run {run.root} has finished, and its verdict stands. "
            "Give a new --run-id. Saved judge replies are reused there too."
        )


def _graph_spec(
    planned: Plan, opened: opening.OpenedRun, options: LaunchOptions, runner: Runner
) -> GraphSpec:
    checked: CheckedJob = planned.checked
    job, run, chunks = checked.job, opened.run, planned.chunking.chunks
    launch = Launch(run.work, run.prefix / SHARED_FOLDER)
    indexes = [chunk.index for chunk in chunks]
    left = checkpoints.work_left(indexes, opened.done)
    pointer = opening.pointer_to(run, checked)
    config = SessionConfig(
        launch,
        checked.suite.limits(),
        job.budget,
        opened.round,
        options.leases,
        planned.chunking.rows * len(checked.suite.models),
        runner.retries_bundles,
        options.verbose,
    )
    return GraphSpec(
        [(chunk, left[chunk.index]) for chunk in chunks if chunk.index in left],
        planned.reader,
        config,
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
            options.export,
            checked.experiment,
        ),
    )
