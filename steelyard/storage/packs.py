"""A store of values by hash, in files that never change, so that any worker can add to it.

A pack is named `<random>-<count>.pack`. It holds the first 8 bytes of each key, sorted; then where
each record ends; then the records. Numbers are little-endian, 8 bytes long. A reader keeps only
those 16 bytes a record, and fetches the records that it wants.
"""

import bisect
import contextlib
import itertools
import mmap
import re
import tempfile
import threading
import uuid
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from steelyard.core import clock
from steelyard.storage.location import Location, in_parallel

_NAME = re.compile(r"[0-9a-f]+-(\d+)\.pack")
_INDEX_BYTES = 16
# Each mapped index holds a file descriptor, so small ones are read instead.
_SMALLEST_INDEX_MAPPED = 256 << 10
_MOST_SMALL_PACKS = 32
_WRITERS_PACK_BYTES = 4 << 20
_FULL_PACK_BYTES = 32 << 20


class Record(NamedTuple):
    key: bytes
    saved_at: float
    value: bytes


_decode = msgspec.msgpack.Decoder(Record).decode


def _short(key: bytes) -> int:
    return int.from_bytes(key[:8], "little")


class _Pack:
    def __init__(self, location: Location, index: bytes | mmap.mmap) -> None:
        self.location = location
        numbers = memoryview(index).cast("Q")
        self._keys, self._ends = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]

    @classmethod
    def write(cls, folder: Location, records: Iterable[Record]) -> "_Pack":
        newest = {record.key: record for record in sorted(records, key=lambda r: r.saved_at)}
        ordered = sorted(newest.values(), key=lambda record: _short(record.key))
        encoded = list(map(msgspec.msgpack.encode, ordered))
        ends = itertools.accumulate(map(len, encoded))
        index = array("Q", [*(_short(record.key) for record in ordered), *ends]).tobytes()
        location = folder / f"{uuid.uuid4().hex}-{len(ordered)}.pack"
        location.write(b"".join([index, *encoded]))
        return cls(location, index)

    @classmethod
    def open(cls, location: Location) -> "_Pack":
        size = _index_size(location)
        if size < _SMALLEST_INDEX_MAPPED:
            return cls(location, location.read(0, size))
        with location.open() if location.is_local else tempfile.TemporaryFile() as file:
            if not location.is_local:
                file.write(location.read(0, size))
                file.flush()
            return cls(location, mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ))

    @property
    def size(self) -> int:
        return self._ends[-1]

    def spans(self, short_key: int) -> Iterator[tuple[int, int]]:
        at = bisect.bisect_left(self._keys, short_key)
        while at < len(self._keys) and self._keys[at] == short_key:
            yield self._span(at)
            at += 1

    def records(self) -> list[Record]:
        data = self.location.read()
        return [_decode(data[slice(*self._span(at))]) for at in range(len(self._keys))]

    def _span(self, at: int) -> tuple[int, int]:
        first = _INDEX_BYTES * len(self._keys)
        return first + (self._ends[at - 1] if at else 0), first + self._ends[at]


def _index_size(location: Location) -> int:
    return _INDEX_BYTES * int(location.name.removesuffix(".pack").rpartition("-")[2])


class PackStore:
    """The newest value of a key wins. Safe to use from several threads."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        # Replaced, never changed, so that readers need no lock.
        self._packs: dict[Location, _Pack] = {}
        self._own: list[_Pack] = []
        self._unsaved: dict[bytes, Record] = {}
        self._changing = threading.RLock()

    def refresh(self) -> None:
        """See what others have added."""
        with self._changing:
            while True:
                listed = [e.location for e in self._folder.children()]
                listed = [location for location in listed if _NAME.fullmatch(location.name)]
                # A pack that has just gone was merged into one that the next listing shows.
                with contextlib.suppress(FileNotFoundError):
                    new = in_parallel(_Pack.open, [at for at in listed if at not in self._packs])
                    known = self._packs | {pack.location: pack for pack in new}
                    self._packs = {location: known[location] for location in listed}
                    return

    def may_have(self, key: bytes) -> bool:
        """Says no, which is the usual answer, without touching the store."""
        return key in self._unsaved or bool(self._places(key))

    def get(self, key: bytes) -> bytes | None:
        if unsaved := self._unsaved.get(key):
            return unsaved.value
        while True:
            try:
                records = [_decode(at.read(start, end)) for at, start, end in self._places(key)]
            except FileNotFoundError:
                self.refresh()
            else:
                return max((r for r in records if r.key == key), default=(None,) * 3)[2]

    def put(self, key: bytes, value: bytes) -> None:
        """It is stored at the next `flush`."""
        self._unsaved[key] = Record(key, clock.now(), value)

    def flush(self) -> None:
        with self._changing:
            if not (records := list(self._unsaved.copy().values())):
                return
            pack = _Pack.write(self._folder, records)
            self._packs = self._packs | {pack.location: pack}
            for record in records:
                if self._unsaved[record.key] is record:
                    del self._unsaved[record.key]
            self._own.append(pack)
            if len(self._own) >= _MOST_SMALL_PACKS:
                self._own = [p for p in self._merge(self._own) if p.size < _WRITERS_PACK_BYTES]

    def compact(self) -> None:
        """Merge small packs, whoever wrote them. Others may read, write and compact meanwhile."""
        with self._changing:
            self.refresh()
            small = [pack for pack in self._packs.values() if pack.size < _FULL_PACK_BYTES // 4]
            sizes = itertools.accumulate(pack.size for pack in small)
            groups: dict[int, list[_Pack]] = {}
            for pack, total in zip(small, sizes, strict=True):
                groups.setdefault(total // _FULL_PACK_BYTES, []).append(pack)
            for group in groups.values():
                if len(group) > 1:
                    self._merge(group)

    def _places(self, key: bytes) -> list[tuple[Location, int, int]]:
        short = _short(key)
        return [(at, *span) for at, pack in self._packs.items() for span in pack.spans(short)]

    def _merge(self, packs: list[_Pack]) -> list[_Pack]:
        records = list(itertools.chain.from_iterable(in_parallel(_records_if_there, packs)))
        merged = [_Pack.write(self._folder, records)] if records else []
        gone = {pack.location for pack in packs}
        kept = {at: pack for at, pack in self._packs.items() if at not in gone}
        self._packs = kept | {pack.location: pack for pack in merged}
        in_parallel(Location.remove, gone)
        return merged


def _records_if_there(pack: _Pack) -> list[Record]:
    try:
        return pack.records()
    except FileNotFoundError:
        return []
