"""From a dataset's files, folders and globs to its list of files."""

import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from steelyard.core.errors import JobError, alternatives
from steelyard.core.job import Dataset, FileFormat
from steelyard.core.notes import note
from steelyard.core.strict_json import well_formed
from steelyard.datasets.formats.input_file import MOST_BYTES_HASHED, InputFile, content_hash
from steelyard.datasets.formats.table import FORMATS
from steelyard.storage.location import Entry, Location

_FORMAT_OF_SUFFIX = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}
_FORMAT_NAMES = " or ".join(", ".join(FORMATS).rsplit(", ", 1))
_SHARD = r"(?:-\d+-of-\d+)?"  # as Beam names its output
DATASET_SUFFIX = re.compile(
    rf"\.({'|'.join(_FORMAT_OF_SUFFIX)}){_SHARD}(?:\.gz)?{_SHARD}$", re.IGNORECASE
)
_GZIP = re.compile(rf"\.gz{_SHARD}$", re.IGNORECASE)
_FILES_OF_A_RUN = {"run.json", "job.json"}


def list_files(dataset: Dataset) -> list[InputFile]:
    """Each file once, in the order of the URIs and then by name. The URIs must be absolute."""
    found = {e.location: e for uri in dataset.uris for e in _files_of(uri, dataset.format)}
    entries = list(found.values())
    base = posixpath.commonpath(["/" + entry.location.parent.path.lstrip("/") for entry in entries])
    by_content = sum(entry.size for entry in entries) <= MOST_BYTES_HASHED

    def describe(entry: Entry) -> InputFile:
        location = entry.location
        return InputFile(
            name=well_formed(posixpath.relpath("/" + location.path.lstrip("/"), base)),
            location=location,
            size=entry.size,
            version=_version(entry, by_content),
            stamp=entry.stamp,
            format=_format_of(location, dataset.format),
            encoding=dataset.encoding,
            compressed=entry.is_gzip_encoded or bool(_GZIP.search(location.name)),
        )

    return list(map(describe, entries))


def _version(entry: Entry, by_content: bool) -> str:
    if entry.location.is_local and by_content:
        try:
            return content_hash(entry.location)
        except FileNotFoundError:
            raise JobError(f"{entry.location} is a link to a file that is not there.") from None
    return entry.checksum or str(entry.modified)


def _format_of(location: Location, given: FileFormat | None) -> FileFormat:
    if given:
        return given
    if suffix := DATASET_SUFFIX.search(location.name):
        return _FORMAT_OF_SUFFIX[suffix[1].lower()]
    raise JobError(
        f"The name of {location} does not say its format. Save it as {_FORMAT_NAMES}, "
        "or set dataset.format."
    )


def _files_of(uri: str, given: FileFormat | None) -> list[Entry]:
    location = Location.parse(uri)
    entry = location.entry()
    if entry and not entry.is_folder:
        return [entry]
    base, pattern = _split_at_pattern(location) if entry is None else (location, ["**"])
    matches = sorted(_matches(base, pattern), key=lambda match: match.location)
    files = [match for match in matches if given or DATASET_SUFFIX.search(match.location.name)]
    if not files:
        there = [child.location.name for child in base.children()]
        hint = alternatives(pattern[0], there, f"entries of {base}")
        formats = f" {_FORMAT_NAMES}" if matches or entry else ""
        raise JobError(f"No{formats} file matches {uri}. {hint}")
    if skipped := sorted(match.location.name for match in set(matches) - set(files)):
        note(
            "skipped_files",
            f"Skipped {len(skipped)} file(s) of no known format in {uri}, such as {skipped[0]}. "
            "dataset.format reads them too.",
            count=len(skipped),
        )
    return files


def _split_at_pattern(location: Location) -> tuple[Location, list[str]]:
    """The deepest folder that is there as it is written, brackets and all, and the rest."""
    pattern: list[str] = []
    while location.parent.path not in ("", location.path):
        pattern.insert(0, location.name)
        location = location.parent
        if location.exists():
            break
    return location, pattern or ["**"]


def _matches(folder: Location, pattern: list[str]) -> Iterator[Entry]:
    step, *rest = pattern
    # Markers start with an underscore, and Excel's lock files with ~$.
    unwanted = ("~$",) if step.startswith("_") else ("_", "~$")
    children = {c.location.name: c for c in folder.children()}
    # The output prefix may lie inside the input folder. A run's rows are read only if asked for.
    if children.keys() >= _FILES_OF_A_RUN and step != "rows":
        return
    if step == "**" and rest:
        yield from _matches(folder, rest)
    for name in children if step == "**" else _matching(children, step):
        child = children[name]
        if name.startswith(unwanted):
            continue
        if not child.is_folder:
            if not rest:
                yield child
        elif not _leads_back(child.location):
            yield from _matches(child.location, pattern if step == "**" else rest or ["**"])


def _matching(names: Collection[str], step: str) -> list[str]:
    """The names that fit a glob's step. Brackets are literal where a name has them."""
    as_written = step.replace("[", "[[]")
    return fnmatch.filter(names, as_written) or fnmatch.filter(names, step)


def _leads_back(folder: Location) -> bool:
    """Whether it is a link to a folder above it, in which every file would be found again."""
    return folder.is_local and Path(folder.parent.path).resolve().is_relative_to(
        Path(folder.path).resolve()
    )
