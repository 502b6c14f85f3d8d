"""Parquet, a few rows at a time however large its row groups are."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from steelyard.core import strict_json
from steelyard.core.errors import JobError
from steelyard.core.scores import Failure
from steelyard.core.values import Row
from steelyard.datasets.formats.input_file import (
    BLOCK_BYTES,
    InputFile,
    Span,
    is_gzip,
    open_bytes,
    unreadable,
)
from steelyard.datasets.formats.json_lines import parse_lines
from steelyard.datasets.source import Block

_MOST_ROWS_AT_A_TIME = 256
# Such as text that is not UTF-8, or a date after the year 9999.
_VALUE_ERRORS = (ValueError, TypeError, OverflowError)


def inspect(file: InputFile, _expected: Collection[str]) -> InputFile:
    # In a name such as rows.parquet.gz, the suffix tells how the pages inside are compressed.
    file = replace(file, compressed=file.compressed and is_gzip(file))
    with _open(file) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return replace(file, row_groups=tuple(group.num_rows for group in groups))


def split(file: InputFile, size: int) -> Iterator[tuple[Span, float]]:
    rows_before = [0, *itertools.accumulate(file.row_groups)]
    row_bytes = file.size / max(rows_before[-1], 1)
    start = 0
    for end in range(1, len(rows_before)):
        span_size = (rows_before[end] - rows_before[start]) * row_bytes
        if span_size >= size or end == len(file.row_groups):
            yield Span(file, start, end, rows_before[start] + 1), span_size
            start = end


def count_rows(file: InputFile, _head: list[Block]) -> int:
    return sum(file.row_groups)


def read(span: Span) -> Iterator[Block]:
    groups = range(len(span.file.row_groups))[span.start : span.end]
    number = span.first_line or 1
    with _open(span.file) as parquet:
        for group in groups:
            stored = parquet.metadata.row_group(group)
            fitting = BLOCK_BYTES * stored.num_rows // max(stored.total_byte_size, 1)
            at_a_time = min(max(fitting, 1), _MOST_ROWS_AT_A_TIME)
            for table in parquet.iter_batches(at_a_time, [group], use_threads=False):
                yield _block(table, number, span.file)
                number += table.num_rows


def _block(table: Any, first_number: int, file: InputFile) -> Block:
    try:
        lines = list(map(strict_json.encode, arrow_rows(table)))
    except _VALUE_ERRORS:
        results = [_line(table.slice(index, 1)) for index in range(table.num_rows)]
        lines = [b"{}" if isinstance(result, Failure) else result for result in results]
        block = parse_lines(lines, first_number, file)
        block.problems |= {i: r for i, r in enumerate(results) if isinstance(r, Failure)}
        return block
    return parse_lines(lines, first_number, file)


def _line(one_row: Any) -> bytes | Failure:
    try:
        return strict_json.encode(arrow_rows(one_row)[0])
    except _VALUE_ERRORS as error:
        return unreadable(f"holds a value that cannot be read ({error}).")


def arrow_rows(table: Any) -> list[Row]:
    import pyarrow as pa

    for index, column in enumerate(table.schema):
        if _pandas_type(column):
            table = table.set_column(index, column.name, _as_printed(table.select([index])))
        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
            # Older writers store text as plain bytes. Real bytes are kept, as base64.
            with contextlib.suppress(pa.ArrowInvalid):
                table = table.set_column(index, column.name, table[index].cast(pa.string()))
    rows: list[Row] = table.to_pylist(maps_as_pydicts="lossy")
    return rows


def _pandas_type(column: Any) -> bool:
    """Whether a column holds periods or intervals, which are stored as plain numbers."""
    stored = (column.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return str(getattr(column.type, "extension_name", stored)).startswith("pandas.")


def _as_printed(column: Any) -> Any:
    import pandas.core.arrays.arrow.extension_types  # noqa: F401  It registers those types.
    import pyarrow as pa

    typed = pa.ipc.read_record_batch(
        column.serialize(), pa.ipc.read_schema(column.schema.serialize())
    )
    values = typed.replace_schema_metadata().to_pandas().iloc[:, 0]
    return pa.array(
        values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True
    )


@contextlib.contextmanager
def _open(file: InputFile) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(file) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=BLOCK_BYTES, pre_buffer=False)
        except pa.ArrowException as error:
            raise JobError(f"{file.location} cannot be read as Parquet: {error}") from None
