"""What every command prints with."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steelyard.core.terminal import UNPRINTABLE

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[
    bool, typer.Option("--json", help="Put one JSON value on stdout, and all else on stderr.")
]

_WIDTH_OF_A_LOG = 200


def stdout() -> "Console":
    return _console(to_stderr=False)


def stderr() -> "Console":
    return _console(to_stderr=True)


def _console(to_stderr: bool) -> "Console":
    from rich.console import Console

    on_terminal = (sys.stderr if to_stderr else sys.stdout).isatty()
    width = None if on_terminal else _WIDTH_OF_A_LOG
    return Console(stderr=to_stderr, width=width, markup=False, emoji=False, highlight=False)


def print_json(value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    text = UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    # JSON is UTF-8, whatever the terminal's encoding is.
    sys.stdout.flush()
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stdout.buffer.flush()
