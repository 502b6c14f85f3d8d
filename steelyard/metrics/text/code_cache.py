"""Keeps machine code in the user's cache folder, so that a machine compiles it only once."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

FORMAT = 1
"""Of a file: the SHA-256 of the code, and then the code."""
DIGEST_BYTES = 32


def holds(name: str) -> bool:
    return _read(name) is not None


def fetch(name: str, build: Callable[[], bytes]) -> bytes:
    """The stored code, built first if need be. With nowhere to write, each process builds it."""
    if code := _read(name):
        return code
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, RuntimeError, ImportError):
            _path(name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            import fcntl  # Windows has none.

            # Workers start together. One builds, and the others wait here for it.
            fcntl.flock(held.enter_context(_path(name).open("ab")), fcntl.LOCK_EX)
        if code := _read(name):
            return code
        code = build()
        with contextlib.suppress(OSError, RuntimeError):
            _path(name).write_bytes(hashlib.sha256(code).digest() + code)
        return code


def _path(name: str) -> Path:
    """Raises `RuntimeError` for a user without a home."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(caches, "steelyard", f"kernels-{FORMAT}-{name}")


def _read(name: str) -> bytes | None:
    """None for a file that is absent, damaged or still being written."""
    try:
        stored = _path(name).read_bytes()
    except (OSError, RuntimeError):
        return None
    digest, code = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else None
