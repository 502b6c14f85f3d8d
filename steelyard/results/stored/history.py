"""The runs under a prefix."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from steelyard.core.errors import JobError
from steelyard.results.display import headline
from steelyard.results.stored.record import RunRecord
from steelyard.storage.location import Location, in_parallel
from steelyard.storage.run_folder import SHARED_FOLDER, RunFolder, read_json


class PastRun(NamedTuple):
    folder: RunFolder
    record: RunRecord

    def summary(self) -> dict[str, Any] | None:
        """None until the run has finished."""
        try:
            return read_json(self.folder.summary) if self.folder.success.exists() else None
        except (FileNotFoundError, ValueError):
            return None


def past_runs(prefix: Location) -> list[PastRun]:
    """Oldest first. Folders that hold no run which this version can read are passed over."""

    def load(root: Location) -> PastRun | None:
        try:
            return PastRun(RunFolder(root), RunRecord.load(RunFolder(root)))
        except (FileNotFoundError, ValueError):
            return None

    roots = [e.location for e in prefix.children() if e.is_folder]
    found = in_parallel(load, (root for root in roots if root.name != SHARED_FOLDER))
    return sorted(filter(None, found), key=lambda run: (run.record.created, run.folder.id))


def earlier_full_runs(run: RunFolder, record: RunRecord) -> Iterator[PastRun]:
    """The runs of the same job name that left no rows out, newest first."""
    for past in reversed(past_runs(run.prefix)):
        earlier = past.folder != run and past.record.created <= record.created
        if earlier and past.record.name == record.name and not past.record.partial:
            yield past


def list_runs(prefix: str | os.PathLike[str], name: str | None = None) -> list[dict[str, Any]]:
    """Each run's status and its main figure for each metric, oldest first."""
    location = Location.parse(prefix)
    if location.is_local and not location.exists():
        raise JobError(f"There is no folder {location}. Give the `output` of a job.")
    if RunFolder(location).record.exists():
        raise JobError(f"{location} is one run. Its prefix is {location.parent}.")
    runs = [run for run in past_runs(location) if name in (None, run.record.name)]
    return in_parallel(_entry, runs)


def _entry(run: PastRun) -> dict[str, Any]:
    summary = run.summary() or {}
    return {
        "id": run.folder.id,
        "run_dir": str(run.folder.root),
        "name": run.record.name,
        "created": run.record.created,
        "status": summary.get("status", "unfinished"),
        "partial": run.record.partial,
        "rows": summary.get("rows"),
        "cost": summary.get("usage", {}).get("cost"),
        "metrics": {
            name: {key: own[key] for key in ("mean", "ci", headline(own), "failed", "signature")}
            for name, own in summary.get("metrics", {}).items()
        },
    }
