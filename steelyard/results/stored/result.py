"""A finished run, as Python users see it."""

import html
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from steelyard.core.batch import Batch
from steelyard.core.errors import JobError, alternatives
from steelyard.results.display import Grid, counted, metric_grid
from steelyard.results.findings import failure_lines, note_lines
from steelyard.results.stored.flat import flat_columns, to_arrow
from steelyard.results.stored.rows import read_part
from steelyard.stats.exact import Floats
from steelyard.storage.location import Location, in_parallel
from steelyard.storage.run_folder import RunFolder, read_json

if TYPE_CHECKING:
    import pandas
    import pyarrow

EXIT_CODES = {"passed": 0, "too_many_failures": 3, "gate_failed": 4}

_BYTES_FETCHED_TOGETHER = 8 << 20
_ROW_KEYS = {"id", "input", "scores"}


def finished_run(path: "str | os.PathLike[str] | Location") -> RunFolder:
    run = RunFolder(path if isinstance(path, Location) else Location.parse(path))
    if run.success.exists() and run.summary.exists():
        return run
    if run.record.exists():
        raise JobError(f"The run {run.root} has not finished. Its command continues it.")
    if not run.root.exists():
        names = [entry.location.name for entry in run.prefix.children() if entry.is_folder]
        raise JobError(f"There is no run at {run.root}. {alternatives(run.id, names, 'folders')}")
    raise JobError(
        f"{run.root} is not a run's folder, which holds summary.json and _SUCCESS. "
        "If it is an output prefix, `steelyard runs` lists the runs in it."
    )


def stored_parts(run: RunFolder) -> Iterator[list[dict[str, Any]]]:
    """A run's rows in the input's order, a file at a time. A bucket's small files come together."""
    entries = run.parts()
    largest = max((entry.size for entry in entries), default=0)
    together = 1 if run.root.is_local else max(_BYTES_FETCHED_TOGETHER // max(largest, 1), 1)
    for start in range(0, len(entries), together):
        files = [entry.location for entry in entries[start : start + together]]
        yield from in_parallel(read_rows, files) if together > 1 else map(read_rows, files)


def read_rows(part: Location, only: Sequence[int] | None = None) -> list[dict[str, Any]]:
    try:
        rows = read_part(part, only)
    except (ValueError, IndexError) as error:
        raise JobError(f"{part} is damaged: {error}") from error
    if not all(row.keys() >= _ROW_KEYS for row in rows):
        raise JobError(f"{part} is damaged: a row lacks its id, input or scores.")
    return rows


def input_batch(rows: list[dict[str, Any]]) -> Batch:
    """Output rows as they were read, to find their columns as the run did."""
    return Batch([row["input"] or {} for row in rows], [row["id"] for row in rows])


def metric_values(rows: list[dict[str, Any]], metric: str) -> Floats:
    """NaN where a row failed."""
    return np.array([row["scores"][metric]["value"] for row in rows], np.float64)


def check_rows(run: RunFolder, found: int, expected: int) -> None:
    if found != expected:
        raise JobError(
            f"{run.rows} holds {found:,} rows, but the run scored {expected:,}. "
            "Files were removed from it or added to it."
        )


@dataclass(frozen=True)
class Result:
    """The summary and rows of a finished run."""

    run_dir: str
    summary: dict[str, Any] = field(repr=False)
    """The content of summary.json."""

    @classmethod
    def open(cls, path: "str | os.PathLike[str] | Location") -> Self:
        run = finished_run(path)
        return cls(str(run.root), read_json(run.summary))

    @property
    def exit_code(self) -> int:
        """0 if the run passed, 3 if too many rows failed, and 4 if a gate did."""
        return EXIT_CODES[self.summary["status"]]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each output row, in the input's order. Only one file of them is in memory at a time."""
        for part in stored_parts(RunFolder(Location.parse(self.run_dir))):
            yield from part

    def to_pandas(self) -> "pandas.DataFrame":
        """All rows in memory: `id`, the input's columns, generated fields, and each metric.

        A metric's value is in the column of its name, and the rest in `<name>.explanation`,
        `<name>.failure` and so on.
        """
        import pandas

        names = [*self.summary["metrics"]]
        frame = pandas.DataFrame(flat_columns(self.rows(), names))
        return frame.astype(dict.fromkeys(names, "float64"))

    def to_arrow(self) -> "pyarrow.Table":
        """As `to_pandas`. A column whose values have no type in common holds them as text."""
        names = [*self.summary["metrics"]]
        return to_arrow(flat_columns(self.rows(), names), names)

    def _repr_html_(self) -> str:
        summary = self.summary
        status = summary["status"].replace("_", " ")
        lines = [f"{counted(summary['rows'], 'row')}, {status}: {self.run_dir}"]
        lines += [gate["message"] for gate in summary.get("gates", []) if not gate["passed"]]
        lines += [*failure_lines(summary), *note_lines(summary)]
        text = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{_html(metric_grid(summary))}{text}</div>'
        )


def _html(grid: Grid) -> str:
    lines = [("th", grid.header), *(("td", row) for row in grid.rows)]
    cells = ("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) for tag, row in lines)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"
