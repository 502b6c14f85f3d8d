"""The steps from a batch of rows to a batch of scores: generate, compute, judge."""

import concurrent.futures
from abc import abstractmethod
from collections.abc import Coroutine, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.components.adaptive_throttler import ThrottlingSignaler
from apache_beam.utils.windowed_value import WindowedValue

from steelyard.core.batch import Batch
from steelyard.metrics.base import with_computed
from steelyard.scoring import scorer
from steelyard.scoring.session import SessionConfig
from steelyard.scoring.suite import MetricSuite
from steelyard.transforms.base import SessionFn

_POLL_SECONDS = 0.05
# Batches wait for their slowest row. These bound the memory that they hold meanwhile.
_MOST_BYTES_HELD = 64 << 20
_MOST_ROWS_HELD = 20_000


class ScoreBatches(beam.PTransform):
    def __init__(self, suite: MetricSuite, config: SessionConfig) -> None:
        super().__init__()
        self._suite, self._config = suite, config

    def expand(self, batches: Any) -> Any:
        suite = self._suite
        steps = [
            ("GenerateResponses", _GenerateFn, suite.generators),
            ("ComputeScores", _ComputeFn, suite.computed),
            ("JudgeScores", _JudgeFn, suite.judged),
        ]
        for name, step, members in steps:
            if members:
                batches |= name >> beam.ParDo(step(self._config, suite)).with_output_types(Batch)
        return batches


class _LineupFn(SessionFn):
    def __init__(self, config: SessionConfig, suite: MetricSuite) -> None:
        super().__init__(config)
        self._suite = suite


class _ComputeFn(_LineupFn):
    def process(self, batch: Batch) -> Iterator[Batch]:
        with self.guarded():
            batch = with_computed(batch, self._suite.computed)
        yield batch


class _CallingFn(_LineupFn):
    """Keeps several batches in flight, so that the quota is not idle while one waits for a row."""

    @abstractmethod
    def connect(self) -> int:
        """Get the clients. Gives how many there are, which is the work that a row makes."""

    @abstractmethod
    def work(self, batch: Batch) -> Coroutine[Any, Any, Batch]: ...

    def start_bundle(self) -> None:
        self._in_flight: dict[concurrent.futures.Future[Batch], WindowedValue] = {}
        self._started = self._finished = 0
        self._enough = 2 * sum(limits.concurrency for limits in self._config.limits.values())
        self._signaler = ThrottlingSignaler("steelyard")
        with self.guarded():
            self._work_a_row = self.connect()
            self.session.refresh()

    def process(
        self,
        batch: Batch,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
    ) -> Iterator[WindowedValue]:
        with self.guarded():
            future = self.session.submit(lambda: self.work(batch))
        self._in_flight[future] = WindowedValue(batch, timestamp, [window])
        self._started += len(batch) * self._work_a_row
        yield from self._collect(0)
        while self._in_flight and self._is_full():
            yield from self._collect(_POLL_SECONDS)

    def finish_bundle(self) -> Iterator[WindowedValue]:
        while self._in_flight:
            yield from self._collect(_POLL_SECONDS)
        with self.guarded():
            self.session.save()

    def row_done(self) -> None:
        self._finished += 1

    def _is_full(self) -> bool:
        held: list[Batch] = [element.value for element in self._in_flight.values()]
        return (
            self._started - self._finished >= self._enough
            or sum(map(len, held)) >= _MOST_ROWS_HELD
            or sum(sum(map(len, batch.lines or ())) for batch in held) >= _MOST_BYTES_HELD
        )

    def _collect(self, seconds: float) -> list[WindowedValue]:
        done, _ = concurrent.futures.wait(self._in_flight, seconds, "FIRST_COMPLETED")
        # A runner that sees this adds no workers, which could not beat the quota anyway.
        if throttled := self.session.take_seconds_throttled():
            self._signaler.signal_throttled(throttled)
        with self.guarded():
            return [self._in_flight.pop(future).with_value(future.result()) for future in done]


class _GenerateFn(_CallingFn):
    def connect(self) -> int:
        self._clients = [
            (
                generator,
                self.session.client(generator.model, "always" if generator.reuse else "never"),
            )
            for generator in self._suite.generators
        ]
        return len(self._clients)

    def work(self, batch: Batch) -> Coroutine[Any, Any, Batch]:
        return scorer.generate(batch, self._clients, self.row_done)


class _JudgeFn(_CallingFn):
    def connect(self) -> int:
        reuse: Any = "always" if self._suite.reuse else "afresh"
        judged = self._suite.judged
        self._clients = [(m, self.session.client(scorer.judge_of(m), reuse)) for m in judged]
        return len(self._clients)

    def work(self, batch: Batch) -> Coroutine[Any, Any, Batch]:
        return scorer.judge(batch, self._clients, self.row_done)
