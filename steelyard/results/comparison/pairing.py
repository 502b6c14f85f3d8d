"""The join of two runs' rows by id, in bounded memory.

DuckDB joins the ids alone, and gives pairs of row numbers. What the tests need of each row waits
in a temporary file of fixed-size records, so the number of metrics costs the join nothing.
"""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Self

import duckdb
import msgspec
import numpy as np
from numpy.typing import NDArray

from steelyard.core.errors import JobError, alternatives
from steelyard.core.values import NO_VALUE, Row, as_label
from steelyard.metrics.text.formulas import COUNTS
from steelyard.results.aggregation import slicing
from steelyard.results.comparison.measures import Measure, corpus_counts
from steelyard.results.display import without_variant
from steelyard.results.stored.database import temporary_database
from steelyard.results.stored.rows import Needs, score_table
from steelyard.results.stored.run import RowAddress, StoredRun, input_batch
from steelyard.stats.breakdown import Groups
from steelyard.stats.exact import Floats, Integers

ROWS_IN_MEMORY = 50_000
ABSENT = -1
ROLES = ("baseline", "candidate")


class ComparedRun(NamedTuple):
    """The baseline or the candidate of a comparison: a run, or one variant of it."""

    run: StoredRun
    variant: str | None
    names: dict[str, str]
    """Each metric's name in the run, by its name in the comparison."""

    @classmethod
    def open(cls, path: str | os.PathLike[str], variant: str | None = None) -> Self:
        run = StoredRun.open(path)
        metrics = run.summary["metrics"]
        if variant is None:
            return cls(run, None, {name: name for name in metrics})
        known = dict.fromkeys(own["variant"] for own in metrics.values() if "variant" in own)
        if variant not in known:
            options = alternatives(variant, known, "variants")
            raise JobError(f"{run.folder.root} has no variant '{variant}'. {options}")
        own = (name for name in metrics if metrics[name].get("variant") == variant)
        return cls(run, variant, {without_variant(name, metrics[name]): name for name in own})


class RunScores(NamedTuple):
    """One run's scores for some pairs."""

    addresses: Integers
    """A line for each pair: its `RowAddress`, or `ABSENT` twice if the run lacks the id."""
    values: Floats
    """A column for each measure; NaN where the row is absent, failed or skipped."""
    skipped: NDArray[np.bool]
    counts: dict[str, Integers]
    """For each measure with a corpus score."""


class PairedRows(NamedTuple):
    """Some ids with their scores in both runs, grouped by slice and cluster."""

    baseline: RunScores
    candidate: RunScores
    groups: dict[str, Groups]


def check_pairable(*runs: StoredRun) -> bool:
    """Refuse runs whose ids may mean different rows. Gives whether they read the same input."""
    one, other = (
        {file.name: (file.size, file.version) for file in run.record.inputs} for run in runs
    )
    for run in runs:
        if run.record.id_column is None and one != other:
            raise JobError(
                f"{run.folder.root} knows its rows only by position, and the two runs read "
                "different input, so their rows may not line up. Give each row an `id`, or "
                "name a column that identifies it in dataset.id, and run them again. For "
                "runs on different rows, add --unpaired."
            )
    return one == other


class Pairing:
    """Iterates over every id of either run, once, as `PairedRows`."""

    def __init__(
        self,
        runs: tuple[ComparedRun, ComparedRun],
        measures: Sequence[Measure],
        slices: Sequence[str],
    ) -> None:
        self._runs, self._measures = dict(zip(ROLES, runs, strict=True)), measures
        self._corpus = {own.metric: own.corpus for own in measures if own.corpus}
        self._labels = {column: {NO_VALUE: 0} for column in slices}
        self._layout = np.dtype(
            [
                ("address", "i4", (2,)),
                ("cluster", "i8"),
                ("values", "f8", (len(measures),)),
                ("skipped", "?", (len(measures),)),
                *(
                    (f"counts {name}", "i4", (COUNTS[own.type],))
                    for name, own in self._corpus.items()
                ),
                ("slices", "i4", (len(slices),)),
            ]
        )
        old, new = [own.run.record for own in runs]
        self.cluster = new.cluster or old.cluster
        self._cluster_role = "candidate" if new.cluster else "baseline"
        self._same_input = check_pairable(runs[0].run, runs[1].run)

    def __iter__(self) -> Iterator[PairedRows]:
        with temporary_database() as (db, folder):
            # DuckDB takes in the baseline's ids while Python reads the candidate.
            with ThreadPoolExecutor(1) as database:
                loads = [
                    database.submit(self._load, db, folder, role, self._write(folder, role))
                    for role in ROLES
                ]
            for load in loads:
                load.result()
            columns = ", ".join(f"coalesce({role}.rowid, {ABSENT}) AS {role}" for role in ROLES)
            join = f"SELECT {columns} FROM baseline FULL JOIN candidate USING (id)"
            [(count,)] = db.execute(f"CREATE TABLE pairs AS {join}").fetchall()
            for start in range(0, count, ROWS_IN_MEMORY):
                some = f"FROM pairs WHERE rowid >= {start} AND rowid < {start + ROWS_IN_MEMORY}"
                numbers = db.execute(some).fetchnumpy()
                yield self._paired(
                    {role: self._fetch(folder / role, numbers[role]) for role in ROLES}
                )

    def _write(self, folder: Path, role: str) -> Path:
        """Write a run's records to a file named by its role. Gives the file of its ids."""
        run, id_path = self._runs[role].run, folder / f"{role}.jsonl"
        with (folder / role).open("wb") as records, id_path.open("wb") as ids:
            for part, rows in enumerate(run.rows_by_part(self._needs(role))):
                ids.write(msgspec.json.Encoder().encode_lines(self._ids(run, rows)))
                records.write(self._records(role, part, rows).tobytes())
            # `ABSENT`, as an index, finds this last record.
            absent = np.zeros(1, self._layout)
            absent["address"], absent["values"] = ABSENT, np.nan
            records.write(absent.tobytes())
        return id_path

    def _load(self, db: duckdb.DuckDBPyConnection, folder: Path, role: str, id_path: Path) -> None:
        """Put a run's ids in a table named by its role."""
        run = self._runs[role].run
        db.execute(
            f"CREATE TABLE {role} AS SELECT md5_number(id) AS id FROM read_ndjson("
            f"{duckdb.ConstantExpression(str(id_path))}, records = false, columns = {{id: TEXT}})"
        )
        repeated = f"SELECT min(rowid) FROM {role} GROUP BY id HAVING count(id) > 1"
        if found := db.execute(f"{repeated} ORDER BY ALL LIMIT 1").fetchone():
            address = RowAddress(*self._fetch(folder / role, found[0])["address"].tolist())
            raise JobError(
                f"{run.folder.root} has more than one row with the id "
                f"'{as_label(run.rows_at([address])[address]['id'])}', so its rows cannot be "
                "paired. Set dataset.id to a column that differs in every row."
            )

    def _needs(self, role: str) -> Needs:
        run, _, names = self._runs[role]
        has_odd_ids = run.record.id_column and not self._same_input
        reads_input = self._labels or self.cluster or has_odd_ids
        sections = ("id", "input") if reads_input else ("id",)
        metrics = frozenset(names[own.metric] for own in self._measures)
        has_skipped = any(run.summary["metrics"][name].get("skipped") for name in metrics)
        has_details = has_skipped or any(own.value is not None for own in self._measures)
        return Needs(frozenset(sections), metrics, values_only=not has_details)

    def _ids(self, run: StoredRun, rows: list[Row]) -> Sequence[str | None]:
        """The ids as text, so that 7 meets "7". None meets nothing."""
        ids = [own if type(own := row["id"]) is str else as_label(own) for row in rows]
        if self._same_input or not run.record.id_column:
            return ids
        # A row without an id is known by its position, which means nothing in other input.
        given = input_batch(rows).column(run.record.id_column)
        return [None if value in (None, "") else own for own, value in zip(ids, given, strict=True)]

    def _records(self, role: str, part: int, rows: list[Row]) -> NDArray[np.void]:
        batch = input_batch(rows if self.cluster or self._labels else [])
        records = np.zeros(len(rows), self._layout)
        records["address"][:, 0], records["address"][:, 1] = part, np.arange(len(rows))
        if self.cluster and role == self._cluster_role:
            records["cluster"] = slicing.cluster_hashes(batch, self.cluster)
        run, _, names = self._runs[role]
        scores = score_table(rows, [names[own.metric] for own in self._measures])
        for index, measure in enumerate(self._measures):
            name, is_score = names[measure.metric], measure.value is None
            records["values"][:, index] = (
                scores[:, index] if is_score else measure.values(rows, name)
            )
            if run.summary["metrics"][name].get("skipped"):
                records["skipped"][:, index] = ["skipped" in row["scores"][name] for row in rows]
        if self._corpus and rows:
            counts = corpus_counts(run, part, {names[n]: own for n, own in self._corpus.items()})
            for name, own in zip(self._corpus, counts, strict=True):
                records[f"counts {name}"] = own
        for index, (column, known) in enumerate(self._labels.items()):
            values = batch.column(column)
            if has_tags := slicing.has_tags(column):
                values = [sorted(slicing.slice_labels(column, value)) for value in values]
                values = [own if own != [NO_VALUE] else None for own in values]
            labels, codes, _ = slicing.factorize(values)
            numbers = np.array([known.setdefault(label, len(known)) for label in labels], np.int64)
            slicing.check_slice_size(column, 0 if has_tags else len(known) - 1)
            records["slices"][:, index] = numbers[codes]
        return records

    def _fetch(self, path: Path, numbers: Any) -> NDArray[np.void]:
        return np.asarray(np.memmap(path, self._layout, "r")[numbers])

    def _paired(self, records: dict[str, NDArray[np.void]]) -> PairedRows:
        old, new = records.values()
        # A pair is in the candidate's slice, or else the baseline's.
        numbers = np.where(new["slices"], new["slices"], old["slices"])
        slices = {}
        for index, (column, known) in enumerate(self._labels.items()):
            labels, (used, codes) = list(known), np.unique(numbers[:, index], return_inverse=True)
            slices[column] = slicing.Factorized([labels[number] for number in used], codes)
            if slicing.has_tags(column):
                tags = [json.loads(labels[n]) if n else [NO_VALUE] for n in used]
                slices[column] = slicing.of_members([tags[code] for code in codes.tolist()])
        clusters = records[self._cluster_role]["cluster"] if self.cluster else None
        before, after = (
            RunScores(
                own["address"],
                own["values"],
                own["skipped"],
                {name: own[f"counts {name}"] for name in self._corpus},
            )
            for own in (old, new)
        )
        return PairedRows(before, after, slicing.group_rows(len(old), slices, clusters))
