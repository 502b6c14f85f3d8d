"""A path on any store, with the few operations that are safe on all of them."""

import contextlib
import functools
import io
import os
import posixpath
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, BinaryIO, Self, TypeVar, cast

from steelyard.core.errors import JobError, RunError, SteelyardError, import_extra

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

T = TypeVar("T")
R = TypeVar("R")

PARALLEL_REQUESTS = 16
_REMOTE_READ_BYTES = 1 << 20
_SCHEMES = {"gs": "gs", "gcs": "gs", "s3": "s3", "s3a": "s3"}


@dataclass(frozen=True)
class Entry:
    """What a listing says of a file or folder."""

    location: "Location"
    is_folder: bool
    size: int
    modified: float
    """By the store's clock."""
    checksum: str | None


@dataclass(frozen=True, order=True)
class Location:
    """Any fault but a missing file is raised as a `RunError` that names the path."""

    scheme: str
    """`gs`, `s3`, or empty for this machine."""
    path: str

    @classmethod
    def parse(cls, uri: str | os.PathLike[str], relative_to: str = ".") -> Self:
        uri = os.fspath(uri).removeprefix("file://")
        scheme, separator, path = uri.partition("://")
        if not separator and "://" in relative_to and not os.path.isabs(uri):
            return cls.parse(f"{relative_to.rstrip('/')}/{uri}")
        if not separator:
            return cls("", os.path.abspath(os.path.join(relative_to, os.path.expanduser(uri))))
        if scheme.lower() not in _SCHEMES:
            raise JobError(f"{scheme}:// is not supported. Use a local path, gs:// or s3://.")
        return cls(_SCHEMES[scheme.lower()], posixpath.normpath(path))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}" if self.scheme else self.path

    def __truediv__(self, name: str) -> "Location":
        return Location(self.scheme, posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return Location(self.scheme, posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return not self.scheme

    def is_within(self, folder: "Location") -> bool:
        inside = f"{self.path}/".startswith(f"{folder.path.rstrip('/')}/")
        return self.scheme == folder.scheme and inside

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        with self._trying("read") as store:
            return cast(bytes, store.cat_file(self.path, start=start, end=end))

    def read_if_there(self) -> bytes | None:
        try:
            return self.read()
        except FileNotFoundError:
            return None

    def open(self) -> BinaryIO:
        with self._trying("read") as store:
            if self.is_local:
                return open(self.path, "rb")
            remote = store.open(self.path, "rb", cache_type="none")
            return io.BufferedReader(remote, _REMOTE_READ_BYTES)

    def write(self, data: bytes) -> None:
        """All or nothing: no reader ever sees part of the data."""
        with self._trying("write") as store:
            if not self.is_local:
                store.pipe_file(self.path, data)
                return
            os.makedirs(self.parent.path, exist_ok=True)
            draft = (self.parent / f".{uuid.uuid4().hex}.draft").path
            try:
                with open(draft, "wb") as file:
                    file.write(data)
                os.replace(draft, self.path)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.remove(draft)
                raise

    def remove(self) -> None:
        """Remove a file, if it is there."""
        with contextlib.suppress(FileNotFoundError), self._trying("remove") as store:
            store.rm_file(self.path)

    def entry(self) -> Entry | None:
        with contextlib.suppress(FileNotFoundError), self._trying("read") as store:
            return self._entry(store.info(self.path))
        return None

    def exists(self) -> bool:
        return self.entry() is not None

    def children(self) -> list[Entry]:
        """A folder's entries in name order, without hidden ones. A missing folder has none."""
        with contextlib.suppress(FileNotFoundError), self._trying("list") as store:
            entries = [self._entry(info) for info in store.ls(self.path, detail=True)]
            shown = (e for e in entries if e.location != self and e.location.name[:1] != ".")
            return sorted(shown, key=lambda entry: entry.location)
        return []

    def _entry(self, info: dict[str, Any]) -> Entry:
        if info.get("islink") and os.path.exists(info["name"]):
            target = os.path.realpath(info["name"])
            info = _store("").info(target) | {"name": info["name"]}
        modified = info.get("mtime") or info.get("LastModified") or 0.0
        return Entry(
            Location(self.scheme, info["name"].rstrip("/") or "/"),
            is_folder=info["type"] == "directory",
            size=int(info.get("size") or 0),
            modified=modified.timestamp() if isinstance(modified, datetime) else modified,
            checksum=info.get("md5Hash") or info.get("crc32c") or info.get("ETag"),
        )

    @contextlib.contextmanager
    def _trying(self, verb: str) -> Iterator["AbstractFileSystem"]:
        try:
            yield _store(self.scheme)
        except SteelyardError:
            raise
        # Each store's client has exceptions of its own for credentials and the network.
        except Exception as error:
            if verb != "write" and isinstance(error, FileNotFoundError | NotADirectoryError):
                raise FileNotFoundError(str(self)) from None
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise RunError(f"Cannot {verb} {self}: {reason}") from error


def _store(scheme: str) -> "AbstractFileSystem":
    return _connect(scheme, os.environ.get("STORAGE_EMULATOR_HOST"))


@functools.cache
def _connect(scheme: str, gcs_emulator: str | None) -> "AbstractFileSystem":
    import fsspec

    # Workers watch each other's files, so a listing must never come from a cache.
    if scheme == "s3":
        import_extra("s3fs", "s3")
        return fsspec.filesystem("s3", use_listings_cache=False)
    if scheme == "gs":
        # Left to choose, gcsfs goes anonymous without a word when it finds no credentials.
        token = "anon" if gcs_emulator else "google_default"
        return fsspec.filesystem("gs", token=token, use_listings_cache=False)
    return fsspec.filesystem("file")


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Many small storage operations at once, since each mostly waits."""
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return list(pool.map(work, items))
