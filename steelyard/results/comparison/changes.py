"""The rows of a comparison that are worth reading: those that moved most, and those lost."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.core.values import Row
from steelyard.results.comparison.pairing import Joined, Side
from steelyard.results.excerpts import excerpt
from steelyard.stats.exact import Floats

ROWS_LISTED = 10
KINDS = ("worsened", "improved", "lost")


class _Change(NamedTuple):
    rank: float
    """The lowest is listed first."""
    candidate: int
    baseline: int
    """The row's place in each run."""


class Changes:
    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], list[_Change]] = {}

    def add(self, metric: str, joined: Joined, gains: Floats, lost: NDArray[np.bool]) -> None:
        """`gains` are positive where the candidate did better; `lost` marks its failed rows."""
        after, before = joined.candidate.places, joined.baseline.places
        for kind, ranks in zip(KINDS, (gains, -gains, -1.0 * lost), strict=True):
            rows = np.flatnonzero(ranks < 0)
            rows = rows[np.lexsort([after[rows], ranks[rows]])[:ROWS_LISTED]]
            found = [_Change(ranks[row], int(after[row]), int(before[row])) for row in rows]
            kept = self._kept.get((metric, kind), [])
            self._kept[metric, kind] = sorted(kept + found)[:ROWS_LISTED]

    def read(self, baseline: Side, candidate: Side) -> dict[str, dict[str, list[Row]]]:
        """For each metric and kind, the rows with their scores and texts in both runs."""
        listed: dict[str, dict[str, list[Row]]] = {}
        entries = []
        for (metric, kind), changes in self._kept.items():
            rows = listed.setdefault(metric, {})[kind] = [{} for _ in changes]
            entries += [(metric, change, row) for change, row in zip(changes, rows, strict=True)]
        for role, side in (("baseline", baseline), ("candidate", candidate)):
            wanted: dict[int, list[tuple[str, Row]]] = {}
            for metric, change, entry in entries:
                wanted.setdefault(getattr(change, role), []).append((metric, entry))
            for place, row in side.placed(list(wanted)):
                for metric, entry in wanted[place]:
                    entry |= {"id": row["id"], role: excerpt(side.record, side.names[metric], row)}
        return listed
