"""The element of the pipeline: some rows, and what has been made of them so far."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from steelyard.core.notes import Notes
from steelyard.core.scores import Failure, FailureKind, Failures, RowError, Scores
from steelyard.core.values import (
    NEVER_BLANK,
    Row,
    as_text,
    column_values,
    is_blank,
    missing,
    plain_name,
)

T = TypeVar("T")

RESPONSE = "response"
BASELINE = "baseline_model_response"
BASELINE_PROMPT = "baseline_prompt"


@dataclass(frozen=True)
class Part:
    """A batch's place in a run. Each batch becomes one file of rows."""

    chunk: int = 0
    index: int = 0
    last: bool = True
    """Whether it ends its chunk."""

    @property
    def name(self) -> str:
        return f"part-{self.chunk:07d}-{self.index:06d}"


@dataclass(frozen=True)
class Batch:
    rows: list[Row]
    """As they were read; empty where a row is unreadable."""
    ids: list[Any]
    columns: Mapping[str, str] = field(default_factory=dict)
    """The job's mapping from field to column. Any other field is the column of its name."""
    unreadable: Failures = field(default_factory=dict)
    lines: list[bytes] | None = None
    """Each row as strict JSON, where the reader has it anyway. It saves encoding them again."""
    part: Part = Part()
    generated: Mapping[str, list[Row | Failure]] = field(default_factory=dict)
    """The fields made for each row, by generator: `RESPONSE`, `BASELINE` or a variant's name."""
    scores: Mapping[str, Scores] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes, compare=False)
    """Each step collects into these while it works on the batch."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def keys(self) -> set[str]:
        return set().union(*self.rows)

    def column(self, name: str) -> list[Any]:
        return column_values(self.rows, name, self.keys)


class Texts(NamedTuple):
    """One text for each row. A failed row has an empty one, so that columns stay aligned."""

    values: list[str]
    failures: Failures


class References(NamedTuple):
    """One or more texts for each row: row i has `values[starts[i] : starts[i + 1]]`."""

    values: list[str]
    starts: NDArray[np.int64]
    failures: Failures


class Inputs:
    """A batch by fields, as a metric sees it. Metrics that see the same share one `Inputs`."""

    def __init__(
        self, batch: Batch, columns: Mapping[str, str] | None = None, variant: str | None = None
    ) -> None:
        self._batch = batch
        self._own_columns = columns or {}
        self._generator = variant or RESPONSE
        self._shared: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self._batch)

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work that several metrics need, such as tokens, done once for the batch."""
        if key not in self._shared:
            self._shared[key] = compute()
        return cast(T, self._shared[key])

    def lost(self, fields: tuple[str, ...]) -> Failures:
        """The rows that never got as far as a metric of these fields."""
        failures: Failures = {}
        generators = [BASELINE, self._generator] if BASELINE in fields else [self._generator]
        for generator in generators:
            for index, made in enumerate(self._batch.generated.get(generator, ())):
                if isinstance(made, Failure):
                    failures[index] = Failure(FailureKind.GENERATION_FAILED, made.message)
        return failures | self._batch.unreadable

    def values(self, name: str) -> list[Any]:
        """Each row's value of a field, or None."""
        return self.shared(("values", name), lambda: self._values(name))

    def prompts_of_pairs(self) -> list[Any]:
        """The row's own where the two were asked differently, so that it favours neither."""
        prompts = self.values("prompt")
        if BASELINE not in self._batch.generated or "prompt" in self._own_columns:
            return prompts
        return [
            given if fields.get(BASELINE_PROMPT) == given or is_blank(own) else own
            for fields, given, own in zip(
                self._made(), prompts, self._as_read("prompt"), strict=True
            )
        ]

    def whole_rows(self) -> list[Row]:
        """Each row under its own column names, with the mapped and generated fields added."""
        mapped = {name: self.values(name) for name in {**self._batch.columns, **self._own_columns}}
        made = self._made() or [{}] * len(self)
        return [
            row | made[index] | {name: values[index] for name, values in mapped.items()}
            for index, row in enumerate(self._batch.rows)
        ]

    def texts(self, name: str) -> Texts:
        return self.shared(("texts", name), lambda: self._texts(name))

    def references(self) -> References:
        return self.shared("references", self._references)

    def _made(self) -> list[Row]:
        """Each row's generated fields; an empty list if the job generates none."""

        def merge() -> list[Row]:
            made = self._batch.generated
            sources = [made[name] for name in (BASELINE, self._generator) if name in made]
            return [
                {k: v for fields in row if isinstance(fields, dict) for k, v in fields.items()}
                for row in zip(*sources, strict=True)
            ]

        return self.shared("made", merge)

    def _values(self, name: str) -> list[Any]:
        field = self._own_columns.get(name, name)
        if not (made := self._made()):
            return self._as_read(field)
        # A stored response must never be scored in place of the one that was to be made.
        if field == BASELINE and BASELINE in self._batch.generated:
            return [fields.get(BASELINE) for fields in made]
        if self._generator in self._batch.generated and self._means_response(name):
            return [fields.get(field, fields.get(RESPONSE)) for fields in made]
        pairs = zip(made, self._as_read(field), strict=True)
        return [fields.get(field, value) for fields, value in pairs]

    def _as_read(self, field: str) -> list[Any]:
        return self._batch.column(self._batch.columns.get(field, field))

    def _means_response(self, name: str) -> bool:
        """The column that the job maps to `response` is another name for it."""
        mapping = self._batch.columns
        if name in self._own_columns or name in mapping:
            return self._own_columns.get(name, name) == RESPONSE
        return name == RESPONSE or plain_name(name) == plain_name(mapping.get(RESPONSE, RESPONSE))

    def _texts(self, name: str) -> Texts:
        values = self.values(name)
        if _all_text(values, blank_allowed=name not in NEVER_BLANK):
            return Texts(values, {})
        texts = Texts([""] * len(values), {})
        for index, value in enumerate(values):
            try:
                texts.values[index] = as_text(name, value)
            except RowError as error:
                texts.failures[index] = error.failure
        return texts

    def _references(self) -> References:
        values = self.values("reference")
        if _all_text(values, blank_allowed=False):
            return References(values, np.arange(len(values) + 1), {})
        texts: list[str] = []
        starts = [0]
        failures: Failures = {}
        for index, value in enumerate(values):
            given = value if isinstance(value, list) else [value]
            try:
                if is_blank(given):
                    raise missing("reference")
                texts += [as_text("reference", one) for one in given if not is_blank(one)]
            except RowError as error:
                failures[index] = error.failure
                texts.append("")
            starts.append(len(texts))
        return References(texts, np.array(starts), failures)


def _all_text(values: list[Any], blank_allowed: bool) -> bool:
    """The usual case, checked without a Python step for each row."""
    if set(map(type, values)) - {str}:
        return False
    return blank_allowed or (all(values) and not any(map(str.isspace, values)))
