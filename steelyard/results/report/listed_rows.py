"""Single rows, as both kinds of report list them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from steelyard.core.batch import BASELINE, RESPONSE
from steelyard.core.values import Row, as_label
from steelyard.metrics.base import Traits
from steelyard.results.aggregation.slicing import label_of
from steelyard.results.aggregation.tally import named_values
from steelyard.results.excerpts import excerpt
from steelyard.results.report.page import score
from steelyard.results.stored.record import RunRecord
from steelyard.results.stored.run import input_batch

TextColumns = list[tuple[str, str]]
"""Titles and texts that stand side by side."""

_PAIRS = (
    (BASELINE, RESPONSE),
    (RESPONSE, "reference"),
    ("predicted_trajectory", "reference_trajectory"),
)
_AS_JUDGED = {BASELINE: "baseline (A)", RESPONSE: "candidate (B)"}
_ROLES = ("baseline", "candidate")
_DETAILS = ("label", "expected", "consistent", "samples")
_MOST_FACTS = 24


class ListedRow(NamedTuple):
    """A row as a report lists it, ready for the template."""

    id: str
    score: str
    tone: str
    preview: str
    """What shows while it is folded."""
    lines: list[TextColumns]
    reasons: TextColumns
    facts: Sequence[tuple[str, str]] = ()


def listed_score(record: RunRecord, metric: str, row: Row) -> ListedRow:
    shown = excerpt(record, metric, row)
    texts, reason = shown["texts"], _reason(shown)
    pair = next((pair for pair in _PAIRS if texts.keys() >= set(pair)), ())
    lines = [[(_title(name), text)] for name, text in texts.items() if name not in pair]
    is_pair = record.metrics[metric].traits.kind == "pairwise"
    titles = _AS_JUDGED if is_pair else {}
    lines.append([(titles.get(name, _title(name)), texts[name]) for name in pair])
    batch = input_batch([row])
    facts = [(key, as_label(shown[key])) for key in _DETAILS if key in shown]
    facts += [(key, score(value)) for key, value in named_values(shown).items()]
    facts += [(column, label_of(batch.column(column)[0])) for column in record.slices]
    facts += [
        (name, _outcome(own))
        for name, own in row["scores"].items()
        if name != metric and record.metrics[name].traits.kind != "generation"
    ]
    return ListedRow(
        id=as_label(row["id"]),
        score=shown["label"].lower() if is_pair else _outcome(shown),
        tone=_tone(record.metrics[metric].traits, shown["value"]),
        preview=reason or texts.get(RESPONSE, next(iter(texts.values()), "")),
        lines=lines,
        reasons=[("explanation", reason)] if reason else [],
        facts=facts[:_MOST_FACTS],
    )


def listed_change(kind: str, change: Row) -> ListedRow:
    """One of a comparison's `changed_most`. A text that is the same in both runs shows once."""
    before, after = (change[role]["texts"] for role in _ROLES)
    same: list[TextColumns] = []
    different: list[TextColumns] = []
    for name in before | after:
        if before.get(name) == after.get(name):
            same.append([(_title(name), after[name])])
        else:
            sides = zip(_ROLES, (before, after), strict=True)
            different.append([(f"{r}: {_title(name)}", own.get(name, "")) for r, own in sides])
    reasons = [(f"{role}: explanation", _reason(change[role])) for role in _ROLES]
    return ListedRow(
        id=as_label(change["id"]),
        score=" → ".join(_outcome(change[role]) for role in _ROLES),
        tone={"worsened": "bad", "improved": "good", "lost": "warn"}[kind],
        preview=reasons[1][1] or after.get(RESPONSE, ""),
        lines=same + different,
        reasons=reasons if any(text for _, text in reasons) else [],
    )


def _tone(traits: Traits, value: float) -> str:
    """A score's colour: bad for a defect, good for the best possible, and otherwise plain."""
    if traits.defect_at is not None and value >= traits.defect_at:
        return "bad"
    low, high = traits.scale or (None, None)
    return (
        "good" if value == {"higher": high, "lower": low, "zero": 0}[traits.direction] else "plain"
    )


def _title(field: str) -> str:
    return field.replace("_", " ")


def _outcome(own: Mapping[str, Any]) -> str:
    return "failed" if own["value"] is None else score(own["value"])


def _reason(own: Mapping[str, Any]) -> str:
    if own["value"] is None and (failure := own.get("failure")):
        return f"{failure['kind']}: {failure['message']}"
    return as_label(own.get("explanation") or "")
