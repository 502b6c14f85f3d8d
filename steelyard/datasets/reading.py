"""From a chunk of the input to batches."""

import bisect
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from steelyard.core.batch import Batch, Part
from steelyard.core.scores import Failure, Failures
from steelyard.core.values import Row, column_values
from steelyard.datasets.formats import delimited, json_array, json_lines, parquet
from steelyard.datasets.formats.source import Block, InputFile, Span

MAX_BATCH_BYTES = 6 << 20


@dataclass(frozen=True)
class Chunk:
    """One worker's piece of the input: part of a large file, or many small ones."""

    index: int
    spans: tuple[Span, ...]
    keep: tuple[int, ...] | None = None
    """Which of its rows a limit or a sample chose."""


def inspect(file: InputFile, expected_columns: Collection[str]) -> InputFile:
    """Check the start of a file, and note what reading it needs."""
    if file.size == 0:
        return replace(file, format="jsonl", compressed=False)
    if file.format == "parquet":
        return parquet.inspect(file)
    if file.format in ("csv", "tsv"):
        return delimited.inspect(file, expected_columns)
    return json_lines.inspect(file)


def read_blocks(span: Span) -> Iterator[Block]:
    if span.file.format == "parquet":
        return parquet.read(span)
    if span.file.format == "json":
        return json_array.read(span)
    return delimited.read(span) if span.file.format in ("csv", "tsv") else json_lines.read(span)


@dataclass
class _Gathered:
    """The rows of a batch in the making."""

    rows: list[Row] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)
    ids: list[Any] = field(default_factory=list)
    unreadable: Failures = field(default_factory=dict)
    size: int = 0


@dataclass(frozen=True)
class Reader:
    """A run freezes these, since the same chunk must always give the same batches."""

    columns: Mapping[str, str]
    id_column: str | None
    batch_rows: int

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        """At least one batch, so that even an empty chunk is seen to be done."""
        index = 0
        gathered = _Gathered()
        for span, block in _chosen_blocks(chunk):
            taken = 0
            while taken < len(block.rows):
                if len(gathered.rows) >= self.batch_rows or gathered.size >= MAX_BATCH_BYTES:
                    yield self._batch(gathered, Part(chunk.index, index, last=False))
                    index += 1
                    gathered = _Gathered()
                end = taken + self.batch_rows - len(gathered.rows)
                self._gather(gathered, span, _take(block, range(len(block.rows))[taken:end]))
                taken = end
        yield self._batch(gathered, Part(chunk.index, index, last=True))

    def _gather(self, gathered: _Gathered, span: Span, block: Block) -> None:
        for index, problem in block.problems.items():
            message = f"{_place(span, block.numbers[index])}: {problem.message}"
            gathered.unreadable[len(gathered.rows) + index] = Failure(problem.kind, message)
        gathered.ids += self._ids(span, block)
        gathered.rows += block.rows
        gathered.lines += block.lines
        gathered.size += sum(map(len, block.lines))

    def _ids(self, span: Span, block: Block) -> list[Any]:
        file = span.file.name if span.first_line else f"{span.file.name}@{span.start}"
        if self.id_column is None:
            return [f"{file}:{number}" for number in block.numbers]
        ids = column_values(block.rows, self.id_column, set().union(*block.rows))
        if None in ids or "" in ids:
            pairs = zip(ids, block.numbers, strict=True)
            return [f"{file}:{number}" if own in (None, "") else own for own, number in pairs]
        return ids

    def _batch(self, gathered: _Gathered, part: Part) -> Batch:
        return Batch(
            gathered.rows, gathered.ids, self.columns, gathered.unreadable, gathered.lines, part
        )


def _place(span: Span, number: int) -> str:
    unit = "row" if span.file.format in ("parquet", "json") else "line"
    counted_from = "" if span.first_line else f" after byte {span.start}"
    return f"{span.file.name}, {unit} {number}{counted_from}"


def _chosen_blocks(chunk: Chunk) -> Iterator[tuple[Span, Block]]:
    seen = 0
    for span in chunk.spans:
        for block in read_blocks(span):
            if chunk.keep is None:
                yield span, block
                continue
            first = bisect.bisect_left(chunk.keep, seen)
            end = bisect.bisect_left(chunk.keep, seen + len(block.rows))
            yield span, _take(block, [row - seen for row in chunk.keep[first:end]])
            seen += len(block.rows)
            if end == len(chunk.keep):
                return


def _take(block: Block, indexes: Sequence[int]) -> Block:
    if len(indexes) == len(block.rows):
        return block
    return Block(
        [block.rows[index] for index in indexes],
        [block.lines[index] for index in indexes],
        [block.numbers[index] for index in indexes],
        {new: block.problems[old] for new, old in enumerate(indexes) if old in block.problems},
    )
