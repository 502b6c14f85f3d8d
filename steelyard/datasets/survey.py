"""A look at the dataset before any work: its columns, a sample of its rows and its size."""

import functools
import itertools
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from steelyard.core.errors import JobError
from steelyard.core.values import Row
from steelyard.datasets.formats.source import BLOCK_BYTES, Block, InputFile, Span
from steelyard.datasets.reading import inspect, read_blocks
from steelyard.storage.location import in_parallel

_FILES_SAMPLED = 16
_BYTES_SAMPLED = 2 << 20
MOST_ROWS_SEARCHED = 200_000
_MOST_BYTES_SEARCHED = 256 << 20


@dataclass(frozen=True)
class Survey:
    files: list[InputFile]
    sample: list[Row]
    """The readable rows at the start of some of the files."""
    rows: int
    """An estimate, unless the sample took in everything."""
    row_bytes: float
    """The usual size of a row as JSON."""

    def further_rows(self) -> Iterator[list[Row]]:
        """More of the dataset, within limits, to look for what the sample lacks."""
        rows = size = 0
        for block in itertools.chain.from_iterable(read_blocks(Span(f)) for f in self.files):
            yield block.rows
            rows += len(block.rows)
            size += _weight(block)
            if rows >= MOST_ROWS_SEARCHED or size >= _MOST_BYTES_SEARCHED:
                return


def survey(files: list[InputFile], expected_columns: Collection[str]) -> Survey:
    look = functools.partial(inspect, expected_columns=expected_columns)
    # Threads hide a store's delay, but only slow down the reading of a disk.
    is_local = all(file.location.is_local for file in files)
    files = list(map(look, files)) if is_local else in_parallel(look, files)
    filled = [file for file in files if file.size]
    sample: list[Row] = []
    problems: list[str] = []
    rows_seen = bytes_seen = 0
    sampled_rows = sampled_size = 0.0
    # Every nth file first, so that the sample is spread; the others only if those were empty.
    stride = max(1, len(filled) // _FILES_SAMPLED)
    spread = itertools.chain.from_iterable(filled[first::stride] for first in range(stride))
    for count, file in enumerate(spread):
        if count >= _FILES_SAMPLED and sample:
            break
        blocks, is_whole = _head(file, _BYTES_SAMPLED // min(len(filled), _FILES_SAMPLED))
        for block in blocks:
            sample += [row for index, row in enumerate(block.rows) if index not in block.problems]
            problems += [
                f"{file.name}, line {block.numbers[index]}: {problem.message}"
                for index, problem in block.problems.items()
            ]
        rows = sum(len(block.rows) for block in blocks)
        size = sum(sum(map(len, block.lines)) + len(block.lines) for block in blocks)
        rows_seen += rows
        bytes_seen += size
        sampled_rows += rows if is_whole else _estimate_rows(file, blocks, size / max(rows, 1))
        sampled_size += file.size
    if not sample:
        raise JobError(
            f"The dataset has no readable row. {problems[0]}"
            if problems
            else "The dataset is empty."
        )
    total = sampled_rows * sum(file.size for file in files) / sampled_size
    return Survey(files, sample, max(1, round(total)), bytes_seen / rows_seen)


def _head(file: InputFile, wanted_bytes: int) -> tuple[list[Block], bool]:
    blocks: list[Block] = []
    for block in read_blocks(Span(file)):
        if wanted_bytes <= 0:
            return blocks, False
        blocks.append(block)
        wanted_bytes -= _weight(block)
    return blocks, True


def _weight(block: Block) -> int:
    """Unreadable rows count too, or a large file of them would be searched to its end."""
    return sum(map(len, block.lines)) + sum(len(p.message) for p in block.problems.values())


def _estimate_rows(file: InputFile, blocks: list[Block], row_bytes: float) -> float:
    if file.format == "parquet":
        return sum(file.row_groups)
    if file.format in ("csv", "tsv"):
        cells = [len(cell.encode()) + 1 for row in blocks[0].rows for cell in row.values()]
        row_bytes = sum(cells) / len(blocks[0].rows) if cells else row_bytes
    return file.size * _expansion(file) / max(row_bytes, 1)


def _expansion(file: InputFile) -> float:
    if not file.compressed:
        return 1
    packed = file.location.read(0, BLOCK_BYTES)
    unpacker = zlib.decompressobj(wbits=31)
    size = len(unpacker.decompress(packed, 16 * BLOCK_BYTES))
    return size / (len(packed) - len(unpacker.unconsumed_tail) - len(unpacker.unused_data))
