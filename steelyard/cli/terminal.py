"""What every command prints with. Users' text stays text: no markup, no control characters."""

import json
import re
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[
    bool, typer.Option("--json", help="Put one JSON value on stdout, and all else on stderr.")
]

# Control characters but tab and newline, those that reverse the text's direction, and surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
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


def printable(text: str) -> str:
    """Text with whatever would steer a terminal spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """One message on stderr, unwrapped, so that logs can be searched for it."""
    print(printable(message), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    text = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    # JSON is UTF-8, whatever the terminal's encoding is.
    sys.stdout.flush()
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stdout.buffer.flush()
