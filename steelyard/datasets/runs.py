"""A finished run as input: its rows, with what it generated."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, cast

import msgspec

from steelyard.core import strict_json
from steelyard.core.batch import BASELINE, REPEATED_ROW, RESPONSE
from steelyard.core.errors import JobError
from steelyard.core.values import Row, as_label, spellings
from steelyard.datasets.derived import Change, DerivedSource
from steelyard.datasets.source import Block, Preview
from steelyard.storage.run_folder import RunFolder, read_json

_FAILED = {"failure": RESPONSE, "baseline_failure": BASELINE}


@dataclass(frozen=True)
class RunRows(DerivedSource):
    """`inner` reads the run's parts."""

    run: RunFolder

    @property
    def change(self) -> Change:
        return functools.partial(_as_input, has_repeats=self.cluster == REPEATED_ROW)

    @property
    def cluster(self) -> str | None:
        return cast(str | None, read_json(self.run.record).get("cluster"))

    def preview(self, expected_columns: Collection[str]) -> Preview:
        stored = self.inner.preview(expected_columns)
        found = sum(rows for split, _ in stored.source.split() for rows, _ in split.counts())
        if found != (scored := read_json(self.run.summary)["rows"]):
            raise JobError(f"{self.run.rows} holds {found:,} rows, but the run scored {scored:,}.")
        return self.derived(stored)


def _as_input(block: Block, has_repeats: bool) -> Block:
    block.rows = [row and _input_row(row) for row in block.rows]
    for row in filter(None, block.rows if has_repeats else ()):
        row["input_id"] = row["id"].rpartition("#")[0]
    block.lines = list(map(strict_json.encode, block.rows))
    return block


def _input_row(stored: Row) -> Row:
    row, generated = _object(stored["input"]), _object(stored.get("generated"))
    # Where generating failed, a column of the input must not be scored in its place.
    made = [_FAILED.get(name, name) for name in generated]
    for key in [key for name in made if name in _FAILED.values() for key in spellings(name, row)]:
        del row[key]
    for key in spellings("id", row):
        if as_label(own := row.pop(key)) != as_label(stored["id"]):
            row["input_id"] = own
    return (
        {"id": stored["id"]}
        | row
        | generated
        | {name: None for name in made if name not in generated}
    )


def _object(value: Any) -> Row:
    """Parquet parts hold these as JSON text."""
    return dict((msgspec.json.decode(value) if isinstance(value, str) else value) or {})
