"""Prompt templates: `{name}` is a variable, and every other brace is text."""

import re
from collections.abc import Mapping

# A name may be in any script, since columns are; `{"stars": 3}` and `{1}` are no names.
_VARIABLE = re.compile(r"\{([^\W\d]\w*)\}")


def variables(template: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_VARIABLE.findall(template)))


def fill(template: str, texts: Mapping[str, str]) -> str:
    """Fill in one pass, so that braces in a row's text are never taken for variables."""
    return _VARIABLE.sub(lambda match: texts.get(match[1], match[0]), template)
