"""What every format reads from, and what it gives."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, cast

from steelyard.core.errors import JobError, RunError
from steelyard.core.job import FileFormat
from steelyard.core.scores import Failure, FailureKind, Failures
from steelyard.core.values import Row
from steelyard.storage.location import Location

MAX_ROW_BYTES = 32 << 20
MAX_ROW_DEPTH = 100
ROW_LIMIT = f"the limit of {MAX_ROW_BYTES >> 20} MiB for one row"
BLOCK_BYTES = 512 << 10
HEAD_BYTES = 128 << 10
ENCODING_HINT = (
    "Set dataset.encoding (--encoding) to the file's: Japanese Excel writes cp932, "
    "Western Excel cp1252, and 'Unicode text' is utf-16."
)
# Among plain ASCII, damage is told from another encoding only by being rare.
_MOST_STRAY_BYTES = 2
_LINES_TO_A_STRAY_BYTE = 20
_UTF_16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")


@dataclass(frozen=True)
class InputFile:
    name: str
    location: Location
    size: int
    version: str
    format: FileFormat
    encoding: str = "utf-8"
    compressed: bool = False
    delimiter: str = ","
    header_line: int = 1
    row_groups: tuple[int, ...] = ()
    """The rows in each of a Parquet file's groups."""


@dataclass(frozen=True)
class Span:
    """The lines that start in a range of bytes, a range of row groups, or the whole file."""

    file: InputFile
    start: int = 0
    end: int | None = None
    first_line: int | None = 1
    """None where the lines before it were not counted."""


@dataclass
class Block:
    """Consecutive rows of one file."""

    rows: list[Row] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)
    """Each row as strict JSON."""
    numbers: Sequence[int] = ()
    """Each row's line in its file, or its place in a file that has no lines."""
    problems: Failures = field(default_factory=dict)


def unreadable(message: str) -> Failure:
    return Failure(FailureKind.UNREADABLE, message)


def undecodable(file: InputFile) -> Failure:
    return unreadable(f"not valid {file.encoding}. {ENCODING_HINT}")


TOO_LARGE = Failure(FailureKind.TOO_LONG, f"larger than {ROW_LIMIT}.")


@contextlib.contextmanager
def open_bytes(file: InputFile) -> Iterator[BinaryIO]:
    """A file's content. Damage that loses an unknown number of rows stops the job."""
    try:
        with file.location.open() as stream:
            if stream.seek(0, io.SEEK_END) != file.size:
                raise RunError(f"{file.location} changed while it was being evaluated.")
            stream.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if file.compressed else stream
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise JobError(f"{file.location} is not a whole gzip file: {error}.") from None
    except UnicodeError:
        raise JobError(f"{file.location} is not valid {file.encoding}. {ENCODING_HINT}") from None
    except FileNotFoundError:
        raise RunError(f"{file.location} was removed while it was being evaluated.") from None
    except OSError as error:
        raise RunError(f"Cannot read {file.location}: {error}") from error


def as_text(stream: BinaryIO, file: InputFile) -> io.TextIOWrapper:
    """Bytes that do not decode become surrogates, so that they cost only their row."""
    encoding = "utf-8-sig" if file.encoding == "utf-8" else file.encoding
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")


def is_decoded(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def read_head(file: InputFile) -> str:
    """The start of a text file, once it is seen to be in the job's encoding."""
    with open_bytes(file) as stream:
        head = as_text(stream, file).read(HEAD_BYTES).removeprefix("\ufeff")
    if not _is_in_its_encoding(head):
        raise JobError(f"{file.location} is not valid {file.encoding}. {ENCODING_HINT}")
    return head


def _is_in_its_encoding(head: str) -> bool:
    if "\0" in head[:4] or head.startswith(_UTF_16_MARKS):
        return False
    if is_decoded(head):
        return True
    # The last line is left out, since a cut may have fallen inside a character.
    lines = re.split(r"\r\n?|\n", head)[:-1] or [head]
    decoded = [is_decoded(line) for line in lines if not line.isascii()]
    bad = decoded.count(False)
    rare = min(_MOST_STRAY_BYTES, len(lines) // _LINES_TO_A_STRAY_BYTE)
    return bad < decoded.count(True) or bad <= rare
