"""Bounded, mergeable state of many series of numbers, for each group of some rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from steelyard.stats import exact
from steelyard.stats.estimates import Sample
from steelyard.stats.exact import Floats, Integers
from steelyard.stats.table import CELL_BITS, Columns, Grouping, Table

MANTISSA_BITS = 7
"""A histogram's bucket is at most 1/128 of its values wide."""
EXACT_CLUSTERS = 10_000
EXACT_SLICED_CLUSTERS = 100_000
"""Pairs of a group and a cluster."""

# Products this small keep BLAS from starting threads, which would cost more than they save.
_PRODUCT_ROWS = 512
_FEWEST_ROWS_FOR_BLAS = 30

Key = tuple[str, ...]


class Series:
    """A batch's values, NaN where a row has none, ready for any number of breakdowns."""

    def __init__(self, values: Floats) -> None:
        present = np.isfinite(values)
        # Adding zero makes -0.0 plain 0.0, so that the order of rows cannot choose between them.
        self.values = values + 0.0
        known = self.values
        self.extremes = {"low": known, "high": known}
        if not present.all():
            known = np.where(present, known, 0)
            self.extremes = {
                "low": np.where(present, known, np.inf),
                "high": np.where(present, known, -np.inf),
            }
        self.present = present
        self.sums: Columns = {"n": present}
        self.sums |= {f"sum:{place}": limb for place, limb in exact.limbs(known).items()}
        self.squares = {f"square:{p}": limb for p, limb in exact.square_limbs(known).items()}

    @cached_property
    def ascending(self) -> Floats:
        return np.sort(self.values[self.present])

    @cached_property
    def order(self) -> Integers:
        """The rows of `ascending`."""
        rows = np.flatnonzero(self.present)
        return rows[self.values[rows].argsort()]


class Breakdown:
    """Tables by key, whose groups have names. `Groups` fills one from a batch."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.numbers = {name: number for number, name in enumerate(names)}
        self.tables: dict[Key, Table] = {}

    def merge(self, other: "Breakdown") -> None:
        numbers = [self.numbers.setdefault(name, len(self.numbers)) for name in other.numbers]
        groups = np.array(numbers, np.int64)
        for key, table in other.tables.items():
            self.tables.setdefault(key, table.empty()).merge(table, groups)

    def group(self, name: str) -> "Group":
        return Group(self, self.numbers.get(name, len(self.numbers)))

    def dump(self) -> list[Any]:
        return [list(self.numbers), [(key, table.dump()) for key, table in self.tables.items()]]

    @classmethod
    def load(cls, dumped: list[Any]) -> Self:
        breakdown = cls(dumped[0])
        breakdown.tables = {tuple(key): Table.load(table) for key, table in dumped[1]}
        return breakdown


class Group:
    """Reads one group of a breakdown. What was never added is empty."""

    def __init__(self, breakdown: Breakdown, number: int) -> None:
        self._tables = breakdown.tables
        self._number = number
        self._samples: dict[Key, Sample | None] = {}

    def table(self, key: Key, role: str) -> Columns:
        table = self._tables.get((*key, role))
        return table.group(self._number) if table else {}

    def has_exact_clusters(self, key: Key) -> bool:
        return self._tables[*key, "clusters"].is_exact

    def counts(self, key: Key) -> dict[str, int]:
        found = self.table(key, "counts")
        return {name: int(found[name][0]) for name in sorted(found) if found[name][0]}

    def sample(self, key: Key) -> Sample | None:
        if key not in self._samples:
            moments = self.table(key, "moments")
            self._samples[key] = Sample(moments, self.table(key, "clusters")) if moments else None
        return self._samples[key]


class Groups:
    """A batch's rows in named groups. What is added goes into `breakdown`."""

    def __init__(
        self,
        names: Sequence[str],
        numbers: Integers,
        clusters: Integers | None,
        limit: int,
        rows: Integers | None = None,
    ) -> None:
        """`numbers` holds each row's place in `names`, and `clusters` a hash of its cluster.

        Where a row can be in several groups, `rows` holds the row of each of `numbers`.
        """
        self.rows = rows
        clusters = clusters if clusters is None or rows is None else clusters[rows]
        self.breakdown = Breakdown(names)
        self.names = names
        self.numbers = numbers
        self._limit = limit
        self._by_group = Grouping.by(numbers << CELL_BITS)
        self._by_cluster = None
        if clusters is not None:
            self._by_cluster = Grouping.by(numbers << CELL_BITS | clusters)

    def add_counts(self, key: Key, marks: Columns) -> None:
        """For each name, the number of rows that are marked."""
        if self.rows is not None:
            marks = {name: own[self.rows] for name, own in marks.items()}
        self.breakdown.tables[*key, "counts"] = Table.of(self._by_group, marks)

    def add_mean(self, key: Key, series: Series) -> None:
        series = self._of_members(series)
        columns = series.sums | series.squares | series.extremes
        self._add((*key, "moments"), self._by_group.keys, self._by_group.combine(columns))
        self._add_clusters(key, series.sums)

    def add_histogram(self, key: Key, series: Series) -> None:
        series = self._of_members(series)
        values = series.ascending
        bits = values.view(np.int64)
        # With a negative number's bits turned over, a float's bits sort as it does.
        keys = ((bits ^ (bits >> 63 & 2**63 - 1)) >> 52 - MANTISSA_BITS) + (1 << 11 + MANTISSA_BITS)
        if len(self.names) > 1:
            numbers = self.numbers[series.order]
            order = numbers.astype(np.uint16).argsort(kind="stable")
            keys, values = (numbers << CELL_BITS | keys)[order], values[order]
        keys, starts, _ = Grouping.by(keys)
        counts = np.diff(starts, append=len(values))
        columns = {"n": counts, "low": values[starts], "high": values[starts + counts - 1]}
        self._add((*key, "histogram"), keys, columns)

    def add_corpus(self, key: Key, counts: Integers, scored: Series) -> None:
        """Sums of each row's counts and of their products, from which their covariance follows."""
        counts = counts if self.rows is None else counts[self.rows]
        sums: Columns = {"n": self._of_members(scored).present, "counts": counts}
        columns = self._by_group.combine(sums)
        if self._by_cluster is None:
            columns["products"] = _products(
                self._by_group.arrange(counts).astype(np.int64, copy=False), self._by_group.starts
            )
        self._add((*key, "moments"), self._by_group.keys, columns)
        self._add_clusters(key, sums)

    def _of_members(self, series: Series) -> Series:
        return series if self.rows is None else Series(series.values[self.rows])

    def _add_clusters(self, key: Key, sums: Columns) -> None:
        if self._by_cluster is not None:
            columns = self._by_cluster.combine(sums)
            self._add((*key, "clusters"), self._by_cluster.keys, columns, self._limit)

    def _add(self, key: Key, keys: Integers, columns: Columns, limit: int | None = None) -> None:
        if not columns["n"].all():
            filled = np.flatnonzero(columns["n"])
            keys, columns = keys[filled], {name: own[filled] for name, own in columns.items()}
        self.breakdown.tables[key] = Table(keys, columns, limit)


def _products(lines: Integers, starts: Integers) -> Integers:
    """For each group of lines, the sums of the products of every two columns."""
    if len(starts) * _FEWEST_ROWS_FOR_BLAS > len(lines):
        by_column = [np.add.reduceat(lines * own[:, None], starts) for own in lines.T]
        return np.stack(by_column, axis=1)
    totals = np.zeros((len(starts), lines.shape[1], lines.shape[1]), np.int64)
    for total, group in zip(totals, np.split(lines.astype(np.float64), starts[1:]), strict=True):
        for start in range(0, len(group), _PRODUCT_ROWS):
            block = group[start : start + _PRODUCT_ROWS]
            total += (block.T @ block).astype(np.int64)
    return totals
