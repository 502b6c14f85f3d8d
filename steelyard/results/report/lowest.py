"""Each metric's lowest-scoring rows, fetched without reading a whole run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from steelyard.core.batch import Part
from steelyard.core.values import Row
from steelyard.metrics.base import Traits
from steelyard.results.aggregation.tally import WORST_ROWS, Tally, merit, worst_rows
from steelyard.results.stored.result import metric_values, read_rows
from steelyard.storage.location import Entry, in_parallel

FETCHED_BYTES = 128 << 20


class Place(NamedTuple):
    merit: float
    file: str
    """Without its suffix."""
    row: int


Places = Mapping[str, Sequence[Place]]
"""For each metric, the worst first."""


def from_tally(tally: Tally) -> Places:
    return {
        name: [Place(own.merit, own.part.name, own.row) for own in notes.worst]
        for name, notes in tally.details.items()
    }


def search(parts: Sequence[Entry], traits: Mapping[str, Traits]) -> tuple[Places, int]:
    """What a tally would know, and the number of rows in the files."""
    places: dict[str, list[Place]] = {name: [] for name in traits}
    seen = 0
    for part in parts:
        rows = read_rows(part.location)
        seen += len(rows)
        for name, own in traits.items() if rows else ():
            worst = worst_rows(merit(metric_values(rows, name), own.direction), Part())
            found = [Place(row.merit, _stem(part), row.row) for row in worst]
            places[name] = sorted(places[name] + found)[:WORST_ROWS]
    return places, seen


def fetch(places: Places, parts: Sequence[Entry]) -> dict[str, list[Row]]:
    files = {_stem(part): part for part in parts}
    depth = _affordable_depth(list(places.values()), files)
    wanted = defaultdict(set)
    for own in places.values():
        for place in own[:depth]:
            wanted[place.file].add(place.row)

    def read(file: str) -> dict[int, Row]:
        indexes = sorted(wanted[file])
        return dict(zip(indexes, read_rows(files[file].location, indexes), strict=True))

    # Threads hide a bucket's delays; on a disk they would only hold more files in memory.
    is_local = all(part.location.is_local for part in parts[:1])
    rows = dict(
        zip(wanted, map(read, wanted) if is_local else in_parallel(read, wanted), strict=True)
    )
    return {name: [rows[at.file][at.row] for at in own[:depth]] for name, own in places.items()}


def _affordable_depth(places: Sequence[Sequence[Place]], files: Mapping[str, Entry]) -> int:
    """How many rows of each metric lie in `FETCHED_BYTES` of files. The very worst always do."""

    def depths() -> Iterator[int]:
        for depth in range(1, WORST_ROWS + 1):
            needed = {place.file for own in places for place in own[:depth]}
            if sum(files[file].size for file in needed) <= FETCHED_BYTES:
                yield depth

    return max(depths(), default=1)


def _stem(part: Entry) -> str:
    return part.location.name.partition(".")[0]
