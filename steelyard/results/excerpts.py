"""An output row as a reader needs it: one metric's score, and the texts that it was given."""

from collections.abc import Mapping
from typing import Any

from steelyard.core.texts import for_reader
from steelyard.core.values import Row, column_values
from steelyard.results.display import shortened
from steelyard.results.stored.record import RunRecord

LONGEST_TEXT = 2000


def excerpt(record: RunRecord, metric: str, row: Row) -> Row:
    """One metric's score for a row, with `texts` by field, all cut to `LONGEST_TEXT`."""
    described = record.metrics[metric]
    traits = described.traits
    generated = row.get("generated") or {}
    generated = generated | (generated.get(described.variant) or {})
    given = row["input"] or {}
    fields = traits.fields_read
    texts = {}
    for field in dict.fromkeys(("prompt", "source", *fields, "response")):
        name = described.columns.get(field, field)
        [read] = column_values([given], record.columns.get(name, name), given)
        if (value := generated.get(name, read)) is not None:
            texts[field] = for_reader(value, field)
    return _clipped(row["scores"][metric]) | {"texts": _clipped(texts)}


def _clipped(values: Mapping[str, Any]) -> Row:
    return {
        key: shortened(value, LONGEST_TEXT) if isinstance(value, str) else value
        for key, value in values.items()
    }
