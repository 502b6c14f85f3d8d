"""A path on any store, with the few operations that are safe on all of them."""

import contextlib
import contextvars
import functools
import gzip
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

from steelyard.core.errors import JobError, SteelyardError, StoreError, import_extra
from steelyard.storage.streams import LocalFile, RemoteFile

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

T = TypeVar("T")
R = TypeVar("R")

PARALLEL_REQUESTS = 16
GZIP_MAGIC = b"\x1f\x8b"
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
    stamp: str = ""
    """Differs once the file is replaced, even by one of the same size and time of writing."""
    is_gzip_encoded: bool = False
    """Whether it is listed with `Content-Encoding: gzip`. Then `size` is its packed size."""


@dataclass(frozen=True, order=True)
class Location:
    """Any fault but a missing file is raised as a `StoreError` that names the path."""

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
        """A file's content, without any `Content-Encoding`."""
        if self.is_local:
            with self._explaining("read"):
                return open(self.path, "rb")
        stored, entry = self.open_stored(), self.entry()
        if entry and entry.is_gzip_encoded:
            return cast(BinaryIO, gzip.GzipFile(fileobj=stored))
        return stored

    def open_stored(self) -> io.BufferedReader:
        """A file's bytes as stored. Reading raises if they end before the size that it had."""
        with self._trying("read") as store:
            entry = self._entry(store.info(self.path))
            if self.is_local:
                return io.BufferedReader(LocalFile(self.path, entry.size))
        fetch = self._read_packed if entry.is_gzip_encoded else self.read
        if entry.is_gzip_encoded and fetch(0, 2) != GZIP_MAGIC:
            # The store ignored the range, so the object comes whole, and perhaps unpacked.
            data = fetch(None, None)
            is_packed = len(data) == entry.size and data.startswith(GZIP_MAGIC)
            packed = data if is_packed else gzip.compress(data, 1)
            return io.BufferedReader(cast(Any, io.BytesIO(packed)))
        return io.BufferedReader(RemoteFile(str(self), entry.size, fetch), _REMOTE_READ_BYTES)

    def _read_packed(self, start: int | None, end: int | None) -> bytes:
        """As `read`, by a client that accepts gzip and leaves it packed, so that ranges hold."""
        with self._explaining("read"):
            store = _store(self.scheme, unpacks=False)
            return cast(bytes, store.cat_file(self.path, start=start, end=end))

    def write(self, data: bytes, durable: bool = False) -> None:
        """All or nothing: no reader ever sees part of the data. `durable` outlasts a power cut."""
        if self.is_local:
            self.write_pieces([data], durable)
            return
        with self._trying("write") as store:
            # So that a browser shows a report, rather than saving it.
            kind = "text/html" if self.name.endswith(".html") else "application/octet-stream"
            key = "ContentType" if self.scheme == "s3" else "content_type"
            store.pipe_file(self.path, data, **{key: kind})

    def write_pieces(self, pieces: Iterable[bytes], durable: bool = False) -> None:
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
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                os.replace(draft, self.path)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.remove(draft)
                raise

    def remove(self) -> None:
        """Remove a file, if it is there."""
        with contextlib.suppress(FileNotFoundError), self._trying("remove") as store:
            store.rm_file(self.path)

    def files(self) -> list[Entry]:
        """Every file under a folder, to any depth. Links are not followed."""
        found = self.children()
        folders = [e.location for e in found if e.is_folder and not os.path.islink(str(e.location))]
        return [e for e in found if not e.is_folder] + [e for own in folders for e in own.files()]

    def remove_tree(self) -> None:
        """Remove a folder with all that is in it."""
        with contextlib.suppress(FileNotFoundError), self._trying("remove") as store:
            store.rm(self.path, recursive=True)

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
        checksum = info.get("md5Hash") or info.get("crc32c") or info.get("ETag")
        return Entry(
            Location(self.scheme, info["name"].rstrip("/") or "/"),
            is_folder=info["type"] == "directory",
            size=int(info.get("size") or 0),
            modified=modified.timestamp() if isinstance(modified, datetime) else modified,
            checksum=checksum,
            stamp=checksum or f"{modified} {info.get('created')}",
            is_gzip_encoded=str(info.get("contentEncoding")).lower() == "gzip",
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
            raise StoreError(f"Cannot {verb} {self}: {self._reason(error)}") from error

    def _reason(self, error: Exception) -> str:
        if isinstance(error, FileNotFoundError) and not self.is_local:
            return f"there is no bucket '{self.path.partition('/')[0]}'."
        if hint := _CREDENTIALS_HINTS.get(type(error).__name__):
            return f"there are no usable credentials. {hint}"
        said = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return " ".join(said.splitlines())


def _store(scheme: str, unpacks: bool = True) -> "AbstractFileSystem":
    if not scheme:
        return _connect(scheme, True)
    settings = [(k, os.environ.get(k)) for k in os.environ if k.startswith(_CONNECTION_SETTINGS)]
    with _connecting:
        return _connect(scheme, unpacks, os.getpid(), *settings)


@functools.cache
def _connect(scheme: str, unpacks: bool, *_while_these_hold: Any) -> "AbstractFileSystem":
    # Workers watch each other's files, so a listing must never come from a cache.
    uncached = {"use_listings_cache": False, "skip_instance_cache": True}
    if scheme == "s3":
        return import_extra("s3fs", "s3").S3FileSystem(**uncached)
    if scheme == "gs":
        # The class that fsspec would choose first asks a second API for the kind of bucket.
        from gcsfs.core import GCSFileSystem

        # Left to choose, gcsfs goes anonymous without a word when it finds no credentials.
        token = "anon" if os.environ.get("STORAGE_EMULATOR_HOST") else "google_default"
        return GCSFileSystem(token=token, session_kwargs={"auto_decompress": unpacks}, **uncached)
    import fsspec

    return fsspec.filesystem("file")


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Many small storage operations at once, since each mostly waits."""
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        # In the caller's context, so that their notes reach its collector.
        calls = [pool.submit(contextvars.copy_context().run, work, item) for item in items]
        try:
            return [call.result() for call in calls]
        finally:
            pool.shutdown(cancel_futures=True)
