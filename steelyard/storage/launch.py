"""One go at a run. Its workers, and whoever follows them, talk through these files alone."""

import uuid
from dataclasses import dataclass, field

import msgspec

from steelyard.core.errors import JobError, RunError, SteelyardError
from steelyard.storage.location import Entry, Location, in_parallel


@dataclass
class Usage:
    calls: int = 0
    reused: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Usage(*(own + more for own, more in pairs))


@dataclass
class Status:
    """What one worker process has done in one launch."""

    launch: str
    rows: int = 0
    usage: Usage = field(default_factory=Usage)
    reserved: float = 0.0
    """What its calls in flight may cost."""
    answered: list[str] = field(default_factory=list)
    """The endpoints that have answered it."""
    trouble: str | None = None
    """Why it is waiting, for the person who watches."""
    format: int = 1


@dataclass(frozen=True)
class Launch:
    work: Location
    """The run's own working folder."""
    shared: Location
    """For what outlives the run: saved replies and quota leases."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def heartbeat_seconds(self) -> float:
        """Seconds between writes of one file. Cloud Storage allows one a second."""
        return 0.4 if self.work.is_local else 1.5

    def status_of(self, worker: str) -> Location:
        return self.work / "status" / f"{self.id}-{worker}.json"

    def stop(self, error: SteelyardError) -> None:
        """Tell every worker to stop. The first reason given is the cause, so it stays."""
        if not self._stop_file.exists():
            self._stop_file.write(msgspec.json.encode((error.exit_code, str(error))))

    def stopped(self) -> SteelyardError | None:
        if (data := self._stop_file.read_if_there()) is None:
            return None
        exit_code, message = msgspec.json.decode(data)
        return JobError(message) if exit_code == JobError.exit_code else RunError(message)

    @property
    def _stop_file(self) -> Location:
        return self.work / "stop" / f"{self.id}.json"


class Statuses:
    """Reads the status of every worker that a run has had, fetching only those that changed."""

    def __init__(self, work: Location) -> None:
        self._folder = work / "status"
        self._known: dict[Entry, Status] = {}

    def read(self) -> dict[Entry, Status]:
        known = self._known
        entries = self._folder.children()
        changed = [entry for entry in entries if entry not in known]
        known = known | dict(zip(changed, in_parallel(_read_status, changed), strict=True))
        self._known = {entry: known[entry] for entry in entries}
        return self._known

    def usage(self) -> Usage:
        return sum((status.usage for status in self.read().values()), Usage())


def _read_status(entry: Entry) -> Status:
    return msgspec.json.decode(entry.location.read(), type=Status)
