"""How a row's values are found, and what they are as text."""

import functools
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from steelyard.core import chat
from steelyard.core.scores import FailureKind, RowError

Row = dict[str, Any]

ALIASES = {
    "prompt": ("question", "query"),
    "response": ("answer", "prediction"),
    "reference": ("ground_truth",),
}

# An empty answer is a bad answer, but an empty question or reference is a gap in the data.
NEVER_BLANK = frozenset({"prompt", "reference", "context", "source"})


@functools.lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without what typing varies: 'Ground Truth ' is 'ground_truth'."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def spellings(column: str, keys: Iterable[str]) -> list[str]:
    """The keys that name a column, the exact one first."""
    wanted = plain_name(column)
    return sorted(
        (key for key in keys if plain_name(key) == wanted), key=lambda k: (k != column, k)
    )


def column_values(rows: list[Row], column: str, keys: Iterable[str]) -> list[Any]:
    """Each row's value of a column or dotted path, or None. `keys` are all the rows' keys."""
    names = spellings(column, keys)
    if len(names) == 1:
        name = names[0]
        values = [row.get(name) for row in rows]
    else:
        values = [next((row[name] for name in names if name in row), None) for row in rows]
    first, dot, path = column.partition(".")
    if not dot:
        return values
    steps = path.split(".")
    return [
        functools.reduce(_step, steps, outer) if value is None else value
        for value, outer in zip(values, column_values(rows, first, keys), strict=True)
    ]


def _step(value: Any, step: str) -> Any:
    if isinstance(value, dict):
        return value.get(step)
    if step in chat.TURNS and chat.is_conversation(value):
        return chat.turn(value, step)
    if isinstance(value, list) and re.fullmatch(r"-?\d+", step):
        return value[int(step)] if -len(value) <= int(step) < len(value) else None
    return None


def nesting(value: Any) -> int:
    """How many objects and lists deep a value goes."""
    depth, level = 0, [value]
    while containers := [v for v in level if isinstance(v, dict | list)]:
        depth += 1
        level = [v for c in containers for v in (c.values() if isinstance(c, dict) else c)]
    return depth


def is_null(value: Any) -> bool:
    """pandas marks a gap with NaN, and rows from a user's own code pass through no reader."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(is_blank, value))
    return is_null(value) or (isinstance(value, str) and not value.strip())


def is_missing(field: str, value: Any) -> bool:
    return is_blank(value) if field in NEVER_BLANK else is_null(value)


def missing(field: str) -> RowError:
    return RowError(FailureKind.MISSING_INPUT, f"The row has no value for '{field}'.")


def as_text(field: str, value: Any) -> str:
    """A value as one text to score. A number is its digits, and a chat message what it says."""
    if is_missing(field, value):
        raise missing(field)
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        return as_label(value)
    if chat.is_conversation(value) and len(value) == 1:
        value = value[0]
    if chat.is_message(value) and (text := chat.message_text(value)) is not None:
        return text
    found = "a list" if isinstance(value, list) else "an object"
    raise RowError(
        FailureKind.INVALID_INPUT,
        f"'{field}' is {found}, not text. A dotted path in dataset.columns reaches inside it.",
    )


def as_label(value: Any) -> str:
    """Any value as a name, such as a slice's. One gap makes pandas write 42 as 42.0."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def for_prompt(value: Any) -> str:
    """Any value as a model should read it: a conversation by turns, passages by paragraphs."""
    if chat.is_conversation(value):
        return "\n".join(f"{message['role']}: {for_prompt(message)}" for message in value)
    if chat.is_message(value) and not value.get("tool_calls"):
        text = chat.message_text(value)
        return as_label(value) if text is None else text
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    return as_label(value)
