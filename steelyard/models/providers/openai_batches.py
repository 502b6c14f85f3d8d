"""The batch API of OpenAI and Azure OpenAI. Each step can be repeated after a kill."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import msgspec

from steelyard.core import clock, strict_json
from steelyard.core.errors import RunError
from steelyard.core.model_settings import Model
from steelyard.core.scores import Failure, RowError
from steelyard.models.calls import RejectedError, Reply, T, TransientError
from steelyard.models.endpoint import ModelCall, backoff
from steelyard.models.providers import keys
from steelyard.models.providers.openai_chat import OpenAIProvider
from steelyard.storage.location import Location

MOST_LINES = 50_000
MOST_BYTES = 190_000_000
ENDED = ("completed", "expired", "cancelled", "failed")
QUEUE_IS_FULL = "token_limit_exceeded"
# After a `create` whose answer was lost, a batch may take a moment to be listed.
_LISTING_DELAY = 2.0
_CLOCKS_MAY_DIFFER = 86_400


@dataclass
class Order:
    """One batch, as the run's folder records it before each step."""

    client: str
    """Names the model and its store of replies."""
    variants: list[str | None]
    dropped_settings: tuple[str, ...]
    lines: int = 0
    expected_cost: float = 0
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: float = field(default_factory=lambda: clock.now())
    file_id: str | None = None
    batch_id: str | None = None
    is_saved: bool = False
    format: int = 1


class QueueFullError(Exception):
    """The account has too many tokens waiting in batches."""


def batch_line(custom_id: str, call: ModelCall) -> bytes:
    assert isinstance(call.provider, OpenAIProvider)
    body = call.provider.batch_body(call.request, call.max_output_tokens)
    line = {"custom_id": custom_id, "method": "POST", "url": call.provider.batch_endpoint}
    return strict_json.encode(line | {"body": body}) + b"\n"


def stored_orders(folder: Location) -> list[Order]:
    def read(file: Location) -> Order:
        try:
            return msgspec.json.decode(file.read(), type=Order)
        except ValueError:
            raise RunError(
                f"{file} is damaged. Cancel its batch at the service, and delete it."
            ) from None

    return [read(entry.location) for entry in folder.children()]


class Batches:
    def __init__(self, provider: OpenAIProvider, model: Model, folder: Location) -> None:
        self._provider, self._model, self._folder = provider, model, folder
        self._api, self._sdk = provider.client.with_options(timeout=model.timeout), provider.openai

    def record(self, order: Order) -> None:
        (self._folder / f"{order.name}.json").write(msgspec.json.encode(order), durable=True)

    async def submit(self, order: Order, lines: IO[bytes]) -> None:
        async def upload() -> Any:
            lines.seek(0)
            return await self._api.files.create(
                file=(f"{order.name}.jsonl", lines), purpose="batch"
            )

        self.record(order)
        order.file_id = (await self._retrying(upload)).id
        self.record(order)
        await self._create(order)

    async def find(self, order: Order) -> Any:
        """The batch as it is now. None if the order never became one."""
        if order.file_id and not order.batch_id:
            await asyncio.sleep(_LISTING_DELAY)
            order.batch_id = await self._retrying(lambda: self._listed(order))
        if not order.batch_id:
            return None
        return await self._retrying(lambda: self._api.batches.retrieve(order.batch_id))

    async def cancel(self, batch: Any) -> None:
        if batch.status not in (*ENDED, "cancelling", "finalizing"):
            with contextlib.suppress(RunError):  # It may have ended meanwhile.
                await self._retrying(lambda: self._api.batches.cancel(batch.id))

    async def outcomes(self, batch: Any) -> AsyncIterator[tuple[str, Reply | Failure]]:
        """Each line that was answered, or that failed for good, by its id."""
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            content = await self._retrying(partial(self._api.files.content, file_id))
            for line in map(json.loads, filter(None, content.content.splitlines())):
                response = line.get("response") or {}
                body = response.get("body")
                answer = (body if isinstance(body, str) else json.dumps(body)).encode()
                try:
                    yield (
                        line["custom_id"],
                        self._provider.parse(response.get("status_code") or 500, answer, {}),
                    )
                except RowError as error:
                    yield line["custom_id"], error.failure
                except (TransientError, RejectedError, RunError):
                    continue

    async def close(self, order: Order, batch: Any) -> None:
        """Delete the order's files from the service, and then its record."""
        files = [order.file_id, *((batch.output_file_id, batch.error_file_id) if batch else ())]
        if not order.file_id:
            listed = await self._retrying(lambda: self._api.files.list(purpose="batch"))
            files += [file.id for file in listed.data if order.name in file.filename]
        for file_id in filter(None, files):
            with contextlib.suppress(self._sdk.NotFoundError):
                await self._retrying(partial(self._api.files.delete, file_id), passes=404)
        (self._folder / f"{order.name}.json").remove()

    async def _create(self, order: Order) -> None:
        may_exist = False

        async def create() -> str:
            nonlocal may_exist
            # The service takes no idempotency key, so a second `create` would be billed too.
            if may_exist:
                await asyncio.sleep(_LISTING_DELAY)
                if found := await self._listed(order):
                    return found
            may_exist = True
            batch = await self._api.batches.create(
                input_file_id=order.file_id,
                endpoint=self._provider.batch_endpoint,
                completion_window="24h",
                metadata={"steelyard": order.name},
            )
            return str(batch.id)

        order.batch_id = await self._retrying(create)
        self.record(order)

    async def _listed(self, order: Order) -> str | None:
        async for batch in self._api.batches.list(limit=100):
            if batch.input_file_id == order.file_id:
                return str(batch.id)
            if batch.created_at < order.created - _CLOCKS_MAY_DIFFER:
                break
        return None

    async def _retrying(self, call: Callable[[], Awaitable[T]], passes: int = 0) -> T:
        since, attempts = clock.now(), 0
        while True:
            try:
                return await call()
            except self._sdk.APIError as error:
                status, said = (
                    getattr(error, "status_code", 500),
                    keys.redacted(self._api.api_key, str(error)),
                )
                if status == passes:
                    raise
                if QUEUE_IS_FULL in said:
                    raise QueueFullError(said) from None
                may_pass = status in (408, 409, 429) or status >= 500
                if not may_pass or clock.now() - since > self._model.retry_timeout:
                    raise RunError(f"The batch API of {self._model.place} failed: {said}") from None
            await asyncio.sleep(backoff(attempts := attempts + 1))
