"""A few rows scored with no runner, for an evaluator that is called in the user's own loop."""

from collections.abc import Sequence
from typing import Any

from steelyard.core.batch import Batch
from steelyard.core.job import Scoring
from steelyard.core.values import Row
from steelyard.metrics import asking
from steelyard.metrics.base import with_computed
from steelyard.metrics.lineup import Lineup
from steelyard.models.session import Session, Terms
from steelyard.results.rows import row_dicts
from steelyard.storage.launch import Launch
from steelyard.storage.location import Location
from steelyard.storage.run_folder import SHARED_FOLDER


def score_at_once(rows: list[Row], metrics: Sequence[dict[str, Any]], prefix: str) -> list[Row]:
    """The output rows that a run would give. A judge's working files go under `prefix`."""
    lineup = Lineup.of(Scoring.parse({"metrics": list(metrics)}))
    batch = with_computed(Batch(rows, list(range(len(rows)))), lineup.computed)
    return row_dicts(_judged(batch, lineup, Location.parse(prefix)) if lineup.judged else batch)


def _judged(batch: Batch, lineup: Lineup, prefix: Location) -> Batch:
    launch = Launch(prefix / "work", prefix / SHARED_FOLDER)
    session = Session.join(Terms(launch, lineup.limits()))
    try:
        clients = [(m, session.client(asking.judge_of(m), "never")) for m in lineup.judged]
        return session.submit(lambda: asking.judge(batch, clients)).result()
    except Exception:
        # The call that met the fault cancels the others, and the session knows the cause.
        session.check()
        raise
    finally:
        Session.end(launch)
