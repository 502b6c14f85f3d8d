"""Cut the input into chunks. The cuts depend on the input alone, never on the workers."""

import bisect
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from steelyard.core.job import Dataset
from steelyard.datasets.formats import json_lines
from steelyard.datasets.formats.source import BLOCK_BYTES, InputFile, Span, open_bytes
from steelyard.datasets.reading import Chunk, read_blocks
from steelyard.datasets.survey import Survey
from steelyard.storage.location import in_parallel

# The local runner deals chunks out once, so there must be enough of them to come out even.
_FEWEST_CHUNKS = 64
# Chunks travel inside the pipeline's graph, whose size runners limit.
_MOST_CHUNKS = 5000
# Scoring a batch takes some thirty times its size in memory.
_COMPUTED_BATCH_BYTES = (128 << 10, 1 << 20)
# In a bucket each batch also costs several requests.
_COMPUTED_REMOTE_BATCH_BYTES = (128 << 10, 4 << 20)
_CALLED_BATCH_ROWS = (4, 500)
# Numbering lines takes a pass over the files. Past this, it is done only if ids need it.
_MOST_BYTES_NUMBERED = 4 << 30


@dataclass(frozen=True)
class Chunking:
    chunks: list[Chunk]
    batch_rows: int
    rows: int
    """An estimate, for showing progress."""


def cut(
    survey: Survey, dataset: Dataset, calls_models: bool, has_ids: bool, may_be_slow: bool = False
) -> Chunking:
    """`may_be_slow`: a metric may take seconds a row, so even a few rows make several chunks."""
    rows = min(survey.rows, dataset.limit or dataset.sample or survey.rows)
    is_local = all(file.location.is_local for file in survey.files)
    sizes = _COMPUTED_BATCH_BYTES if is_local else _COMPUTED_REMOTE_BATCH_BYTES
    fewest, most = (
        _CALLED_BATCH_ROWS
        if calls_models
        else (math.ceil(size / survey.row_bytes) for size in sizes)
    )
    fewest = min(fewest, _CALLED_BATCH_ROWS[0]) if may_be_slow else fewest
    batch_rows = min(max(rows // _FEWEST_CHUNKS, fewest), most)
    rows_to_cut = rows if dataset.limit else survey.rows
    chunk_rows = max(batch_rows * rows_to_cut / rows, rows_to_cut / _MOST_CHUNKS)
    total_bytes = sum(file.size for file in survey.files)
    chunk_bytes = math.ceil(chunk_rows * total_bytes / survey.rows)

    chunks: Iterable[Chunk] = _group(survey.files, chunk_bytes)
    if dataset.limit:
        chunks = _first_rows(chunks, dataset.limit)
    chunks = list(chunks)
    if not has_ids or total_bytes <= _MOST_BYTES_NUMBERED:
        chunks = _number_lines(chunks)
    if dataset.sample:
        chunks = _sample_rows(chunks, dataset.sample, dataset.seed)
    # Twice the usual, so that a chunk of shorter rows is still one batch.
    return Chunking(chunks, 2 * batch_rows, rows)


def _group(files: list[InputFile], chunk_bytes: int) -> Iterator[Chunk]:
    indexes = itertools.count()
    spans: list[Span] = []
    gathered = 0.0
    for span, size in itertools.chain.from_iterable(_split(file, chunk_bytes) for file in files):
        if spans and gathered + size > chunk_bytes:
            yield Chunk(next(indexes), tuple(spans))
            spans, gathered = [], 0
        spans.append(span)
        gathered += size
    yield Chunk(next(indexes), tuple(spans))


def _split(file: InputFile, chunk_bytes: int) -> Iterator[tuple[Span, float]]:
    if file.format == "parquet":
        rows_before = [0, *itertools.accumulate(file.row_groups)]
        row_bytes = file.size / max(rows_before[-1], 1)
        start = 0
        for end in range(1, len(rows_before)):
            size = (rows_before[end] - rows_before[start]) * row_bytes
            if size >= chunk_bytes or end == len(file.row_groups):
                yield Span(file, start, end, rows_before[start] + 1), size
                start = end
    elif json_lines.can_split(file):
        pieces = math.ceil(file.size / chunk_bytes)
        cuts = (file.size * piece // max(pieces, 1) for piece in range(pieces + 1))
        for start, end in itertools.pairwise(cuts):
            yield Span(file, start, end, None if start else 1), end - start
    else:
        yield Span(file), file.size


def _number_lines(chunks: list[Chunk]) -> list[Chunk]:
    """Tell each span that starts inside a JSONL file the number of its first line."""
    spans = [span for chunk in chunks for span in chunk.spans]
    pairs = [(before, span) for before, span in itertools.pairwise(spans) if not span.first_line]
    counts = in_parallel(_count_lines, [before for before, _ in pairs])
    numbered: dict[Span, Span] = {}
    for (before, span), count in zip(pairs, counts, strict=True):
        first_line = numbered.get(before, before).first_line or 1
        numbered[span] = replace(span, first_line=first_line + count)
    return [replace(c, spans=tuple(numbered.get(span, span) for span in c.spans)) for c in chunks]


def _count_lines(span: Span) -> int:
    """The lines that start in a span: one after each newline, and one at the file's start."""
    count = 0 if span.start else 1
    with open_bytes(span.file) as stream:
        left = (span.end or span.file.size) - 1 - stream.seek(max(span.start - 1, 0))
        while data := stream.read(min(left, BLOCK_BYTES)):
            count += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            left -= len(data)
    return count


def count_rows(chunk: Chunk, enough: float = math.inf) -> int:
    if chunk.keep is not None:
        return len(chunk.keep)
    count = 0
    for block in itertools.chain.from_iterable(map(read_blocks, chunk.spans)):
        count += len(block.rows)
        if count > enough:
            break
    return count


def _first_rows(chunks: Iterable[Chunk], limit: int) -> Iterator[Chunk]:
    for chunk in chunks:
        count = count_rows(chunk, enough=limit)
        yield chunk if count <= limit else replace(chunk, keep=tuple(range(limit)))
        limit -= count
        if limit <= 0:
            return


def _sample_rows(chunks: list[Chunk], size: int, seed: int) -> list[Chunk]:
    """The same rows for the same seed, however the input is sharded."""
    starts = [0, *itertools.accumulate(map(count_rows, chunks))]
    chosen = sorted(random.Random(seed).sample(range(starts[-1]), min(size, starts[-1])))
    sampled = []
    for chunk, (start, end) in zip(chunks, itertools.pairwise(starts), strict=True):
        own = chosen[bisect.bisect_left(chosen, start) : bisect.bisect_left(chosen, end)]
        if own:
            sampled.append(replace(chunk, keep=tuple(row - start for row in own)))
    return sampled
