"""What a job will take, worked out from its own requests for some rows. It calls no model."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from steelyard.core.batch import RESPONSE, Batch, Inputs
from steelyard.core.model_settings import Model
from steelyard.core.scores import Failure, RowError
from steelyard.core.values import Row
from steelyard.datasets.chunking import count_rows
from steelyard.models import cache
from steelyard.models.calls import Request
from steelyard.models.limits.rate_limiter import QUOTA_USED, Limits
from steelyard.models.limits.tokens import (
    USUAL_OUTPUT_TOKENS,
    first_output_limit,
    quota_tokens,
    rough_tokens,
)
from steelyard.models.providers.function import FunctionModel
from steelyard.pipeline.plan import Plan
from steelyard.scoring.generation import Generator
from steelyard.scoring.scorer import judge_of
from steelyard.scoring.suite import MetricSuite
from steelyard.storage.location import Location
from steelyard.storage.packs import PackStore
from steelyard.storage.run_folder import SHARED_FOLDER

_ROWS_TRIED = 5000
_PLACES_TRIED = 20
_MOST_BYTES_COUNTED = 256 << 20
_STAND_IN = "[generated text]"


@dataclass(frozen=True)
class Estimate:
    rows: int
    rows_are_exact: bool
    metrics: list[str]
    calls: int
    reused: int
    """Requests that need no call: an earlier run or another row has the same."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    seconds: float | None
    """What the quotas allow. None if some model that is called has none."""
    models: dict[str, dict[str, Any]]
    sample_prompt: str | None


class _Asked(NamedTuple):
    model: Model
    request: Request
    reusable: bool
    unknown_tokens: int = 0
    """Of the generated text that the request will hold."""


@dataclass
class _Load:
    calls: float = 0
    reused: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    quota_tokens: float = 0
    cost: float = 0

    def add_call(self, asked: _Asked, weight: float) -> None:
        model, request = asked.model, asked.request
        self.calls += weight
        if isinstance(model, FunctionModel):
            return
        room = first_output_limit(model) if request.schema else model.max_output_tokens
        given = rough_tokens(request) + asked.unknown_tokens
        written = min(USUAL_OUTPUT_TOKENS, room or USUAL_OUTPUT_TOKENS)
        self.input_tokens += weight * given
        self.output_tokens += weight * written
        self.quota_tokens += weight * quota_tokens(model, given, written, room)
        self.cost += weight * model.price.of(given, written) if model.price else 0

    def seconds(self, limits: Limits) -> float | None:
        needs = [(self.calls, limits.rpm), (self.quota_tokens, limits.tpm)]
        minutes = [need / limit for need, limit in needs if limit]
        return 60 * max(minutes) / QUOTA_USED if minutes else None if self.calls else 0.0


def estimate(plan: Plan) -> Estimate:
    suite = plan.checked.suite
    is_counted = plan.chunking.rows * plan.survey.row_bytes <= _MOST_BYTES_COUNTED
    rows = sum(map(count_rows, plan.chunking.chunks)) if is_counted else plan.chunking.rows
    batches = _some_batches(plan, rows) if suite.models else []
    asked = [one for batch in batches for one in _requests(suite, batch)]
    loads = _loads(plan, asked, weight=rows / max(sum(map(len, batches)), 1))
    limits = suite.limits()
    labels = {model.endpoint: model.label for model in suite.models}
    times = {endpoint: load.seconds(limits[endpoint]) for endpoint, load in loads.items()}
    known = [seconds for seconds in times.values() if seconds is not None]
    # Usage is about models, which a user's function is not.
    paid = [load for endpoint, load in loads.items() if endpoint[0] != "function"]
    shown = next((a.request for a in asked if a.request.schema), asked and asked[0].request)
    return Estimate(
        rows,
        is_counted,
        [metric.name for metric in suite.metrics],
        round(sum(load.calls for load in paid)),
        round(sum(load.reused for load in paid)),
        round(sum(load.input_tokens for load in paid)),
        round(sum(load.output_tokens for load in paid)),
        sum(load.cost for load in paid) if suite.is_priced else None,
        max(known) if known and len(known) == len(times) else None,
        {labels[e]: _shown(load) | {"seconds": times[e]} for e, load in loads.items()},
        _prompt(shown) if shown else None,
    )


def _some_batches(plan: Plan, rows: int) -> list[Batch]:
    chunks, batches = plan.chunking.chunks, plan.reader.batches
    if rows <= _ROWS_TRIED:
        return list(itertools.chain.from_iterable(map(batches, chunks)))
    reader = replace(plan.reader, batch_rows=_ROWS_TRIED // min(_PLACES_TRIED, len(chunks)))
    spread = chunks[:: max(len(chunks) // _PLACES_TRIED, 1)]
    return [next(reader.batches(chunk)) for chunk in spread]


def _requests(suite: MetricSuite, batch: Batch) -> Iterator[_Asked]:
    wanted = {name for metric in suite.judged for name in metric.traits.fields} - batch.keys
    generated: dict[str, list[Row | Failure]] = {}
    for generator in suite.generators:
        unknown = wanted - set(batch.columns) if generator.function else set()
        made = dict.fromkeys({RESPONSE} | unknown, _STAND_IN)
        rows = generator.rows(Inputs(batch))
        yield from _generating(generator, rows)
        generated[generator.name] = [
            row if isinstance(row, Failure) else generator.fields(row, made, batch.columns)
            for row in rows
        ]
    batch = replace(batch, generated=generated)
    for metric in suite.judged:
        model = judge_of(metric)
        for row in metric.rows(Inputs(batch, metric.columns, metric.variant)):
            try:
                requests = [] if isinstance(row, Failure) else metric.requests(row)
            except RowError:
                continue
            for request in requests:
                unknowns = sum(message.content.count(_STAND_IN) for message in request.messages)
                yield _Asked(model, request, not unknowns, unknowns * USUAL_OUTPUT_TOKENS)


def _generating(generator: Generator, rows: list[Row | Failure]) -> Iterator[_Asked]:
    for row in rows:
        try:
            if not isinstance(row, Failure):
                yield _Asked(generator.model, generator.request(row, sample=0), generator.reuse)
        except RowError:
            continue


def _loads(plan: Plan, asked: list[_Asked], weight: float) -> dict[tuple[Any, ...], _Load]:
    job = plan.checked.job
    shared = Location.parse(job.output) / SHARED_FOLDER
    loads = {model.endpoint: _Load() for model in plan.checked.suite.models}
    stores: dict[str, PackStore] = {}
    seen: set[bytes] = set()
    for one in asked:
        model_key = cache.model_key(one.model)
        if model_key not in stores:
            stores[model_key] = PackStore(cache.shared_folder(shared, model_key))
            stores[model_key].refresh()
        key = cache.request_key(model_key, one.request)
        if one.reusable and (key in seen or (job.reuse and stores[model_key].may_have(key))):
            loads[one.model.endpoint].reused += weight
        else:
            loads[one.model.endpoint].add_call(one, weight)
        seen.add(key)
    return loads


def _shown(load: _Load) -> dict[str, Any]:
    return {k: round(v) for k, v in asdict(load).items() if k not in ("cost", "quota_tokens")}


def _prompt(request: Request) -> str:
    if request.label_question:
        return request.label_question.prompt
    return "\n\n".join(f"[{message.role}]\n{message.content}" for message in request.messages)
