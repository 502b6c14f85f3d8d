"""YAML and JSON files that people write: job files and rubrics."""

import json
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from steelyard.core.errors import JobError

MAX_DOCUMENT_BYTES = 1 << 20
MAX_DOCUMENT_DEPTH = 32
MAX_DOCUMENT_VALUES = 100_000


def parse_document(data: bytes, name: str) -> dict[str, Any]:
    """The mapping in a file. YAML is version 1.2, so `no` and `on` stay words."""
    if len(data) > MAX_DOCUMENT_BYTES:
        raise JobError(f"{name} is larger than the limit of 1 MiB for a file of settings.")
    try:
        text = data.decode("utf-8-sig")
        is_json = name.lower().endswith(".json")
        document = json.loads(text, object_pairs_hook=_unique) if is_json else _load_yaml(text)
    except UnicodeDecodeError:
        raise JobError(f"{name} is not UTF-8. Save it as UTF-8.") from None
    except RecursionError:
        raise _too_deep(name) from None
    except MarkedYAMLError as error:
        raise _yaml_error(error, name) from None
    except (YAMLError, ValueError) as error:
        raise JobError(f"{name} cannot be read: {error}") from None
    if not isinstance(document, dict):
        raise JobError(f"{name} must hold keys and values, such as 'metrics: [bleu]'.")
    _check_size(document, name)
    return document


def _load_yaml(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DOCUMENT_DEPTH + 1
    # No setting is a date, and a name such as 2026-01-31 must stay as it was typed.
    yaml.constructor.yaml_constructors = yaml.constructor.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": lambda _, node: node.value
    }
    return yaml.load(text)


def _yaml_error(error: MarkedYAMLError, name: str) -> JobError:
    if type(error).__name__ == "MaxDepthExceededError":
        return _too_deep(name)
    # The library's own message quotes the line and its values, which may hold a secret.
    problem = str(error.problem).partition(" with value")[0]
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    return JobError(
        f"{name}{line}: {problem}. Indent with spaces, and quote text that has : or {{."
    )


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key '{key}' is given twice.")
        mapping[key] = value
    return mapping


def _too_deep(name: str) -> JobError:
    return JobError(f"{name} is nested deeper than the limit of {MAX_DOCUMENT_DEPTH} levels.")


def _check_size(document: dict[str, Any], name: str) -> None:
    """YAML's aliases let a small file stand for a huge or endless one."""
    level: list[Any] = [document]
    seen = 0
    for _ in range(MAX_DOCUMENT_DEPTH + 1):
        containers = [
            value.values() if isinstance(value, dict) else value
            for value in level
            if isinstance(value, dict | list)
        ]
        seen += sum(map(len, containers))
        if seen > MAX_DOCUMENT_VALUES:
            raise JobError(f"{name} holds more than the limit of {MAX_DOCUMENT_VALUES:,} values.")
        level = [value for container in containers for value in container]
    if level:
        raise _too_deep(name)
