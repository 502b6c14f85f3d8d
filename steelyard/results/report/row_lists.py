"""Which rows a run's report lists: those that answer the question that its verdict raises."""

import math
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from steelyard.core.filters import Filter
from steelyard.core.values import Row
from steelyard.results.aggregation.tally import Tally
from steelyard.results.display import counted, score, shortened
from steelyard.results.gates.statistic import targets
from steelyard.results.report.listed_rows import RowList, listed_score
from steelyard.results.stored.queries import RowIndex
from steelyard.results.stored.run import StoredRun
from steelyard.results.stored.worst_rows import worst_among, worst_rows
from steelyard.stats.exact import Integers

_MOST_BYTES_SEARCHED = 512 << 20
_MOST_SLICES = 8
_EXAMPLES_OF_A_CAUSE = 3
_EXAMPLES_OF_A_SIDE = 10


class RowLists:
    def __init__(self, run: StoredRun, tally: Tally | None) -> None:
        self._run, self._tally, self._metrics = run, tally, run.summary["metrics"]

    @cached_property
    def _index(self) -> RowIndex:
        parts = self._run.parts
        stride = math.ceil(sum(part.size for part in parts) / _MOST_BYTES_SEARCHED) or 1
        index = RowIndex(self._run, range(0, len(parts), stride))
        index.prepare()
        return index

    @cached_property
    def failed_rows(self) -> int | None:
        """The rows that failed on any metric. None for a run too large to search whole."""
        failing = [name for name, own in self._metrics.items() if own["failed"]]
        if len(failing) < 2:
            return sum(own["failed"] for own in self._metrics.values())
        rows = np.concatenate([self._index.select([Filter(f"{name}.failure")]) for name in failing])
        return len(np.unique(rows)) if self._index.is_whole else None

    def all(self) -> list[RowList]:
        failed_gates = [gate for gate in self._run.summary.get("gates", []) if not gate["passed"]]
        failing = [
            (own.metric, gate["slice"])
            for gate in failed_gates
            for own in targets(gate["metric"], self._metrics)
        ]
        slices = dict.fromkeys(
            (name, Filter(at["column"], "=", at["value"]))
            for name, at in failing
            if at and name in self._metrics
        )
        worst = worst_rows(self._run, self._tally)
        names = sorted(self._metrics, key=lambda name: name not in {own for own, _ in failing})
        lists = [self._of_slice(*own) for own in list(slices)[:_MOST_SLICES]]
        lists += (own for name in names for own in self._of_metric(name, worst[name]))
        lists.insert(
            0 if self._run.summary["status"] == "too_many_failures" else len(lists),
            self._failures(),
        )
        return [own for own in lists if own.rows]

    def _of_metric(self, name: str, worst: list[Row]) -> Iterator[RowList]:
        own = self._metrics[name]
        if self._run.record.metrics[name].traits.kind == "pairwise":
            for side, value in (("baseline wins", 0), ("candidate wins", 1), ("ties", 0.5)):
                numbers = self._index.select(where := [Filter(name, "=", str(value))])
                about = f"Of {counted(len(numbers), 'row')}{self._among}."
                rows = self._fetch(name, numbers, _EXAMPLES_OF_A_SIDE)
                yield self._list(f"{name}: {side}", name, rows, about, where)
            return
        counts = own["distribution"] or {}
        last = worst[-1]["scores"][name]["value"] if worst else None
        pairs = zip(counts.get("values", ()), counts.get("counts", ()), strict=False)
        ties = sum(rows for value, rows in pairs if value == last)
        yield self._list(name, name, worst, _about(name, worst, own["scored"], int(ties)))

    def _of_slice(self, name: str, where: Filter) -> RowList:
        numbers = self._index.select([where, Filter(name)])
        rows = self._fetch(name, numbers)
        last = rows[-1]["scores"][name]["value"] if rows else None
        about = _about(
            name,
            rows,
            len(numbers),
            int((self._index.scores(name)[numbers] == last).sum()),
            self._among,
        )
        return self._list(f"{name} for {shortened(str(where))}", name, rows, about, [where])

    def _failures(self) -> RowList:
        listed, seen, record = [], set(), self._run.record
        for name, own in self._metrics.items():
            for kind in own["failures"]:
                numbers = self._index.select([Filter(f"{name}.failure", "=", kind)])
                spread = numbers[:: math.ceil(len(numbers) / _EXAMPLES_OF_A_CAUSE) or 1]
                fresh = [number for number in spread.tolist() if (number, kind) not in seen]
                seen |= {(number, kind) for number in fresh}
                rows = self._index.rows(np.array(fresh, np.int64))
                listed.append(
                    [
                        listed_score(record, name, row)._replace(score=f"{name}: {kind}")
                        for row in rows
                    ]
                )
        # One of each cause comes first, so that a short list still has them all.
        rows_in_turn = [own[at] for at in range(_EXAMPLES_OF_A_CAUSE) for own in listed if own[at:]]
        first = next((name for name, own in self._metrics.items() if own["failed"]), "")
        return RowList(
            "failed rows",
            rows_in_turn,
            "Examples of each cause.",
            self._command([Filter(f"{first}.failure")]),
        )

    @property
    def _among(self) -> str:
        return "" if self._index.is_whole else " in the part of the run that was searched"

    def _fetch(self, name: str, numbers: Integers, *most: int) -> list[Row]:
        addresses = worst_among(self._index, name, numbers, *most)
        return list(map(self._run.rows_at(addresses).__getitem__, addresses))

    def _list(
        self, title: str, name: str, rows: list[Row], about: str, where: Sequence[Filter] = ()
    ) -> RowList:
        sort = f"--sort={'-' * (self._metrics[name]['direction'] == 'lower')}{name}"
        listed = [listed_score(self._run.record, name, row) for row in rows]
        return RowList(title, listed, about, self._command(where, sort))

    def _command(self, where: Sequence[Filter], *more: str) -> str:
        filters = (word for own in where for word in ("--where", str(own)))
        return shlex.join(["steelyard", "rows", str(self._run.folder.root), *filters, *more])


def _about(name: str, rows: list[Row], scored: int, ties: int, among: str = "") -> str:
    if not rows:
        return ""
    last = rows[-1]["scores"][name]["value"]
    more = ties - sum(row["scores"][name]["value"] == last for row in rows)
    tied = f" {more:,} more also score {score(last)}." * (more > 0)
    return f"The worst of {counted(scored, 'scored row')}{among}.{tied}"
