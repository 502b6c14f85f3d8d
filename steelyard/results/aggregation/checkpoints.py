"""Which parts of a run are done. A part's marker holds its tally, and is written after its rows.

A marker is named `<part>.<bytes of rows>.<last|more>.<clean|failures>`, so that a listing tells
what is left to do. It counts only while the rows are there at that size.
"""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from steelyard.core.batch import Part
from steelyard.results.aggregation.tally import Tally
from steelyard.storage.location import PARALLEL_REQUESTS, Location, in_parallel
from steelyard.storage.run_folder import RunFolder


@dataclass
class WrittenParts:
    """Some parts' tally, with a count of their files to hold against the store."""

    tally: Tally = field(default_factory=Tally)
    parts: int = 0
    size: int = 0

    def merge(self, other: "WrittenParts") -> Self:
        self.tally.merge(other.tally)
        self.parts += other.parts
        self.size += other.size
        return self


class Marker(NamedTuple):
    """The file that says a part is done, and what its name tells."""

    location: Location
    part: Part
    size: int
    has_failures: bool

    @classmethod
    def at(cls, location: Location) -> Self:
        name, size, end, outcome = location.name.split(".")
        _, chunk, index = name.split("-")
        part = Part(int(chunk), int(index), last=end == "last")
        return cls(location, part, int(size), outcome == "failures")


def write_part(run: RunFolder, part: Part, suffix: str, rows: bytes, tally: Tally) -> WrittenParts:
    if rows:
        (run.rows / f"{part.name}.{suffix}").write(rows)
    end, outcome = "last" if part.last else "more", "failures" if tally.has_failures else "clean"
    (_folder(run) / f"{part.name}.{len(rows)}.{end}.{outcome}").write(tally.to_bytes())
    return WrittenParts(tally, 1, len(rows))


def all_markers(run: RunFolder) -> list[Marker]:
    entries = sorted(_folder(run).children(), key=lambda entry: entry.modified)
    return [Marker.at(entry.location) for entry in entries]


def done_parts(run: RunFolder) -> list[Marker]:
    sizes = {entry.location.name.partition(".")[0]: entry.size for entry in run.parts()}
    valid = {m.part: m for m in all_markers(run) if sizes.get(m.part.name, 0) == m.size}
    return sorted(valid.values(), key=lambda marker: marker.part.name)


def work_left(chunks: Collection[int], done: Iterable[Marker]) -> dict[int, frozenset[int]]:
    """For each unfinished chunk, the indexes of its parts that are done."""
    left = dict.fromkeys(chunks, frozenset[int]())
    for chunk, markers in itertools.groupby(done, key=lambda marker: marker.part.chunk):
        parts = [marker.part for marker in markers]
        left[chunk] = frozenset(part.index for part in parts)
        if parts[-1].last and parts[-1].index == len(parts) - 1:
            del left[chunk]
    return left


def total(markers: list[Marker]) -> WrittenParts:
    written = WrittenParts(parts=len(markers), size=sum(marker.size for marker in markers))
    for start in range(0, len(markers), 4 * PARALLEL_REQUESTS):
        some = [marker.location for marker in markers[start : start + 4 * PARALLEL_REQUESTS]]
        for data in in_parallel(Location.read, some):
            written.tally.merge(Tally.from_bytes(data))
    return written


def _folder(run: RunFolder) -> Location:
    return run.work / "done"
