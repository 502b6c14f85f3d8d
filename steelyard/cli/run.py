"""`steelyard run`: evaluate."""

import contextlib
import dataclasses
import sys
from typing import Annotated

import typer

from steelyard.cli.job_flags import JobFlags, takes_job_flags, with_beam_options
from steelyard.cli.terminal import JsonFlag, print_json, stderr, stdout
from steelyard.core.logs import log_to_stderr
from steelyard.core.terminal import printable

RunIdFlag = Annotated[
    str | None, typer.Option(metavar="ID", help="Names the run, so that a retry continues it.")
]
WorkersFlag = Annotated[
    int | None, typer.Option(metavar="N", help="Default: one for a small job, else one a core.")
]


@takes_job_flags
def run(
    context: typer.Context,
    flags: JobFlags,
    run_id: RunIdFlag = None,
    workers: WorkersFlag = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Score the failed rows of --run-id again.")
    ] = False,
    new_baseline: Annotated[
        bool, typer.Option("--new-baseline", help="Hold later runs against this one.")
    ] = False,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="Return once Dataflow has the job.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Log what the run does, with tracebacks.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate a dataset. Other options, such as --runner, go to Beam."""
    flags, beam_options = with_beam_options(flags, context.args)
    if verbose:
        log_to_stderr()
    job = flags.job()

    from steelyard.pipeline.launch import LaunchOptions, Submitted, run_job, submit_job
    from steelyard.pipeline.progress import TerminalProgress
    from steelyard.pipeline.runners.options import starts_no_job

    no_wait = no_wait or starts_no_job(beam_options)
    options = LaunchOptions(
        run_id,
        retry_failed,
        workers,
        beam_options,
        bool(context.obj),
        flags.export,
        verbose=verbose,
        new_baseline=new_baseline,
    )
    # A user's function may print.
    with contextlib.redirect_stdout(sys.stderr):
        outcome = (submit_job if no_wait else run_job)(job, options, TerminalProgress())
    if isinstance(outcome, Submitted):
        if as_json:
            print_json(dataclasses.asdict(outcome))
        else:
            print(printable(f"Job: {outcome.job_id or 'none needed'}\nRun: {outcome.run_dir}"))
        return
    if flags.export:
        flags.export.catch_up(outcome.run_dir)

    from steelyard.cli.tables import print_result

    print_result(stderr() if as_json else stdout(), outcome)
    if as_json:
        print_json(outcome.summary)
    raise typer.Exit(outcome.exit_code)
