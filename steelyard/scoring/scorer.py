"""A batch's calls to models, for generating and for judging. All its rows are asked at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from steelyard.core.batch import Batch, Inputs
from steelyard.core.model_settings import Judge
from steelyard.core.notes import current_row
from steelyard.core.scores import Failure, RowError, Score, Scores
from steelyard.core.settings import digest
from steelyard.core.values import Row
from steelyard.metrics.base import JudgedMetric
from steelyard.models.calls import Request
from steelyard.models.client import Client
from steelyard.models.limits.tokens import first_output_limit
from steelyard.scoring.generation import LATENCY, Generator

T = TypeVar("T")
RowDone = Callable[[], None]


def judge_of(metric: JudgedMetric[Any]) -> Judge:
    """One sample is asked at temperature 0, so that a run can be repeated; several must vary."""
    judge = metric.judge
    assert judge is not None
    is_open = judge.temperature is None and judge.samples == 1 and judge.provider != "local"
    return judge.model_copy(update={"temperature": 0.0}) if is_open else judge


async def judge(
    batch: Batch, metrics: Sequence[tuple[JudgedMetric[Any], Client]], done: RowDone = lambda: None
) -> Batch:
    async def scores_of(metric: JudgedMetric[Any], client: Client) -> Scores:
        room = first_output_limit(judge_of(metric))

        async def ask(request: Request) -> Any:
            return await _outcome(client.ask(request, metric.read, room))

        async def score(_: int, row: Row) -> Score:
            verdicts = await asyncio.gather(*map(ask, metric.requests(row)))
            for failure in (verdict for verdict in verdicts if isinstance(verdict, Failure)):
                raise RowError(failure.kind, failure.message)
            return metric.score(verdicts)

        rows = metric.rows(Inputs(batch, metric.columns, metric.variant))
        return Scores.of(await _each(rows, score, done))

    with batch.notes.collecting():
        scores = await asyncio.gather(*(scores_of(*pair) for pair in metrics))
    names = (metric.name for metric, _ in metrics)
    return replace(batch, scores={**batch.scores, **dict(zip(names, scores, strict=True))})


async def generate(
    batch: Batch, generators: Sequence[tuple[Generator, Client]], done: RowDone
) -> Batch:
    async def made_by(generator: Generator, client: Client) -> list[tuple[Row, float] | Failure]:
        async def make(index: int, row: Row) -> tuple[Row, float]:
            # Equal prompts are separate trials, unless responses are to be found again later.
            place = digest([generator.name, batch.part.name, index, repr(batch.ids[index])])
            request = generator.request(row, sample=0 if generator.reuse else int(place, 16))
            made = await client.ask(request, generator.read, generator.model.max_output_tokens)
            return generator.fields(row, made, batch.columns), made[LATENCY]

        return await _each(generator.rows(Inputs(batch)), make, done)

    with batch.notes.collecting():
        columns = await asyncio.gather(*(made_by(*pair) for pair in generators))
    generated, latencies = {}, {}
    for (generator, _), column in zip(generators, columns, strict=True):
        generated[generator.name] = [m if isinstance(m, Failure) else m[0] for m in column]
        latencies[generator.name] = Scores.of(
            [m if isinstance(m, Failure) else m[1] for m in column]
        )
    return replace(batch, generated=generated, scores={**batch.scores, **latencies})


async def _each(
    rows: list[Row | Failure], work: Callable[[int, Row], Awaitable[T]], done: RowDone
) -> list[T | Failure]:
    async def one(index: int, row: Row | Failure) -> T | Failure:
        current_row.set(index)
        outcome = row if isinstance(row, Failure) else await _outcome(work(index, row))
        done()
        return outcome

    return await asyncio.gather(*(one(index, row) for index, row in enumerate(rows)))


async def _outcome(work: Awaitable[T]) -> T | Failure:
    try:
        return await work
    except RowError as error:
        return error.failure
