"""A dataset's rows in memory, where the vendors' SDKs keep them, and what became of them."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from steelyard.core.job import Dataset
from steelyard.core.terminal import printable
from steelyard.core.values import Row
from steelyard.datasets.formats.source import Span
from steelyard.datasets.listing import list_files
from steelyard.datasets.reading import read_blocks
from steelyard.datasets.survey import survey
from steelyard.storage.location import Location

Outcome = Mapping[str, Any]
"""A row's entry for one metric: `value` and its details, or `failure`."""

_log = logging.getLogger("steelyard")


def warn(message: str) -> None:
    _log.warning("%s", printable(message))


def read_rows(path: str | os.PathLike[str]) -> list[Row]:
    """As a run reads them: an unreadable row is an empty one, and keeps its place."""
    files = list_files(Dataset.parse(str(Location.parse(path)), "dataset"))
    rows: list[Row] = []
    problems: list[str] = []
    for file in survey(files, ()).files:
        for block in read_blocks(Span(file)):
            rows += block.rows
            found = block.problems.items()
            problems += (f"{file.name}:{block.numbers[i]}: {bad.message}" for i, bad in found)
    if problems:
        warn(f"{len(problems):,} of {len(rows):,} rows cannot be read. The first is {problems[0]}")
    return rows


def failure_note(name: str, outcomes: Iterable[Outcome]) -> str | None:
    """The vendors' results have no count of failures, so the user is told of them."""
    failures = [outcome.get("failure") for outcome in outcomes]
    failed = [(index, failure) for index, failure in enumerate(failures) if failure]
    if not failed:
        return None
    kinds = Counter(str(failure["kind"]) for _, failure in failed)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    index, first = failed[0]
    return (
        f"'{name}' failed on {len(failed):,} of {len(failures):,} rows ({counts}). "
        f"Row {index}: {first['message']}"
    )
