"""Raw streams over stored files, which raise rather than end early."""

import io
import os
from collections.abc import Callable
from typing import Any

from steelyard.core.errors import RunError


class LocalFile(io.FileIO):
    """A file on this machine, of a known size."""

    def __init__(self, path: str, size: int) -> None:
        super().__init__(path)
        self._size = size

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        if not count and self.tell() < self._size:
            raise RunError(f"{self.name} ended after {self.tell():,} of its {self._size:,} bytes.")
        return count


class RemoteFile(io.RawIOBase):
    """An object in a bucket, read by ranges. A fault is a `RunError`, never a damaged input."""

    def __init__(self, uri: str, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._uri, self._size, self._fetch, self._at = uri, size, fetch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._size)

    def _take(self, most: int) -> bytes:
        wanted = max(min(most, self._size - self._at), 0)
        try:
            data = self._fetch(self._at, self._at + wanted) if wanted else b""
        except FileNotFoundError:
            raise RunError(f"{self._uri} went away while it was being read.") from None
        if len(data) != wanted:
            raise RunError(f"{self._uri} gave {len(data):,} bytes where {wanted:,} were asked for.")
        self._at += wanted
        return data
