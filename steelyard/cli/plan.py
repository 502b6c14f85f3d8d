"""`steelyard plan`: check a job, and say what it will take."""

import dataclasses
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

import typer

from steelyard.cli.job_flags import JobFlags, takes_job_flags, with_beam_options
from steelyard.cli.run import RunIdFlag, WorkersFlag
from steelyard.cli.terminal import JsonFlag, print_json
from steelyard.core.terminal import printable, say

if TYPE_CHECKING:
    from steelyard.pipeline.estimate import Estimate


@takes_job_flags
def plan(
    context: typer.Context,
    flags: JobFlags,
    run_id: RunIdFlag = None,
    workers: WorkersFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a job, and print its rows, model calls, tokens, cost and time. Calls no model."""
    flags, beam_options = with_beam_options(flags, context.args)
    job = flags.job()

    from steelyard.pipeline import opening
    from steelyard.pipeline import plan as planning
    from steelyard.pipeline.estimate import ROWS_TRIED, estimate
    from steelyard.pipeline.runners.base import quiet_beam
    from steelyard.pipeline.runners.choice import choose_runner
    from steelyard.pipeline.runners.options import BeamOptions

    with quiet_beam():
        checked = planning.check(job)
    if (scanned := checked.source.bytes_to_scan) is not None:
        say("plan runs no query, so the rows and calls are unknown, and no column is checked.")
        print(f"Scan:    {scanned:,} bytes in BigQuery")
        if as_json:
            print_json({"rows": None, "scanned_bytes": scanned})
        return
    with quiet_beam():
        planned = planning.plan(checked)
        for message in planned.aliases:
            say(message)
        choose_runner(
            planned, BeamOptions.parse(beam_options), workers, owns_process=bool(context.obj)
        )
        if run_id:
            opening.choose_run(planned.checked, run_id)
        expected = estimate(planned)
    is_part = f" (Among the first {ROWS_TRIED:,} rows or so.)" * (expected.rows > ROWS_TRIED)
    for note in expected.notes:
        say(f"Note: {note['message']}{is_part}")
    for failure in expected.failures:
        say(failure)
    if job.until:
        say("These figures are for all rows. With until, the run may stop much sooner.")
    if job.budget is not None and (expected.cost or 0) > job.budget:
        say(f"The budget of {job.budget:g} would stop the run before its end.")
    if as_json:
        print_json(dataclasses.asdict(expected))
    else:
        print(printable("\n".join(_lines(expected))))


def _lines(expected: "Estimate") -> Iterator[str]:
    from steelyard.results.display import number

    yield f"Rows:    {'' if expected.rows_are_exact else 'about '}{expected.rows:,}"
    yield f"Metrics: {', '.join(expected.metrics) or 'none'}"
    if not expected.models:
        yield "Calls:   none, so no tokens, no cost, and no quota to wait for"
        return
    reused = f", and {expected.reused:,} replies reused" if expected.reused else ""
    yield f"Calls:   {expected.calls:,}{reused}"
    if len(expected.models) > 1:
        yield from (f"         {own['calls']:,} to {name}" for name, own in expected.models.items())
        if sum(own["calls"] for own in expected.models.values()) > expected.calls + 1:
            yield "         Calls to your own function are not in the total."
    yield f"Tokens:  about {expected.input_tokens:,} in and {expected.output_tokens:,} out"
    cost, seconds = expected.cost, expected.seconds
    yield f"Cost:    {'unknown without price' if cost is None else f'about {number(cost)}'}"
    if expected.cost_with_batch:
        with_batch, without = number(expected.cost_with_batch), number(expected.cost_without_batch)
        yield f"         {with_batch} with batch: true, and {without} without"
    time = "unknown without rpm or tpm" if seconds is None else timedelta(seconds=round(seconds))
    yield f"Time:    {time}"
    for name, prompts in expected.prompts.items():
        for prompt in prompts:
            yield f"\n=== What '{name}' sends for the first row ===\n\n{prompt}"
