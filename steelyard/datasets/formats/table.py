"""The file formats, with one entry for each."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from steelyard.core.job import FileFormat
from steelyard.datasets.formats import arrow, delimited, excel, json_array, json_lines, parquet
from steelyard.datasets.formats.input_file import InputFile, Span, rows_by_size, unsplit
from steelyard.datasets.source import Block


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    inspect: Callable[[InputFile, Collection[str]], InputFile]
    """Checks a file's start, given the expected columns, and adds what reading it needs."""
    read: Callable[[Span], Iterator[Block]]
    split: Callable[[InputFile, int], Iterator[tuple[Span, float]]] = unsplit
    """Gives spans of about so many stored bytes, each with its size."""
    estimate_rows: Callable[[InputFile, list[Block]], float] = rows_by_size
    """Goes by a file's first blocks."""
    unit: str = "line"
    """What a row's number counts."""


FORMATS: dict[FileFormat, Format] = {
    "jsonl": Format(("jsonl", "ndjson"), json_lines.inspect, json_lines.read, json_lines.split),
    "json": Format(("json",), json_lines.inspect, json_array.read, unit="row"),
    "csv": Format(("csv",), delimited.inspect, delimited.read, unsplit, delimited.estimate_rows),
    "tsv": Format(
        ("tsv",), delimited.inspect_tsv, delimited.read, unsplit, delimited.estimate_rows
    ),
    "parquet": Format(
        ("parquet", "pq"), parquet.inspect, parquet.read, parquet.split, parquet.count_rows, "row"
    ),
    "xlsx": Format(
        ("xlsx", "xlsm"), excel.inspect, excel.read, unsplit, excel.estimate_rows, "row"
    ),
    "arrow": Format(("arrow", "feather"), arrow.inspect, arrow.read, unit="row"),
}
