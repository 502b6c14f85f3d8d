"""What a launch needs of a runner, and Beam's noise and errors made fit for a user."""

import contextlib
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from steelyard.core.errors import JobError, RunError, SteelyardError
from steelyard.pipeline.graph_spec import GraphSpec

# Runners hand a worker's exception back as the text of its traceback.
_OUR_ERROR = re.compile(r"steelyard\.core\.errors\.(Run|Job)Error: (.*?) \[while running", re.S)
_LONGEST_MESSAGE = 1000


class Runner(ABC):
    outlives_launcher = False
    is_dry_run = False
    warnings: Sequence[str] = ()
    """What its user should know before it starts."""

    @abstractmethod
    def run(self, work: GraphSpec) -> None:
        """Return when the graph is done, or raise. It is called on a thread of its own."""

    def submit(self, work: GraphSpec) -> str:
        """Start the graph and give its job's id. Only for one that `outlives_launcher`."""
        raise TypeError(f"{type(self).__name__} ends with its launcher.")

    def close(self) -> None:  # noqa: B027
        """End whatever is still running."""


def as_our_error(error: BaseException) -> SteelyardError:
    if isinstance(error, SteelyardError):
        return type(error)(str(error).partition(" [while running")[0])
    if found := _OUR_ERROR.search(str(error)):
        return JobError(found[2]) if found[1] == "Job" else RunError(found[2])
    last_line = str(error).strip().rpartition("\n")[2][:_LONGEST_MESSAGE]
    return RunError(f"The runner failed: {type(error).__name__}: {last_line}")


@contextlib.contextmanager
def quiet_beam() -> Iterator[None]:
    """Beam logs to stderr unless the root logger has a handler. The caller's own still hear it."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
