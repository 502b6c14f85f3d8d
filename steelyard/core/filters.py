"""The one grammar by which rows are chosen, such as `lang=ja` or `groundedness<0.5`."""

import contextlib
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from steelyard.core.errors import JobError
from steelyard.core.notes import note
from steelyard.core.values import NO_VALUE, as_label, is_blank

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ON_NUMBERS = _ORDERS | {"=": operator.eq, "!=": operator.ne}
_OPERATOR = re.compile(r"!=|<=|>=|==|[=<>~]")
_FULL_WIDTH_OPERATOR = re.compile("[\uff01\uff1c\uff1e]\uff1d|[\uff1c-\uff1e\uff5e]")
_DATE = re.compile(
    r"(\d{4})[-/.年](\d\d?)(?:[-/.月](\d\d?)日?|月)?(?: ?\(.\))?(?:[T ](\d\d?)(:.*))?"
)
_GROUPED_NUMBER = re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?")


class Filter(NamedTuple):
    column: str
    operator: str = ""
    """Empty for a bare column, which must have a value."""
    value: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _OPERATOR.search(text) or _FULL_WIDTH_OPERATOR.search(text)
        column = (text[: found.start()] if found else text).strip()
        value = text[found.end() :].strip() if found else ""
        if not column or (found and not value):
            raise JobError(
                f"'{text}' is no filter. Write COLUMN=VALUE, with =, !=, <, <=, >, >= or ~, "
                f"or COLUMN alone for rows that have a value. COLUMN={NO_VALUE} is the others."
            )
        sign = unicodedata.normalize("NFKC", found[0]).replace("==", "=") if found else ""
        return cls(column, sign, value)

    def __str__(self) -> str:
        return "".join(self)

    def holds(self, cell: Any) -> bool:
        if self.operator == "!=":
            return not self._replace(operator="=").holds(cell)
        if is_blank(cell):
            return (self.operator, self.value) == ("=", NO_VALUE)
        if isinstance(cell, list) and "*" in self.column.split("."):
            return any(map(self.holds, cell))
        if self.operator == "=":
            is_number = type(cell) in (int, float) and cell == as_float(self.value)
            return as_label(cell) == self.value or (is_number and abs(cell) < 2**53)
        if self.operator in _ORDERS:
            return self._is_in_order(cell)
        return self.value in as_label(cell)

    def _is_in_order(self, cell: Any) -> bool:
        """Numbers compare with numbers, dates with dates, and other texts with texts."""
        compare, number = _ORDERS[self.operator], as_float(cell)
        if (limit := as_float(self.value)) is not None:
            return number is not None and bool(compare(number, limit))
        text, date, day = as_label(cell), _iso_date(as_label(cell)), _iso_date(self.value)
        if number is None and bool(date) == bool(day):
            return bool(compare(date or text, day or self.value))
        message = f"The filter {self} does not hold for values of another kind, such as a date in "
        note("filter_kind", f"{message}another order than year, month, day.", example=text[:80])
        return False

    def holds_for_numbers(self, numbers: "NDArray[np.float64]") -> "NDArray[np.bool]":
        """As `holds`, for a whole column in which NaN is no value."""
        import numpy as np

        limit, compare = as_float(self.value), _ON_NUMBERS.get(self.operator)
        if limit is not None and compare:
            return np.asarray(compare(numbers, limit))
        distinct, places = np.unique(numbers, return_inverse=True)
        return np.array([*map(self.holds, distinct.tolist())], bool)[places]


def _iso_date(text: str) -> str | None:
    """A date that starts with its year, as a text that sorts in order of time."""
    if not (found := _DATE.fullmatch(unicodedata.normalize("NFKC", text).strip())):
        return None
    year, month, day, hour, rest = found.groups("")
    return f"{year}-{month:0>2}-{day:0>2}" + f" {hour:0>2}{rest}" * bool(hour)


def as_float(value: Any) -> float | None:
    """A number, also in a CSV's text. None for anything else."""
    if isinstance(value, str):
        value = unicodedata.normalize("NFKC", value).strip().replace("\u2212", "-")
        value = value.replace(",", "") if _GROUPED_NUMBER.fullmatch(value) else value
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if math.isfinite(number := float(value)) and not (isinstance(value, str) and "_" in value):
            return number
    return None


def matching(filters: Sequence[str], rows: int, column: Callable[[str], list[Any]]) -> list[int]:
    """The indexes of the rows for which every filter holds."""
    kept = list(range(rows))
    for own in map(Filter.parse, filters):
        cells = column(own.column)
        kept = [index for index in kept if own.holds(cells[index])]
    return kept
