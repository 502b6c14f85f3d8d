"""Scoring a few rows at once, by the same metrics and model client as a job, without a pipeline."""

import asyncio
import threading
import time
import weakref
from typing import Any

from steelyard.core.batch import Batch, Inputs
from steelyard.core.errors import RunError
from steelyard.core.job import Scoring
from steelyard.core.scores import Scores
from steelyard.core.values import Row
from steelyard.metrics.base import JudgedMetric
from steelyard.models.cache import compact_replies
from steelyard.models.client import Client
from steelyard.scoring import scorer
from steelyard.scoring.session import Session, SessionConfig
from steelyard.scoring.suite import MetricSuite
from steelyard.storage.launch import Launch
from steelyard.storage.location import Location

# A session only grows, so new calls move on to a fresh one, and the old one closes once idle.
_SESSION_SECONDS = 600.0


class Scorer:
    def __init__(self, state: Location, leases: Location) -> None:
        self._state, self._leases = state, leases
        self._config: dict[tuple[str | None, ...], tuple[SessionConfig, float]] = {}
        self._refreshed: weakref.WeakSet[Client] = weakref.WeakSet()
        self._lock = threading.Lock()

    async def score(self, scoring: Scoring, rows: list[Row]) -> Scores:
        """The scores of the one metric. A call that waits for the judge holds no thread."""
        suite = await asyncio.to_thread(MetricSuite.of, scoring)
        batch = Batch(rows, list(range(len(rows))))
        if suite.computed:
            (computed,) = suite.computed
            return await asyncio.to_thread(computed.score, Inputs(batch, computed.columns))
        (metric,) = suite.judged
        config, session, client = await asyncio.to_thread(self._join, suite, metric)
        try:
            work = session.submit(lambda: scorer.judge(batch, [(metric, client)]))
            judging = asyncio.wrap_future(work)
            # A session that fails cancels its calls, which must not pass for a cancelled request.
            await asyncio.wait([judging])
            if judging.cancelled() or judging.exception():
                session.check()
            return judging.result().scores[metric.name]
        except RunError:
            await asyncio.to_thread(self._retire, config)
            raise
        finally:
            session.leave()

    def close(self) -> None:
        """Save the replies that were paid for, and give up the quota."""
        for config, _ in list(self._config.values()):
            Session.end(config.launch)

    def _join(
        self, suite: MetricSuite, metric: JudgedMetric[Any]
    ) -> tuple[SessionConfig, Session, Client]:
        judge = scorer.judge_of(metric)
        with self._lock:
            now = time.monotonic()
            self._config = {key: held for key, held in self._config.items() if held[1] > now}
            if judge.endpoint not in self._config:
                self._config[judge.endpoint] = self._new_terms(suite), now + _SESSION_SECONDS
            config, _ = self._config[judge.endpoint]
            session = Session.join(config)
            try:
                client = session.client(judge, "always")
                if client not in self._refreshed:
                    session.refresh()
                    self._refreshed.add(client)
            except BaseException:
                session.leave()
                raise
        return config, session, client

    def _new_terms(self, suite: MetricSuite) -> SessionConfig:
        launch = Launch(self._state / "instances", self._state)
        for folder in launch.work.children():
            for entry in folder.location.children():
                if not entry.is_folder and entry.modified < time.time() - 2 * _SESSION_SECONDS:
                    entry.location.remove()
        compact_replies(launch, suite.models)
        return SessionConfig(launch, suite.limits(), round=None, leases=self._leases)

    def _retire(self, failed: SessionConfig) -> None:
        """A failed session takes no more calls, but the judge may come back."""
        with self._lock:
            self._config = {
                key: held for key, held in self._config.items() if held[0] is not failed
            }
