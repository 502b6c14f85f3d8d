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
    wanted = set(map(plain_name, expected))

    def known(row: Header) -> int:
        names = {plain_name(cell) for cell in row.cells if len(cell) <= _LONGEST_NAME}
        return min(len(names & wanted), _ENOUGH_KNOWN_NAMES)

    first = next(_rows(head, usual_delimiter), None)
    if first is None or known(first) == _ENOUGH_KNOWN_NAMES:
        return first
    ranked = []
    for delimiter in _DELIMITERS:
        rows = list(_rows(head, delimiter))
        widths = Counter(len(row.cells) for row in rows)
        for row in rows:
            fullest = max(_filled(other) for other in rows if len(other.cells) == len(row.cells))
            is_table = _filled(row) > max(1, fullest / 2)
            as_wide = widths[len(row.cells)] if is_table or known(row) else 0
            rank = (known(row), is_table, as_wide, -row.line, delimiter == usual_delimiter)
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
