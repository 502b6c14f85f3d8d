"""`Evaluate`: from any PCollection of rows to one of scored rows."""

import hashlib
import itertools
import logging
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
import msgspec

from steelyard.core import strict_json
from steelyard.core.batch import Batch, FieldRules, Part
from steelyard.core.errors import JobError
from steelyard.core.job import DEFAULT_OUTPUT, MetricChoice, Scoring
from steelyard.core.scores import Failure, FailureKind
from steelyard.core.terminal import printable
from steelyard.core.values import Row, column_values
from steelyard.metrics.base import with_computed
from steelyard.models.cache import compact_replies
from steelyard.results.stored.rows import row_dicts
from steelyard.scoring.config import SessionConfig
from steelyard.scoring.suite import MetricSuite
from steelyard.storage.launch import Launch
from steelyard.storage.location import Location
from steelyard.storage.run_folder import SHARED_FOLDER
from steelyard.transforms.base import count_rows
from steelyard.transforms.scoring import ScoreBatches

BATCH_ROWS = 1000
# Many of these are in flight at once, and each waits for its slowest row.
_CALLED_BATCH_ROWS = 50
_BATCH_BYTES = 4 << 20

Encoded = bytes | Failure

_log = logging.getLogger(__name__)


class Evaluate(beam.PTransform):
    """Gives `{"id", "input", "scores"}` for each row, as a run writes it, in the row's window.

    Args:
        metrics: Names, blocks as in a job file, or functions whose parameters name fields.
        judge: `PROVIDER[:MODEL]`, or a job file's `judge` block.
        work_dir: Where workers share a model's quota and keep its replies. It is an output prefix,
            so runs under it share both too. Unused if no model is called.
        columns: From field to column, where their names differ.
        id: The column that names a row. A row without it is named by a hash of its content.
        keep_thinking: Score a response's thinking as part of it.
        **settings: A job file's `generate`, `baseline`, `variants`, `budget`, `reuse`, `library`.
    """

    def __init__(
        self,
        metrics: Sequence[MetricChoice] = (),
        judge: str | Mapping[str, Any] | None = None,
        work_dir: str | os.PathLike[str] = DEFAULT_OUTPUT,
        *,
        columns: Mapping[str, str] | None = None,
        id: str = "id",
        keep_thinking: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        self._settings = {"metrics": metrics, "judge": judge, **settings}
        scoring = Scoring.parse(self._settings)
        self._suite, self._budget = MetricSuite.of(scoring), scoring.budget
        self._prefix = Location.parse(work_dir)
        self._columns, self._id = dict(columns or {}), id
        self._rules = FieldRules(keep_thinking, repeats=scoring.repeats)
        self._suite.check_mapping(self._columns)

    def expand(self, rows: Any) -> Any:
        suite = self._suite
        least_bytes = _BATCH_BYTES // (_CALLED_BATCH_ROWS if suite.models else BATCH_ROWS)

        def weight(row: Encoded) -> int:
            return max(len(row), least_bytes) if isinstance(row, bytes) else least_bytes

        batches = (
            rows
            | "Encode" >> beam.Map(_encode).with_output_types(Any)
            | "Gather" >> beam.BatchElements(_BATCH_BYTES, _BATCH_BYTES, element_size_fn=weight)
            | "Batch"
            >> beam.ParDo(_BatchFn(self._columns, self._id, self._rules)).with_output_types(Batch)
        )
        if suite.models:
            batches |= "Score" >> ScoreBatches(suite, self._config(rows.pipeline))
        else:
            compute = beam.Map(with_computed, suite.computed)
            batches |= "Score" >> compute.with_output_types(Batch)
        names = [metric.name for metric in suite.metrics]
        return batches | "Rows" >> beam.FlatMap(_scored_rows, names).with_output_types(Row)

    def _config(self, pipeline: Any) -> SessionConfig:
        if self._prefix.is_local and "Dataflow" in type(pipeline.runner).__name__:
            raise JobError(
                f"work_dir is {self._prefix}, which Dataflow's workers cannot share, so each "
                "would take the whole quota. Give a gs:// path."
            )
        shared = self._prefix / SHARED_FOLDER
        launch = Launch(shared / "pipelines" / uuid.uuid4().hex, shared)
        # A store that cannot be written is reported now, not after the first paid calls.
        (launch.work / "started").write(b"")
        compact_replies(launch, self._suite.models)
        return SessionConfig(launch, self._suite.limits(), self._budget, runner_retries=True)


def _encode(row: Any) -> Encoded:
    """Through JSON, so that a date or a NaN is scored as it would be from a file."""
    fields = row._asdict() if hasattr(row, "_asdict") else row
    if not isinstance(fields, Mapping):
        return Failure(FailureKind.UNREADABLE, f"A row is a {type(row).__name__}, not a dict.")
    try:
        return strict_json.encode(fields)
    except (TypeError, RecursionError) as error:
        return Failure(FailureKind.UNREADABLE, f"A row cannot be read: {error}.")


class _BatchFn(beam.DoFn):
    def __init__(self, columns: Mapping[str, str], id_column: str, rules: FieldRules) -> None:
        self._columns, self._id_column, self._rules = columns, id_column, rules

    def setup(self) -> None:
        # Generating tells equal rows apart by their batch, since each is a trial of its own.
        chunk = uuid.uuid4().int
        self._parts = (Part(chunk, index) for index in itertools.count())

    def process(self, encoded: list[Encoded]) -> Iterator[Batch]:
        unreadable = {at: row for at, row in enumerate(encoded) if isinstance(row, Failure)}
        lines = [b"{}" if isinstance(row, Failure) else row for row in encoded]
        rows = list(map(msgspec.json.decode, lines))
        given = column_values(rows, self._id_column, set().union(*rows))
        ids = [
            hashlib.sha256(line).hexdigest()[:16] if own in (None, "") else own
            for own, line in zip(given, lines, strict=True)
        ]
        yield Batch(
            rows, ids, self._columns, unreadable, lines, next(self._parts), rules=self._rules
        ).repeated()


def _scored_rows(batch: Batch, metrics: list[str]) -> list[Row]:
    count_rows(batch)
    for note in batch.notes.all():
        _log.warning("%s", printable(note.message))
    return row_dicts(replace(batch, scores={name: batch.scores[name] for name in metrics}))
