"""A few rows scored with no runner, for an evaluator that is called in the user's own loop."""

from collections.abc import Sequence
from typing import Any

from steelyard.core.batch import Batch
from steelyard.core.job import Scoring
from steelyard.core.values import Row
from steelyard.metrics.base import with_computed
from steelyard.results.stored.rows import row_dicts
from steelyard.scoring import scorer
from steelyard.scoring.session import Session, SessionConfig
from steelyard.scoring.suite import MetricSuite
from steelyard.storage.launch import Launch
from steelyard.storage.location import Location
from steelyard.storage.run_folder import SHARED_FOLDER


def score_at_once(rows: list[Row], metrics: Sequence[dict[str, Any]], prefix: str) -> list[Row]:
    """The output rows that a run would give. A judge's working files go under `prefix`."""
    suite = MetricSuite.of(Scoring.parse({"metrics": list(metrics)}))
    batch = with_computed(Batch(rows, list(range(len(rows)))), suite.computed)
    return row_dicts(_judged(batch, suite, Location.parse(prefix)) if suite.judged else batch)


def _judged(batch: Batch, suite: MetricSuite, prefix: Location) -> Batch:
    launch = Launch(prefix / "work", prefix / SHARED_FOLDER)
    session = Session.join(SessionConfig(launch, suite.limits()))
    try:
        clients = [(m, session.client(scorer.judge_of(m), "never")) for m in suite.judged]
        return session.submit(lambda: scorer.judge(batch, clients)).result()
    except Exception:
        # The call that met the fault cancels the others, and the session knows the cause.
        session.check()
        raise
    finally:
        Session.end(launch)
