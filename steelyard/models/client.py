"""The one way to ask a model: from memory if it was asked before, and again if it is unclear."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from steelyard.core.model_settings import Model
from steelyard.core.scores import Failure, FailureKind, RowError
from steelyard.models.cache import ReplyCache, model_key, request_key
from steelyard.models.calls import Message, Provider, Reply, Request, UnclearReplyError
from steelyard.models.endpoint import Call, Endpoint
from steelyard.models.providers.registry import open_provider

T = TypeVar("T")

MOST_ASKS = 3
_MORE_ROOM = 4
_LONGEST_QUOTE = 200
_REMINDER = (
    "An earlier reply to this could not be read. Give exactly one verdict, in the form asked."
)


class Client:
    def __init__(self, model: Model, endpoint: Endpoint, memory: ReplyCache) -> None:
        self._model, self._endpoint, self._memory = model, endpoint, memory
        self._model_key = model_key(model)
        self._asking: dict[bytes, asyncio.Future[Reply | Failure]] = {}
        self._provider: Provider | None = None
        self._opening = asyncio.Lock()

    async def ask(self, request: Request, read: Callable[[Reply], T], room: int | None) -> T:
        """What `read` makes of the reply. Raises `RowError`, or `RunError` for the whole job."""
        key = request_key(self._model_key, request)
        # The same request from several rows is paid for, or fetched, once.
        if twin := self._asking.get(key):
            known = await asyncio.shield(twin)
            return (await self._answer(key, request, read, room, known))[1]
        shared = self._asking[key] = asyncio.get_running_loop().create_future()
        try:
            reply, verdict = await self._answer(
                key, request, read, room, await self._memory.recall(key)
            )
            shared.set_result(reply)
            return verdict
        except RowError as error:
            shared.set_result(error.failure)
            raise
        finally:
            self._asking.pop(key).cancel()

    async def close(self) -> None:
        if self._provider:
            await self._provider.close()

    async def _answer(
        self,
        key: bytes,
        request: Request,
        read: Callable[[Reply], T],
        room: int | None,
        known: Reply | Failure | None,
    ) -> tuple[Reply, T]:
        if isinstance(known, Failure):
            raise RowError(known.kind, known.message)
        if known:
            with contextlib.suppress(UnclearReplyError):
                verdict = read(known)
                self._endpoint.meter.usage.reused += 1
                self._endpoint.health.has_saved_replies = True
                return known, verdict
        try:
            reply, verdict = await self._until_clear(request, read, room)
        except RowError as error:
            self._memory.keep(key, error.failure)
            raise
        self._memory.keep(key, reply)
        return reply, verdict

    async def _until_clear(
        self, request: Request, read: Callable[[Reply], T], room: int | None
    ) -> tuple[Reply, T]:
        call = Call(await self._open(), self._model, request, room)
        problem: RowError | None = None
        for _ in range(MOST_ASKS):
            try:
                reply = await self._endpoint.call(call, is_retry=problem is not None)
            except RowError as error:
                # A model that has no more room to give refuses the request.
                no_room = problem and error.failure.kind in (
                    FailureKind.TOO_LONG,
                    FailureKind.ERROR,
                )
                raise (problem if problem and no_room else error) from None
            try:
                return reply, read(reply)
            except UnclearReplyError as error:
                problem = _unclear(reply, error)
            if reply.truncated:
                call = replace(call, room=call.room and call.room * _MORE_ROOM)
            elif call.is_verdict:
                call = replace(call, request=_reminded(request))
        raise problem or AssertionError()

    async def _open(self) -> Provider:
        """A run whose replies are all saved needs neither the SDK nor a key."""
        async with self._opening:
            self._provider = self._provider or await asyncio.to_thread(open_provider, self._model)
            return self._provider


def _unclear(reply: Reply, error: UnclearReplyError) -> RowError:
    if reply.truncated:
        return RowError(FailureKind.TRUNCATED, "The reply was cut short. Raise max_output_tokens.")
    return RowError(FailureKind.UNPARSEABLE, f"{error} It began: {reply.text[:_LONGEST_QUOTE]!r}")


def _reminded(request: Request) -> Request:
    """At temperature 0, the very same words would get the very same reply."""
    *earlier, last = request.messages
    return replace(
        request, messages=(*earlier, Message(last.role, f"{last.content}\n\n{_REMINDER}"))
    )
