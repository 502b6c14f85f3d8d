"""A gate's conditions on rows, which hold or fail whatever its statistic is."""

from collections.abc import Iterator
from typing import NamedTuple

from steelyard.core.job import Gate
from steelyard.results.aggregation.slicing import SliceKey
from steelyard.results.aggregation.trials import KINDS
from steelyard.results.display import counted, percent
from steelyard.results.gates.statistic import COUNTS_OF_ROWS, Reading, Target, read
from steelyard.results.stored.run import StoredRun

LEAST_OF_BASELINE = 10
"""A regression gate needs one row for this many of the baseline's."""
LARGE_SLICE = 0.05
"""The share of the baseline's rows from which a slice that is gone fails its gate."""

MORE_SKIPPED = 0.1
"""The rise in the share of skipped rows from which a regression gate draws a note."""

_LUCK = 0.001
"""A random sample that misses a slice shows it to be gone if luck does that less often."""


def too_few_scored(gate: Gate, reading: Reading) -> str | None:
    """Why a reading rests on too few of its own rows, if it does."""
    if reading.failed > reading.scored and gate.statistic not in COUNTS_OF_ROWS:
        how = "failed" + " or are in tasks with too few trials" * gate.statistic.startswith(KINDS)
        return f"{reading.failed:,} of its {counted(reading.covered, 'row')} {how}: over half."
    if reading.scored < (gate.min_rows or 0):
        return f"rests on {counted(reading.scored, 'row')}, and min_rows is {gate.min_rows:,}."
    return None


def too_few_for_baseline(gate: Gate, rows: int, in_baseline: int) -> str | None:
    """Why the input is too small to hold against the baseline's, if it is."""
    if gate.min_rows is None and rows * LEAST_OF_BASELINE < in_baseline:
        return (
            f"covers {counted(rows, 'row')}, under a tenth of the baseline's {in_baseline:,}. "
            "Set the gate's min_rows to allow that."
        )
    return None


def covered_in_input(run: StoredRun, target: Target, slice_key: SliceKey | None) -> int:
    """The rows that a gate would cover if the run had scored all of its input."""
    covered = read(run.summary, target, "scored", slice_key).covered
    return round(covered * run.input_rows(slice_key) / run.scored_rows(slice_key)) if covered else 0


class MissingSlice(NamedTuple):
    """A slice that a gate on each slice does not measure in this run."""

    value: str
    share: float
    """Of the baseline's rows."""
    is_gone: bool
    """Otherwise the input may have it, and the run's `limit` or `sample` left it out."""

    @property
    def fails(self) -> bool:
        return self.is_gone and self.share >= LARGE_SLICE

    def __str__(self) -> str:
        return f"is gone, and held {percent(self.share)} of the baseline's rows."


def covered_slices(run: StoredRun, target: Target, column: str) -> list[str]:
    """The values of a column in which the target has a row, scored or failed."""
    whole, values = target._replace(value=None), run.summary["slices"].get(column, {})
    return [v for v in values if read(run.summary, whole, "scored", (column, v)).covered]


def missing_slices(
    run: StoredRun, baseline: StoredRun, target: Target, column: str
) -> Iterator[MissingSlice]:
    """The slices that the baseline measured and the run does not."""
    whole, present = target._replace(value=None), set(covered_slices(run, target, column))
    for value in covered_slices(baseline, target, column):
        if value not in present:
            rows = covered_in_input(baseline, whole, (column, value))
            share = rows / covered_in_input(baseline, whole, None)
            yield MissingSlice(value, share, _is_gone(run, (column, value), share))


def _is_gone(run: StoredRun, slice_key: SliceKey, share: float) -> bool:
    population = run.record.population
    if not population or population.rows <= run.scored_rows() or run.scored_rows(slice_key):
        return True
    if slice_key[0] in population.slices:
        return not run.input_rows(slice_key)
    return population.is_random and (1 - share) ** run.scored_rows() < _LUCK
