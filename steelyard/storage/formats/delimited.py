"""CSV and TSV, as spreadsheets save them. A cell stays the text that it is."""

import csv
import io
import itertools
from collections import Counter, deque
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import IO

import msgspec

from steelyard.core.errors import JobError
from steelyard.core.scores import Failure
from steelyard.core.values import Row, plain_name
from steelyard.storage.formats.source import (
    BLOCK_BYTES,
    MAX_ROW_BYTES,
    Block,
    InputFile,
    Span,
    as_text,
    is_decoded,
    open_bytes,
    read_head,
    undecodable,
    unreadable,
)

_DELIMITERS = ",;\t|"
_ROWS_SEARCHED_FOR_HEADER = 30

_encode = msgspec.json.Encoder().encode


def inspect(file: InputFile, expected: Collection[str]) -> InputFile:
    """Find the separator, and the header below any title, by the columns that the job expects."""
    _allow_long_cells()
    head = read_head(file)
    wanted = set(map(plain_name, expected))
    usual = "\t" if file.format == "tsv" else ","
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        line = 1
        rows = []
        for cells in itertools.islice(reader, _ROWS_SEARCHED_FOR_HEADER):
            if filled := [cell for cell in cells if cell.strip()]:
                rows.append((line, len(cells), filled))
            line = reader.line_num + 1
        widths = Counter(width for _, width, _ in rows)
        for line, width, filled in rows:
            known = len(wanted.intersection(map(plain_name, filled)))
            # Without a known name: the first row of several cells that is as wide as most rows.
            is_table = len(filled) > 1
            rank = (known, is_table, widths[width] * is_table, -line, delimiter == usual)
            candidates.append((rank, delimiter, line))
    if not candidates:
        return file
    _, delimiter, line = max(candidates)
    return replace(file, delimiter=delimiter, header_line=line)


def read(span: Span) -> Iterator[Block]:
    _allow_long_cells()
    file = span.file
    with open_bytes(file) as stream:
        records = _records(as_text(stream, file), file)
        _, names = next(records, (0, []))
        header = _header(names, file)
        while block := _next_block(records, header, file):
            yield block


def _allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


def _header(names: list[str] | Failure, file: InputFile) -> list[str]:
    if isinstance(names, Failure):
        raise JobError(f"The header of {file.location} is {names.message}")
    if not is_decoded("".join(names)):
        raise JobError(f"The header of {file.location} is {undecodable(file).message}")
    header = [name.strip() for name in names]
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        raise JobError(f"{file.location} has two columns named '{repeated[0]}'. Rename one.")
    return header


def _next_block(
    records: Iterator[tuple[int, list[str] | Failure]], header: list[str], file: InputFile
) -> Block | None:
    numbers: list[int] = []
    block = Block(numbers=numbers)
    size = 0
    for number, cells in records:
        row = cells if isinstance(cells, Failure) else _row(cells, header)
        try:
            line = _encode(row)
        except UnicodeEncodeError:
            row = undecodable(file)
        if isinstance(row, Failure):
            block.problems[len(numbers)] = row
            row, line = {}, b"{}"
        block.rows.append(row)
        block.lines.append(line)
        numbers.append(number)
        size += len(line)
        if size >= BLOCK_BYTES:
            break
    return block if numbers else None


def _row(cells: list[str], header: list[str]) -> Row | Failure:
    named = len(header) - len(list(itertools.takewhile(lambda name: not name, header[::-1])))
    if any(map(str.strip, cells[max(named, 1) :])):
        return unreadable(
            f"{len(cells)} cells under a header of {named}. Quote a cell that holds the separator."
        )
    if all(header):
        return dict(zip(header, cells, strict=False))
    # pandas leaves its index without a name.
    named_cells = enumerate(zip(header, cells, strict=False), 1)
    return {name or f"column_{n}": cell for n, (name, cell) in named_cells if name or cell}


def _records(stream: IO[str], file: InputFile) -> Iterator[tuple[int, list[str] | Failure]]:
    """Each record that is not empty, from the header on, with its first line's number."""
    lines = _Lines(stream, file)
    for _ in itertools.islice(lines, file.header_line - 1):
        pass
    reader = csv.reader(lines, delimiter=file.delimiter, strict=True)
    while True:
        number = lines.start_record()
        try:
            cells = next(reader, None)
        except csv.Error:
            first_line = lines.keep_only_first()
            if file.delimiter != "\t":
                yield number, unreadable('badly quoted. Inside a quoted cell, write " as "".')
                continue
            # Much TSV has no quoting at all, and a cell may simply start with a quotation.
            cells = first_line.rstrip("\r\n").split("\t")
        if cells is None:
            return
        if any(map(str.strip, cells)):
            yield number, cells


class _Lines:
    """Lines for the csv reader. Those that an unclosed quote swallowed can be read again."""

    def __init__(self, stream: IO[str], file: InputFile) -> None:
        self._stream = stream
        self._file = file
        self._again: deque[str] = deque()
        self._record: list[str] = []
        self._record_size = 0
        self._lines_before = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if self._record_size > MAX_ROW_BYTES:
            raise csv.Error("The record is too long.")
        line = self._again.popleft() if self._again else self._stream.readline(MAX_ROW_BYTES + 1)
        if not line:
            raise StopIteration
        if len(line) > MAX_ROW_BYTES:
            raise JobError(f"{self._file.location} has a line past the limit of 32 MiB for a row.")
        self._record.append(line)
        self._record_size += len(line)
        return line

    def start_record(self) -> int:
        self._lines_before += len(self._record)
        self._record = []
        self._record_size = 0
        return self._lines_before + 1

    def keep_only_first(self) -> str:
        self._again.extendleft(reversed(self._record[1:]))
        del self._record[1:]
        return self._record[0]
