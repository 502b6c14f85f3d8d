"""A path on any store, with the few operations that are safe on all of them."""

import contextlib
import functools
import io
import logging
import os
import posixpath
import tempfile
import threading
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
_CONNECTION_SETTINGS = ("AWS_", "GOOGLE_APPLICATION_CREDENTIALS", "STORAGE_EMULATOR_HOST")
_CREDENTIALS_HINTS = {
    "DefaultCredentialsError": "Run `gcloud auth application-default login`, "
    "or set GOOGLE_APPLICATION_CREDENTIALS.",
    "NoCredentialsError": "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
}

_connecting = threading.Lock()

# It logs the traceback of each fault that it then raises.
logging.getLogger("gcsfs").addHandler(logging.NullHandler())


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
        if not path.partition("/")[0]:
            raise JobError(f"{uri} names no bucket. Write {scheme}://BUCKET/PATH.")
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
        if self.is_local:
            with self._explaining("read"):
                return open(self.path, "rb")
        with self._trying("read") as store:
            return io.BufferedReader(_Ranges(self, store.size(self.path)), _REMOTE_READ_BYTES)

    def write(self, data: bytes) -> None:
        """All or nothing: no reader ever sees part of the data."""
        if self.is_local:
            self.write_pieces([data])
            return
        with self._trying("write") as store:
            # So that a browser shows a report, rather than saving it.
            kind = "text/html" if self.name.endswith(".html") else "application/octet-stream"
            key = "ContentType" if self.scheme == "s3" else "content_type"
            store.pipe_file(self.path, data, **{key: kind})

    def write_pieces(self, pieces: Iterable[bytes]) -> None:
        """As `write`, for more data than memory should hold."""
        with self._trying("write") as store:
            if not self.is_local:
                with tempfile.NamedTemporaryFile() as spool:
                    spool.writelines(pieces)
                    spool.flush()
                    store.put_file(spool.name, self.path)
                return
            os.makedirs(self.parent.path, exist_ok=True)
            draft = (self.parent / f".{uuid.uuid4().hex}.draft").path
            try:
                with open(draft, "wb") as file:
                    file.writelines(pieces)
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
        with self._explaining(verb):
            yield _store(self.scheme)

    @contextlib.contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except SteelyardError:
            raise
        # Each store's client has exceptions of its own for credentials and the network.
        except Exception as error:
            if verb != "write" and isinstance(error, FileNotFoundError | NotADirectoryError):
                raise FileNotFoundError(str(self)) from None
            raise RunError(f"Cannot {verb} {self}: {self._reason(error)}") from error

    def _reason(self, error: Exception) -> str:
        if isinstance(error, FileNotFoundError) and not self.is_local:
            return f"there is no bucket '{self.path.partition('/')[0]}'."
        if hint := _CREDENTIALS_HINTS.get(type(error).__name__):
            return f"there are no usable credentials. {hint}"
        said = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return " ".join(said.splitlines())


class _Ranges(io.RawIOBase):
    """A stored object as a file. A fault in mid-file is a `RunError`, never a damaged input."""

    def __init__(self, location: Location, size: int) -> None:
        self._location, self._size, self._at = location, size, 0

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
        end = min(self._at + most, self._size)
        try:
            data = self._location.read(self._at, end) if end > self._at else b""
        except FileNotFoundError:
            raise RunError(f"{self._location} went away while it was being read.") from None
        self._at += len(data)
        return data


def _store(scheme: str) -> "AbstractFileSystem":
    if not scheme:
        return _connect(scheme)
    settings = [(k, os.environ.get(k)) for k in os.environ if k.startswith(_CONNECTION_SETTINGS)]
    with _connecting:
        return _connect(scheme, os.getpid(), *settings)


@functools.cache
def _connect(scheme: str, *_while_these_hold: Any) -> "AbstractFileSystem":
    # Workers watch each other's files, so a listing must never come from a cache.
    uncached = {"use_listings_cache": False, "skip_instance_cache": True}
    if scheme == "s3":
        return import_extra("s3fs", "s3").S3FileSystem(**uncached)
    if scheme == "gs":
        # The class that fsspec would choose first asks a second API for the kind of bucket.
        from gcsfs.core import GCSFileSystem

        # Left to choose, gcsfs goes anonymous without a word when it finds no credentials.
        token = "anon" if os.environ.get("STORAGE_EMULATOR_HOST") else "google_default"
        return GCSFileSystem(token=token, **uncached)
    import fsspec

    return fsspec.filesystem("file")


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Many small storage operations at once, since each mostly waits."""
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        return list(pool.map(work, items))
