"""Tool calls, read from the shapes in which models and agent frameworks record them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from steelyard.core.batch import Inputs
from steelyard.core.scores import Failure, FailureKind, RowError, Scores
from steelyard.core.values import missing

MAX_DEPTH = 64
MAX_CHARACTERS = 10_000_000

_NAMES = ("name", "tool_name")
_ARGUMENTS = ("arguments", "tool_input", "args", "input", "parameters")
_WRAPPERS = ("function", "function_call", "functionCall")
_BOOKKEEPING = ("id", "call_id", "tool_call_id", "type", "index", "status", "tool_output")
_MESSAGE_KEYS = ("role", "content", "parts", "tool_calls")
_OTHER_BLOCKS = ("text", "thinking", "reasoning", "function_call_output")
_STARTS_LIKE_A_CALL = re.compile(r"\s*(\[\s*)?\{")


@dataclass(frozen=True)
class ToolCall:
    name: str | None
    """None if the call has none, and so matches nothing."""
    arguments: Any
    """An object as a rule, but some agents give a tool plain text. None if they cannot be found."""
    omits_arguments: bool = False

    @cached_property
    def identity(self) -> tuple[str | None, str]:
        return self.name, comparable(self.arguments)


ToolCalls = list[ToolCall]

_BROKEN = ToolCall(None, None)


class _NoCallsError(Exception):
    """The value is in none of the known shapes."""


def comparable(value: Any, as_written: bool = False) -> str:
    """The same text for equal JSON values. Python's own `==` would take true for 1."""
    return json.dumps(value if as_written else _whole_numbers(value), sort_keys=True, default=str)


def answered(field: str, value: Any) -> ToolCalls:
    """The calls in a model's answer. Whatever it wrote is scored: prose makes no call."""
    try:
        return _read(field, value)
    except _NoCallsError:
        cut_short = isinstance(value, str) and _STARTS_LIKE_A_CALL.match(value)
        return [_BROKEN] if cut_short and isinstance(_decoded(field, value), str) else []


def recorded(field: str, value: Any) -> ToolCalls:
    """The calls in a log. Anything else there is a fault of the data, not of the model."""
    if isinstance(value, str) and not value.strip():
        raise missing(field)
    try:
        return _read(field, value)
    except _NoCallsError:
        raise _invalid(
            field,
            'is not tool calls in JSON, such as [{"name": "search", "arguments": {"q": "a"}}]. '
            "Use double quotes, and write [] for no call",
        ) from None


def expected(field: str, value: Any) -> ToolCalls:
    calls = recorded(field, value)
    if any(call.name is None for call in calls):
        raise _invalid(field, "has a call without a name")
    if any(call.arguments is None for call in calls):
        raise _invalid(field, f"has a call whose arguments are not under {', '.join(_ARGUMENTS)}")
    return calls


def expected_with_objects(field: str, value: Any) -> ToolCalls:
    calls = expected(field, value)
    if calls and not isinstance(calls[0].arguments, dict):
        raise _invalid(field, "has a call whose arguments are not a JSON object")
    return calls


Reader = Callable[[str, Any], ToolCalls]


def score_calls(
    inputs: Inputs, readers: Mapping[str, Reader], score: Callable[..., float]
) -> Scores:
    """`score` of each row's calls in the given fields, which are read once for all metrics."""
    columns = [_column(inputs, field, reader) for field, reader in readers.items()]
    return Scores.of(
        [
            next((calls for calls in row if isinstance(calls, Failure)), None) or score(*row)
            for row in zip(*columns, strict=True)
        ]
    )


def _column(inputs: Inputs, field: str, reader: Reader) -> list[ToolCalls | Failure]:
    def read(value: Any) -> ToolCalls | Failure:
        try:
            return missing(field).failure if value is None else reader(field, value)
        except RowError as error:
            return error.failure
        except RecursionError:
            return _too_deep(field).failure

    return inputs.shared((reader, field), lambda: list(map(read, inputs.values(field))))


def _read(field: str, value: Any) -> ToolCalls:
    return list(_calls(field, _cleaned(field, _decoded(field, value))))


def _calls(field: str, value: Any) -> Iterator[ToolCall]:
    if isinstance(value, list):
        for item in value:
            yield from _calls(field, _opened(field, item))
    elif not isinstance(value, dict):
        raise _NoCallsError
    elif any(key in value for key in _MESSAGE_KEYS) and not _is_bare_call(value):
        yield from _message_calls(field, value)
    elif isinstance(value.get("choices"), list):
        for choice in value["choices"][:1]:
            yield from _calls(field, isinstance(choice, dict) and choice.get("message"))
    elif not value or value.keys() == {"text"} or value.get("type") in _OTHER_BLOCKS:
        return
    elif any(key in value for key in (*_NAMES, *_ARGUMENTS, *_WRAPPERS)):
        yield _call(field, value)
    else:
        raise _NoCallsError


def _is_bare_call(value: dict[str, Any]) -> bool:
    """A message may have a name too: its speaker's."""
    return any(key in value for key in _NAMES) and any(key in value for key in _ARGUMENTS)


def _message_calls(field: str, message: dict[str, Any]) -> Iterator[ToolCall]:
    if message.get("role", "assistant") not in ("assistant", "model"):
        return
    listed = _opened(field, message.get("tool_calls") or [])
    if listed:
        yield from (_call(field, c) for c in (listed if isinstance(listed, list) else [listed]))
        return
    blocks = message.get("content", message.get("parts"))
    for block in [message, *(blocks if isinstance(blocks, list) else [])]:
        if isinstance(block, dict) and (
            block.get("type") in ("tool_use", "tool_call") or any(k in block for k in _WRAPPERS)
        ):
            yield _call(field, block)


def _call(field: str, given: Any) -> ToolCall:
    given = _opened(field, given)
    if not isinstance(given, dict):
        return _BROKEN
    given = next((given[key] for key in _WRAPPERS if isinstance(given.get(key), dict)), given)
    name = next((given[key] for key in _NAMES if key in given), None)
    name = name if isinstance(name, str) and name.strip() else None
    for key in _ARGUMENTS:
        if key in given:
            arguments = _opened(field, given[key])
            return ToolCall(name, {} if arguments in ("", None) else arguments)
    # Arguments under a key that is not known must not pass for a call without any.
    unknown_keys = given.keys() - {*_NAMES, *_BOOKKEEPING}
    return ToolCall(name, None if unknown_keys else {}, omits_arguments=True)


def _opened(field: str, value: Any) -> Any:
    """A part of a cleaned value, which may be JSON text in its turn."""
    return _cleaned(field, _decoded(field, value)) if isinstance(value, str) else value


def _decoded(field: str, value: Any) -> Any:
    """What JSON text stands for. Any other value or text stays as it is."""
    if not isinstance(value, str):
        return value
    if len(value) > MAX_CHARACTERS:
        raise RowError(
            FailureKind.TOO_LONG,
            f"'{field}' is longer than the limit of {MAX_CHARACTERS:,} characters for tool calls.",
        )
    try:
        return json.loads(value)
    except ValueError:
        return value


def _cleaned(field: str, value: Any, depth: int = 0) -> Any:
    """Without keys that are null: Parquet and strict schemas write those for absent ones."""
    if depth > MAX_DEPTH:
        raise _too_deep(field)
    if isinstance(value, dict):
        return {str(k): _cleaned(field, v, depth + 1) for k, v in value.items() if v is not None}
    if isinstance(value, list | tuple):
        return [_cleaned(field, item, depth + 1) for item in value]
    return value


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _invalid(field: str, problem: str) -> RowError:
    return RowError(FailureKind.INVALID_INPUT, f"'{field}' {problem}.")


def _too_deep(field: str) -> RowError:
    return _invalid(field, f"is nested deeper than the limit of {MAX_DEPTH} levels")
