"""Returning freed memory to the system."""

import contextlib
import ctypes


def release_memory() -> None:
    """glibc keeps what was freed between blocks that are still in use, unless it is told not to."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
