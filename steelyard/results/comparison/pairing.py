"""Two runs' rows joined by id, in bounded memory.

Each row becomes a short record in one of several temporary files, chosen by a hash of its id.
Rows of the same id thus meet in the same pair of files, which are joined one pair at a time.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.core.errors import JobError, RunError, alternatives
from steelyard.core.values import Row, as_label
from steelyard.results.aggregation import slicing
from steelyard.results.display import without_variant
from steelyard.results.stored.run import RowAddress, StoredRun, input_batch, metric_values
from steelyard.stats.breakdown import Groups
from steelyard.stats.exact import Floats, Integers

ROWS_IN_MEMORY = 100_000
ROW_BITS = 32
"""A row's place in a run is its file's number above this many bits of its index there."""
ABSENT = -1

Records = NDArray[np.void]


@dataclass(frozen=True)
class Side(StoredRun):
    """A finished run, or one variant of it."""

    variant: str | None
    names: dict[str, str]
    """Each metric's name in the run, by its name in the comparison."""

    @classmethod
    def select(cls, path: str | os.PathLike[str], variant: str | None = None) -> Self:
        run = StoredRun.open(path)
        folder, summary = run.folder, run.summary
        metrics = summary["metrics"]
        names = {name: name for name in metrics}
        if variant is not None:
            known = dict.fromkeys(own["variant"] for own in metrics.values() if "variant" in own)
            if variant not in known:
                options = alternatives(variant, known, "variants")
                raise JobError(f"{folder.root} has no variant '{variant}'. {options}")
            own = (name for name in metrics if metrics[name].get("variant") == variant)
            names = {without_variant(name, metrics[name]): name for name in own}
        return cls(folder, summary, variant, names)

    def placed(self, places: Sequence[int]) -> Iterator[tuple[int, Row]]:
        for at, row in self.rows_at(RowAddress(*divmod(p, 1 << ROW_BITS)) for p in places).items():
            yield at.part << ROW_BITS | at.row, row


class Half(NamedTuple):
    """One run's share of some joined rows."""

    places: Integers
    """`ABSENT` where the run has no row of that id."""
    values: Floats
    """A column for each metric; NaN where the row is absent or failed."""


class Joined(NamedTuple):
    baseline: Half
    candidate: Half
    groups: dict[str, Groups]


class Pairing:
    def __init__(
        self, baseline: Side, candidate: Side, metrics: Sequence[str], slices: Sequence[str]
    ) -> None:
        self._sides = (baseline, candidate)
        self._metrics = metrics
        self._labels = {column: {slicing.NO_VALUE: 0} for column in slices}
        self.cluster = candidate.record.cluster or baseline.record.cluster
        self._clustered_side = int(bool(candidate.record.cluster))
        self._same_input = _files(baseline) == _files(candidate)
        self._files = max(side.summary["rows"] for side in self._sides) // ROWS_IN_MEMORY + 1
        self._layout = np.dtype(
            [
                ("id", "S16"),
                ("place", "i8"),
                ("cluster", "i8"),
                ("values", "f8", (len(metrics),)),
                ("slices", "i4", (len(slices),)),
            ]
        )
        for side in self._sides:
            if side.record.id_column is None and not self._same_input:
                raise JobError(
                    f"{side.folder.root} knows its rows only by position, and the two runs read "
                    "different input, so their rows may not line up. Give each row an `id`, or "
                    "name a column that identifies it in dataset.id, and run them again."
                )

    def __iter__(self) -> Iterator[Joined]:
        """Every id of either run, once."""
        try:
            with tempfile.TemporaryDirectory(prefix="steelyard-compare-") as scratch:
                folder = Path(scratch)
                for side in range(2):
                    self._spill(side, folder)
                for number in range(self._files):
                    baseline, candidate = (self._load(side, folder, number) for side in range(2))
                    if len(baseline) or len(candidate):
                        yield self._join(baseline, candidate)
        except OSError as error:
            raise RunError(
                f"Cannot compare the runs: {error}. If the disk is full, set TMPDIR to another."
            ) from error

    def _spill(self, side: int, folder: Path) -> None:
        run = self._sides[side]
        waiting: list[Records] = []
        seen = written = 0
        for number, rows in enumerate(run.rows_by_part()):
            waiting.append(self._records(side, number, rows))
            seen += len(rows)
            if seen - written >= ROWS_IN_MEMORY:
                self._write(side, folder, waiting)
                waiting, written = [], seen
        self._write(side, folder, waiting)

    def _records(self, side: int, part: int, rows: list[Row]) -> Records:
        run, batch = self._sides[side], input_batch(rows)
        ids = [as_label(own).encode(errors="surrogatepass") for own in batch.ids]
        if run.record.id_column and not self._same_input:
            # A row without an id is known by its position, which means nothing in other input.
            for index, own in enumerate(batch.column(run.record.id_column)):
                if own is None or own == "":
                    ids[index] += b"\xff%d" % side
        records = np.zeros(len(rows), self._layout)
        records["id"] = [hashlib.blake2s(own, digest_size=16).digest() for own in ids]
        records["place"] = part << ROW_BITS | np.arange(len(rows))
        if self.cluster and side == self._clustered_side:
            records["cluster"] = slicing.cluster_hashes(batch, self.cluster)
        for index, metric in enumerate(self._metrics):
            records["values"][:, index] = metric_values(rows, run.names[metric])
        for index, (column, known) in enumerate(self._labels.items()):
            labels, numbers = slicing.numbered(batch.column(column))
            places = np.array([known.setdefault(label, len(known)) for label in labels], np.int64)
            slicing.check_slice_size(column, len(known) - 1)
            records["slices"][:, index] = places[numbers]
        return records

    def _write(self, side: int, folder: Path, waiting: list[Records]) -> None:
        records = np.concatenate([np.zeros(0, self._layout), *waiting])
        numbers = records["id"].copy().view("<u8")[::2] % self._files
        order = numbers.argsort()
        ends = numbers[order].searchsorted(np.arange(1, self._files))
        for number, own in enumerate(np.split(records[order], ends)):
            with (folder / f"{side}-{number}").open("ab") as file:
                file.write(own.tobytes())

    def _load(self, side: int, folder: Path, number: int) -> Records:
        path = folder / f"{side}-{number}"
        # Rows of one id all land in one file. If it is far over its share, its start shows that.
        records = np.fromfile(path, self._layout, count=ROWS_IN_MEMORY * 2 + 1000)
        records = records[records["id"].argsort(kind="stable")]
        repeated = records["place"][1:][records["id"][1:] == records["id"][:-1]]
        if len(repeated):
            run = self._sides[side]
            _, row = next(run.placed([int(repeated.min())]))
            raise JobError(
                f"{run.folder.root} has more than one row with the id '{as_label(row['id'])}', so "
                "its rows cannot be paired. Set dataset.id to a column that differs in every row."
            )
        return records

    def _join(self, baseline: Records, candidate: Records) -> Joined:
        ids, places = np.unique(np.hstack([baseline["id"], candidate["id"]]), return_inverse=True)
        both = np.zeros((2, len(ids)), self._layout)
        both["place"], both["values"] = ABSENT, np.nan
        both[0, places[: len(baseline)]], both[1, places[len(baseline) :]] = baseline, candidate
        # A pair is in the candidate's slice, or else the baseline's.
        numbers = np.where(both["slices"][1], both["slices"][1], both["slices"][0])
        slices = {
            column: _in_use(list(labels), numbers[:, index])
            for index, (column, labels) in enumerate(self._labels.items())
        }
        clusters = both["cluster"][self._clustered_side] if self.cluster else None
        before, after = (Half(own["place"], own["values"]) for own in both)
        return Joined(before, after, slicing.group_rows(len(ids), slices, clusters))


def _in_use(labels: list[str], numbers: Integers) -> slicing.Numbered:
    used, places = np.unique(numbers, return_inverse=True)
    return [labels[number] for number in used], places


def _files(side: Side) -> Mapping[str, tuple[int, str]]:
    return {file.name: (file.size, file.version) for file in side.record.inputs}
