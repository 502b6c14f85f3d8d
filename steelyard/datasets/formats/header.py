"""Where the table in a CSV or TSV file starts, and what separates its cells."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from steelyard.core.values import plain_name

ROWS_SEARCHED = 30

_DELIMITERS = ",;\t|"
_LONGEST_NAME = 200
# More would let a row of data outrank the header, if its cells were words such as 'answer'.
_ENOUGH_KNOWN_NAMES = 2


class Header(NamedTuple):
    delimiter: str
    line: int
    cells: list[str]


def find_header(head: str, usual_delimiter: str, expected: Collection[str]) -> Header | None:
    """The first row with columns that the job expects, or else the first that fills the table."""
    first = next(_rows(head, usual_delimiter), None)
    if first is None or _known(first, expected) == _ENOUGH_KNOWN_NAMES:
        return first
    return likeliest([list(_rows(head, own)) for own in _DELIMITERS], expected, usual_delimiter)


def _known(row: Header, expected: Collection[str]) -> int:
    names = {plain_name(cell) for cell in row.cells if len(cell) <= _LONGEST_NAME}
    return min(len(names.intersection(map(plain_name, expected))), _ENOUGH_KNOWN_NAMES)


def likeliest(
    readings: list[list[Header]], expected: Collection[str], usual_delimiter: str = ""
) -> Header:
    """Each reading is a table's first rows, as one separator would part them."""
    ranked = []
    for rows in readings:
        widths = Counter(len(row.cells) for row in rows)
        for row in rows:
            fullest = max(_filled(other) for other in rows if len(other.cells) == len(row.cells))
            is_table = _filled(row) > max(1, fullest / 2)
            known = _known(row, expected)
            as_wide = widths[len(row.cells)] if is_table or known else 0
            rank = (known, is_table, as_wide, -row.line, row.delimiter == usual_delimiter)
            ranked.append((rank, row))
    return max(ranked)[1]


def _rows(head: str, delimiter: str) -> Iterator[Header]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)

    def filled_rows() -> Iterator[Header]:
        line = 1
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Header(delimiter, line, cells)
            line = reader.line_num + 1

    return itertools.islice(filled_rows(), ROWS_SEARCHED)


def _filled(row: Header) -> int:
    return sum(map(bool, row.cells))
