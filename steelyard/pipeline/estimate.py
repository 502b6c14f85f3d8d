"""What a job will take, found by scoring some of its rows with clients that call no model."""

import asyncio
import itertools
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from steelyard.core.batch import RESPONSE, Batch
from steelyard.core.model_settings import Model
from steelyard.core.scores import FailureKind, RowError
from steelyard.datasets.chunking import count_rows
from steelyard.models import cache
from steelyard.models.calls import Reply, Request, T
from steelyard.models.limits.rate_limiter import QUOTA_USED, Limits
from steelyard.models.limits.tokens import USUAL_OUTPUT_TOKENS, rough_tokens
from steelyard.models.providers.function import FunctionModel
from steelyard.models.providers.registry import provider_of
from steelyard.models.usage import cost_of
from steelyard.pipeline.plan import Plan
from steelyard.scoring.scorer import Scorer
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
    reuse: cache.Reuse

    @property
    def unknown_texts(self) -> int:
        """How many generated texts the real request will hold."""
        return sum(message.content.count(_STAND_IN) for message in self.request.messages)


@dataclass
class _RecordingClient:
    """Records each request. A response is a stand-in, and a verdict ends its row."""

    model: Model
    reuse: cache.Reuse
    asked: list[_Asked]
    generated_fields: set[str]

    async def ask(
        self, request: Request, read: Callable[[Reply], T], variant: str | None
    ) -> tuple[Reply, T]:
        self.asked.append(_Asked(self.model, request, self.reuse))
        if request.schema:
            raise RowError(FailureKind.ERROR, "A plan calls no model.")
        fields = json.dumps(dict.fromkeys(self.generated_fields, _STAND_IN))
        reply = Reply(fields if isinstance(self.model, FunctionModel) else _STAND_IN)
        return reply, read(reply)


@dataclass
class _Load:
    """What one endpoint will be asked."""

    calls: float = 0
    reused: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    quota_tokens: float = 0
    cost: float = 0

    def add_call(self, asked: _Asked, weight: float) -> None:
        model, provider = asked.model, provider_of(asked.model)
        self.calls += weight
        if isinstance(model, FunctionModel):
            return
        limit = model.max_output_tokens or (asked.request.schema and provider.first_output_limit)
        given = rough_tokens(asked.request) + asked.unknown_texts * USUAL_OUTPUT_TOKENS
        written = min(USUAL_OUTPUT_TOKENS, limit or USUAL_OUTPUT_TOKENS)
        reply = Reply("", input_tokens=round(given), output_tokens=written)
        self.input_tokens += weight * given
        self.output_tokens += weight * written
        self.quota_tokens += weight * provider.quota_tokens(model, reply, limit or None)
        self.cost += weight * cost_of(reply, model.price)

    def seconds(self, limits: Limits) -> float | None:
        needs = [(self.calls, limits.rpm), (self.quota_tokens, limits.tpm)]
        minutes = [need / limit for need, limit in needs if limit]
        return 60 * max(minutes) / QUOTA_USED if minutes else None if self.calls else 0.0


def estimate(plan: Plan) -> Estimate:
    suite = plan.checked.suite
    is_counted = plan.chunking.rows * plan.survey.row_bytes <= _MOST_BYTES_COUNTED
    rows = sum(map(count_rows, plan.chunking.chunks)) if is_counted else plan.chunking.rows
    batches = _some_batches(plan, rows) if suite.models else []
    asked = asyncio.run(_record_requests(suite, batches))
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


async def _record_requests(suite: MetricSuite, batches: list[Batch]) -> list[_Asked]:
    asked: list[_Asked] = []
    judged_fields = {name for metric in suite.judged for name in metric.traits.fields}
    for batch in batches:
        # What a function returns is not known until it is called.
        unknown = {RESPONSE} | (judged_fields - batch.keys - set(batch.columns))
        scorer = Scorer(suite, partial(_RecordingClient, asked=asked, generated_fields=unknown))
        await scorer.judge(await scorer.generate(batch))
    return asked


def _loads(plan: Plan, asked: list[_Asked], weight: float) -> dict[tuple[Any, ...], _Load]:
    shared = Location.parse(plan.checked.job.output) / SHARED_FOLDER
    loads = {model.endpoint: _Load() for model in plan.checked.suite.models}
    stores: dict[str, PackStore] = {}
    seen: set[bytes] = set()
    for one in asked:
        model_key = cache.model_key(one.model)
        if model_key not in stores:
            stores[model_key] = PackStore(cache.shared_replies(shared, model_key))
            stores[model_key].refresh()
        key = cache.request_key(model_key, one.request)
        is_saved = one.reuse == "always" and stores[model_key].may_have(key)
        if (key in seen or is_saved) and not one.unknown_texts:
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
