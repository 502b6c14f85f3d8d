"""A blind random sample of rows as a sheet, and that sheet as people return it."""

import io
import re
from collections.abc import Sequence

import numpy as np

from steelyard.core.errors import JobError
from steelyard.core.job import Dataset
from steelyard.core.spelling import normalized
from steelyard.core.values import Row, as_label, is_blank, spellings
from steelyard.datasets.reading import Chunk, Reader
from steelyard.datasets.registry import open_source
from steelyard.datasets.shuffling import random_order
from steelyard.results.display import shortened
from steelyard.results.excerpts import row_texts
from steelyard.results.labels.store import Labels
from steelyard.results.stored.export import csv_pieces, without_guard
from steelyard.results.stored.queries import RowIndex
from steelyard.results.stored.rows import Needs
from steelyard.results.stored.run import StoredRun
from steelyard.storage.location import Location

_LONGEST_CELL = 32_000  # Excel holds 32,767 characters.
_NUMBER_OR_DATE = re.compile(r"(?=.*\d)[ -~年月日¥]{1,24}")


def write_sheet(run: StoredRun, sample: int, file: Location, seed: int) -> int:
    """In a random order, so that a sheet that is filled only half way is a random sample too."""
    if not file.name.lower().endswith((".csv", ".xlsx")):
        raise JobError(f"--output: '{file.name}' must end in .csv or .xlsx.")
    if file.exists():
        raise JobError(f"{file} is there already, and may hold labels. Choose another name.")
    rows = list(RowIndex(run).rows(random_order(run.summary["rows"], seed)[:sample]))
    _rows_by_id(run, {as_label(row["id"]) for row in rows})
    texts = [row_texts(run.record, row) for row in rows]
    names = [
        name
        for name in dict.fromkeys(name for own in texts for name in own)
        if name not in ("id", "label")
    ]
    lines = [["id", *names, "label"]]
    for row, own in zip(rows, texts, strict=True):
        lines.append(
            [
                as_label(row["id"]),
                *(shortened(own.get(name, ""), _LONGEST_CELL) for name in names),
                "",
            ]
        )
    file.write_pieces(
        [_workbook(lines)] if file.name.lower().endswith(".xlsx") else csv_pieces(lines)
    )
    return len(rows)


def _workbook(lines: Sequence[Sequence[str]]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for number, line in enumerate(lines, 1):
        for column, text in enumerate(line, 1):
            cell = sheet.cell(number, column, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text) or None)
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            if text:
                cell.data_type, cell.number_format = (
                    "s",
                    "@",
                )  # Never a formula, a number or a date.
    for column in range(2, len(lines[0])):
        sheet.column_dimensions[get_column_letter(column)].width = 60
    sheet.freeze_panes = "B2"
    book.save(data := io.BytesIO())
    return data.getvalue()


def read_sheet(run: StoredRun, file: Location, person: str, encoding: str) -> Labels:
    dataset = Dataset.parse({"uris": str(file), "encoding": encoding}, "--labels-file")
    source = open_source(dataset).preview({"id", "label"}).source
    labels: dict[str, str] = {}
    responses: dict[str, str] = {}
    for batch in Reader({}, None, 1000).batches(
        Chunk(0, tuple(split for split, _ in source.split()))
    ):
        if absent := [
            name for name in ("id", "label") if len(batch) and not spellings(name, batch.keys)
        ]:
            raise JobError(f"{file} has no column '{absent[0]}', or it is empty in every row.")
        if batch.unreadable:
            raise JobError(
                f"{file} cannot be read. {next(iter(batch.unreadable.values())).message}"
            )
        for given, label, response in zip(
            *map(batch.column, ("id", "label", "response")), strict=True
        ):
            if is_blank(label):
                continue
            if is_blank(given):
                raise JobError(f"{file} has the label {as_label(label)!r} in a row without an id.")
            # Where cells are parted by semicolons, a number's decimal mark is a comma.
            text = re.sub(r"^(-?\d+),(\d{1,2})$", r"\1.\2", as_label(label).strip())
            if labels.setdefault(own := without_guard(as_label(given)), text) != text:
                raise JobError(f"{file} has two different labels for the id '{own}'.")
            responses[own] = response or ""
    if not labels:
        raise JobError(f"{file} has no label yet.")
    _check_rows(run, file, responses)
    return Labels(person, labels)


def _rows_by_id(run: StoredRun, ids: set[str]) -> dict[str, int]:
    """The numbers of the rows with these ids, each of which must name one row."""
    found: dict[str, int] = {}
    every = (
        as_label(row["id"])
        for rows in run.rows_by_part(Needs(frozenset({"id"}), frozenset()))
        for row in rows
    )
    for number, own in enumerate(every):
        if own in ids and found.setdefault(own, number) != number:
            raise repeated_id(run, own)
    return found


def repeated_id(run: StoredRun, given: str) -> JobError:
    return JobError(
        f"{run.folder.root} has more than one row with the id '{given}', so labels cannot "
        "be joined. Set dataset.id to a column that differs in every row."
    )


def _check_rows(run: StoredRun, file: Location, responses: dict[str, str]) -> None:
    numbers = _rows_by_id(run, set(responses))
    cure = (
        "Excel may have reformatted the ids, as it makes 7 of 007 and a date of 1-2. Copy the id "
        "column from the original sheet as text, or label an .xlsx sheet."
    )
    if unknown := [own for own in responses if own not in numbers]:
        raise JobError(
            f"{file}: {len(unknown):,} id(s) are not in the run, such as '{unknown[0]}'. {cure}"
        )
    rows = RowIndex(run).rows(np.array([*numbers.values()], np.int64))
    for own, row in zip(numbers, rows, strict=True):
        if _differs(as_label(responses[own]), row, run):
            raise JobError(
                f"{file}: the response beside the id '{own}' is not this run's. The sheet may be "
                f"of another run, or only some of its columns were sorted. {cure}"
            )


def _differs(cell: str, row: Row, run: StoredRun) -> bool:
    """By what Excel keeps: it reformats numbers and dates, and makes ? of some letters."""
    text = shortened(row_texts(run.record, row).get("response", cell), _LONGEST_CELL)
    if _NUMBER_OR_DATE.fullmatch(normalized(text)):
        return False
    ignored = r"[^a-z0-9\u3041-\u30fa]" if cell.count("?") > text.count("?") else r"[\W_]"
    given, stored = (re.sub(ignored, "", normalized(own)) for own in (cell, text))
    return bool(given and stored) and given != stored
