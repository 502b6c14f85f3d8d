"""Excel's .xlsx: one sheet, in which a cell is the text that its user sees."""

import contextlib
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from steelyard.core.errors import JobError, SteelyardError, alternatives
from steelyard.core.notes import note
from steelyard.core.values import spellings
from steelyard.datasets.formats import header
from steelyard.datasets.formats.cell_text import cell_text
from steelyard.datasets.formats.delimited import Records, blocks_of
from steelyard.datasets.formats.input_file import BLOCK_BYTES, InputFile, Span, open_bytes
from steelyard.datasets.source import Block

MOST_UNPACKED_BYTES = 256 << 20
_MOST_ROWS = 1 << 20
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>|</c>)')
_OVERLAP = 1000


class _Merged(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


def inspect(file: InputFile, expected: Collection[str]) -> InputFile:
    """Choose the sheet, and find its header below any title."""
    with _workbook(file) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        shown = [name for name, own in sheets.items() if own.sheet_state == "visible"]
        names = spellings(file.sheet, sheets)[:1] if file.sheet else shown
        if file.sheet and not names:
            listed = alternatives(file.sheet, sheets, "sheets")
            raise JobError(f"{file.location} has no sheet '{file.sheet}'. {listed}")
        heads = {name: head for name in names if (head := _head(sheets[name]))}
    if len(heads) > 1:
        raise JobError(
            f"{file.location} has several sheets with data: {', '.join(heads)}. "
            "Name one in dataset.sheet (--sheet)."
        )
    for name, head in heads.items():
        return replace(
            file, sheet=name, header_line=header.likeliest([head], expected).line, delimiter=""
        )
    return replace(file, sheet=None)


def estimate_rows(file: InputFile, head: list[Block]) -> float:
    with _workbook(file) as book:
        return max(book[file.sheet].max_row or 0, 2 * sum(len(block.rows) for block in head))


def read(span: Span) -> Iterator[Block]:
    if span.file.sheet is not None:
        with _workbook(span.file) as book:
            yield from blocks_of(_records(book[span.file.sheet], span.file), span.file)


def _head(sheet: Any) -> list[header.Header]:
    rows = list(itertools.islice((own for own in _lines(sheet) if own[1]), header.ROWS_SEARCHED))
    width = max((len(cells) for _, cells in rows), default=0)
    return [header.Header("", number, _padded(cells, width)) for number, cells in rows]


def _lines(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some writers state too few rows.
    for number, row in enumerate(itertools.islice(sheet.iter_rows(), _MOST_ROWS), 1):
        cells = ["" if cell.value is None else cell_text(cell) for cell in row]
        while cells and not cells[-1].strip():
            cells.pop()
        yield number, cells


def _records(sheet: Any, file: InputFile) -> Records:
    """A merged cell's value stands in every row and column that it covers."""
    ranges, names = _merged_ranges(sheet, file), list[str]()
    line = file.header_line
    tall = [one for own in ranges.values() for one in own if one.top <= line <= one.bottom]
    first, last = (
        min([line, *(own.top for own in tall)]),
        max([line, *(own.bottom for own in tall)]),
    )
    covering: list[tuple[_Merged, str]] = []
    for number, cells in itertools.islice(_lines(sheet), first - 1, None):
        if number <= last:
            # In a header of several rows, the lowest name is the column's own.
            names = [
                own or above for above, own in itertools.zip_longest(names, cells, fillvalue="")
            ]
            if number == last:
                yield number, names
            continue
        has_values, cells = bool(cells), _padded(cells, len(names))
        covering = [own for own in covering if own[0].bottom >= number]
        covering += [
            (own, cells[own.left - 1]) for own in ranges.get(number, ()) if own.left <= len(cells)
        ]
        if has_values and _is_heading(cells, ranges.get(number, ())):
            message = (
                "A sheet has rows with one merged cell alone, which were left out as headings."
            )
            note("heading_rows", message, example="".join(cells)[:80])
            continue
        for own, text in covering if has_values else ():
            for column in range(own.left - 1, min(own.right, len(cells))):
                cells[column] = text
        if has_values:
            yield number, cells


def _is_heading(cells: list[str], starting: Collection[_Merged]) -> bool:
    filled = [column for column, text in enumerate(cells, 1) if text.strip()]
    return any(own.right > own.left and filled == [own.left] for own in starting)


def _merged_ranges(sheet: Any, file: InputFile) -> dict[int, list[_Merged]]:
    """By their first rows. They follow the cells, and openpyxl streams only those."""
    from openpyxl.utils import range_boundaries

    found: set[bytes] = set()
    with sheet._get_source() as xml:
        data = b""
        while piece := xml.read(BLOCK_BYTES):
            found.update(_MERGED.findall(data := data[-_OVERLAP:] + piece))
            if b"</f>" in data and _UNCALCULATED.search(data):
                message = "has formulas without a stored result, which were read as empty."
                note("uncalculated", f"{file.name} {message} Open and save it in Excel.")
    ranges: dict[int, list[_Merged]] = {}
    for own in (_Merged(*map(int, range_boundaries(text.decode()))) for text in found):  # type: ignore[arg-type]
        ranges.setdefault(own.top, []).append(own)
    return ranges


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


@contextlib.contextmanager
def _workbook(file: InputFile) -> Iterator[Any]:
    import openpyxl

    # On features that it drops, such as a column's list of allowed values.
    warnings.filterwarnings("ignore", module="openpyxl")
    with open_bytes(file) as stream:
        try:
            if (
                sum(own.file_size for own in zipfile.ZipFile(stream).infolist())
                > MOST_UNPACKED_BYTES
            ):
                limit = f"the limit of {MOST_UNPACKED_BYTES >> 20} MiB"
                raise JobError(f"{file.location} unpacks to more than {limit}. Save it as CSV.")
            yield openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        except SteelyardError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            LookupError,
            SyntaxError,
            ValueError,
            TypeError,
        ) as error:
            raise JobError(
                f"{file.location} cannot be read as a workbook ({error}). In Excel, save it as "
                ".xlsx without a password."
            ) from None
