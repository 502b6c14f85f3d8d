"""Parquet, a few rows at a time however large its row groups are."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from steelyard.core.errors import JobError
from steelyard.core.values import Row
from steelyard.storage.formats.json_lines import parse_values
from steelyard.storage.formats.source import BLOCK_BYTES, Block, InputFile, Span, open_bytes

_ROWS_AT_A_TIME = 256


def inspect(file: InputFile) -> InputFile:
    with _open(file) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return replace(file, row_groups=tuple(group.num_rows for group in groups))


def read(span: Span) -> Iterator[Block]:
    groups = range(len(span.file.row_groups))[span.start : span.end]
    number = span.first_line or 1
    with _open(span.file) as parquet:
        for table in parquet.iter_batches(_ROWS_AT_A_TIME, groups, use_threads=False):
            yield parse_values(arrow_rows(table), number, span.file)
            number += table.num_rows


def arrow_rows(table: Any) -> list[Row]:
    import pyarrow as pa

    for index, column in enumerate(table.schema):
        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
            # Older writers store text as plain bytes. Real bytes are kept, as base64.
            with contextlib.suppress(pa.ArrowInvalid):
                table = table.set_column(index, column.name, table[index].cast(pa.string()))
    rows: list[Row] = table.to_pylist(maps_as_pydicts="lossy")
    return rows


@contextlib.contextmanager
def _open(file: InputFile) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open_bytes(file) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=BLOCK_BYTES, pre_buffer=False)
        except pa.ArrowException as error:
            raise JobError(f"{file.location} cannot be read as Parquet: {error}") from None
