"""The runs and the datasets under the prefix."""

from typing import NamedTuple

from steelyard.core.errors import JobError
from steelyard.datasets.listing import DATASET_SUFFIX
from steelyard.results.stored.history import PastRun
from steelyard.results.stored.record import RunRecord
from steelyard.results.stored.run import StoredRun
from steelyard.server.root import Root
from steelyard.storage.location import Entry, Location, in_parallel
from steelyard.storage.run_folder import RunFolder

DEEPEST_FOLDER = 4
_MOST_FOLDERS = 20_000

Run = tuple[PastRun, StoredRun | None]


class Contents(NamedTuple):
    runs: list[Run]
    """Oldest first, and without their slices."""
    datasets: list[Entry]
    damaged: list[str]
    """A message for each run that cannot be read."""


class Scanner:
    """Lists each folder once a scan, and reads only the runs that have changed."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._known: dict[tuple[Entry, ...], Run] = {}
        self.latest: Contents | None = None

    def scan(self) -> Contents:
        found, folders = Contents([], [], []), [self._root.location]
        runs: list[tuple[Entry, ...]] = []
        for _ in range(DEEPEST_FOLDER + 1):
            listings, folders = in_parallel(Location.children, folders[:_MOST_FOLDERS]), []
            for entries in listings:
                if any(own.location.name == "run.json" for own in entries):
                    runs.append(tuple(own for own in entries if not own.is_folder))
                    continue
                for own in (own for own in entries if self._root.admits(own.location)):
                    if own.is_folder:
                        folders.append(own.location)
                    elif DATASET_SUFFIX.search(own.location.name):
                        found.datasets.append(own)
        fresh = [files for files in runs if files not in self._known]
        for files, run in zip(fresh, in_parallel(_read, fresh), strict=True):
            if isinstance(run, str):
                found.damaged.append(run)
            else:
                self._known[files] = run
        self._known = {files: self._known[files] for files in runs if files in self._known}
        found.runs.extend(sorted(self._known.values(), key=lambda run: run[0].record.created))
        self.latest = found
        return found


def _read(files: tuple[Entry, ...]) -> Run | str:
    folder = RunFolder(files[0].location.parent)
    try:
        past = PastRun(folder, RunRecord.load(folder))
        if folder.success not in (own.location for own in files):
            return past, None
        return past, StoredRun(folder, StoredRun.open(folder.root).summary | {"slices": {}})
    except JobError as error:
        return str(error)
