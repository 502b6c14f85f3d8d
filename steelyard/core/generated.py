"""The fields of a system's output that lie inside what its function returned."""

from collections.abc import Mapping

from steelyard.core.batch import RESPONSE
from steelyard.core.paths import follow
from steelyard.core.values import Row

CONVERSATION_FIELDS = ("messages", "predicted_trajectory")
_OUTPUT_FIELDS = (*CONVERSATION_FIELDS, RESPONSE, "context", "retrieved_ids")
_IN_MESSAGES = {RESPONSE: "messages.response", "predicted_trajectory": "messages"}


def with_outputs(made: Row, mapping: Mapping[str, str]) -> Row:
    """Each output is found as in a dataset, so that a stored one never stands in for it."""
    found = dict(made)
    for field in _OUTPUT_FIELDS:
        for column in (mapping.get(field), _IN_MESSAGES.get(field)):
            if column and field not in found and holds(found, column):
                found[field] = follow(found, column.split("."))
    return found


def holds(made: Row, column: str) -> bool:
    """Whether a column, or the path into one, starts among the generated fields."""
    return column in made or column.partition(".")[0] in made
