"""`dataset.join`: a left join, by an index on disk that every worker looks its rows up in."""

import contextlib
import functools
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import msgspec

from steelyard.core import strict_json
from steelyard.core.errors import JobError, RunError
from steelyard.core.notes import note
from steelyard.core.settings import digest
from steelyard.core.values import Row, as_label, column_values, is_blank, plain_name
from steelyard.datasets.columns import DatasetColumns
from steelyard.datasets.derived import Change, DerivedSource
from steelyard.datasets.source import Block, Preview, Source, Staging
from steelyard.storage.location import Location

SUFFIX_OF_A_CLASH = "_joined"
_PIECE_BYTES = 8 << 20
_ZERO_DECIMAL = re.compile(r"^(-?\d+)\.0$")


@dataclass(frozen=True)
class Joined(DerivedSource):
    other: Source
    key: str
    index: Location | None = None
    folder: Location | None = None
    """Where a run keeps the index. Without a run, it is a temporary file."""
    spool: IO[bytes] | None = None

    @property
    def change(self) -> Change:
        assert self.index
        return functools.partial(_joined, self.index, self.key)

    @property
    def locations(self) -> list[Location]:
        return [*self.inner.locations, *([self.folder] if self.folder else self.other.locations)]

    @property
    def fingerprint(self) -> str:
        return digest([self.inner.fingerprint, self.other.fingerprint])

    @property
    def bytes_to_scan(self) -> int | None:
        known = [own.bytes_to_scan for own in (self.inner, self.other)]
        return None if known == [None, None] else sum(filter(None, known))

    def staged(self, staging: Staging) -> Source:
        other = self.other.staged(staging._replace(most_rows=None))
        folder = staging.folder / digest([staging.run_id, self.fingerprint, self.key])[:32]
        if not staging.is_continued:
            folder.remove_tree()
        return replace(self, inner=self.inner.staged(staging), other=other, folder=folder)

    def preview(self, expected_columns: Collection[str]) -> Preview:
        expected = {*expected_columns, self.key}
        left = self.inner.preview(expected)
        try:
            right = self.other.preview(expected)
        except JobError as error:
            raise JobError(f"dataset.join: {error}") from None
        for preview, side in ((left, "the dataset"), (right, "what is joined")):
            if not (columns := DatasetColumns(preview)).has(self.key):
                raise columns.missing(self.key, f"dataset.join: {side} has no '{self.key}'.")
        spool = tempfile.NamedTemporaryFile(prefix="steelyard-")  # noqa: SIM115
        index = self.folder / "join.sqlite" if self.folder else Location.parse(spool.name)
        if not (self.folder and index.exists()):
            _write_index(right.source, self.key, spool.name)
            if self.folder:
                index.write_pieces(iter(lambda: spool.read(_PIECE_BYTES), b""))
        return replace(self, index=index, spool=None if self.folder else spool).derived(left)


def _keys(rows: Sequence[Row], key: str) -> list[str | None]:
    """7, "7" and the "7.0" that pandas writes are one key."""
    values = column_values(rows, key, set().union(*rows))
    return [
        None if is_blank(own) else _ZERO_DECIMAL.sub(r"\1", as_label(own).strip()) for own in values
    ]


def _write_index(source: Source, key: str, path: str) -> None:
    keyless = 0
    with _explaining(), contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TABLE rows (key TEXT PRIMARY KEY, line BLOB)"
        )
        for split, _ in source.split():
            for block in split.blocks():
                for at, problem in block.problems.items():
                    place = split.place(block.numbers[at])
                    raise JobError(f"dataset.join cannot read {place}: {problem.message}")
                for given, _rows in block.notes:
                    message = given.template.replace("{rows}", "rows that are joined")
                    note(given.kind, message, example=given.example)
                keys = _keys(block.rows, key)
                keyless += keys.count(None)
                for own, line, number in zip(keys, block.lines, block.numbers, strict=True):
                    insert = "INSERT OR IGNORE INTO rows VALUES (?, ?)"
                    if own is not None and not db.execute(insert, (own, line)).rowcount:
                        raise JobError(
                            f"dataset.join: {split.place(number)} repeats the {key} '{own[:80]}'. "
                            "Each joined row needs a key of its own."
                        )
            split.check_unchanged()
    if keyless:
        note("keyless_rows", f"{keyless:,} row(s) to join have no '{key}'.", count=keyless)


@functools.lru_cache(maxsize=4)
def _opened(index: Location, *_while_these_hold: Any) -> sqlite3.Connection:
    """A worker copies a bucket's index to its own disk once."""
    with tempfile.NamedTemporaryFile(prefix="steelyard-") as copy:
        if not index.is_local:
            with index.open() as stored:
                shutil.copyfileobj(stored, copy, _PIECE_BYTES)
            copy.flush()
        db = sqlite3.connect(index.path if index.is_local else copy.name, check_same_thread=False)
        db.execute("SELECT 1 FROM rows LIMIT 1")  # Once open, the file outlives its name.
    return db


def _joined(index: Location, key: str, block: Block) -> Block:
    keys, entry = _keys(block.rows, key), index.entry()
    if entry is None:
        raise RunError(f"{index} was removed while the run needed it.")
    with _explaining():
        wanted = "SELECT key, line FROM rows WHERE key IN (SELECT value FROM json_each(?))"
        db = _opened(index, entry.stamp, os.getpid())
        found = dict(db.execute(wanted, [strict_json.encode(keys).decode()]))
    own_names = {plain_name(name): name for name in set().union(*block.rows)}
    clashes: dict[str, list[int]] = {}
    for at, (row, own) in enumerate(zip(block.rows, keys, strict=True)):
        for name, value in msgspec.json.decode(found.get(own, b"{}")).items():
            if plain_name(name) == plain_name(key):
                continue
            is_clash = own_names.get(plain_name(name)) in row
            row[name + SUFFIX_OF_A_CLASH * is_clash] = value
            if is_clash:
                clashes.setdefault(name, []).append(at)
        block.lines[at] = strict_json.encode(row)
    for name, rows in clashes.items():
        message = f"Both sides of the join have '{name}', in {{rows}}. The joined one is named"
        note("join_clash", f"{message} '{name}{SUFFIX_OF_A_CLASH}'.", rows)
    unmatched = [at for at, own in enumerate(keys) if own not in found and at not in block.problems]
    example = min((keys[at] or "" for at in unmatched), default="")
    note(
        "unmatched_rows", f"dataset.join found no '{key}' for {{rows}}.", unmatched, example=example
    )
    return block


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise RunError(
            f"The join's index failed: {error}. If the disk is full, set TMPDIR to another."
        ) from error
