"""Getting one answer out of a model: in its turn, within the budget, through any passing fault."""

import asyncio
import contextlib
import random
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from steelyard.core.errors import RunError
from steelyard.core.model_settings import Model
from steelyard.core.scores import RowError
from steelyard.models.calls import (
    Message,
    Provider,
    RejectedError,
    Reply,
    Request,
    SettingRefusedError,
    ThrottledError,
    TransientError,
)
from steelyard.models.limits.adaptive_rate import Sent
from steelyard.models.limits.budget import Meter
from steelyard.models.limits.health import Health, Trouble
from steelyard.models.limits.rate_limiter import RateLimiter
from steelyard.models.limits.tokens import TokenEstimates, quota_tokens, rough_tokens
from steelyard.models.providers.function import FunctionModel

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 30.0
_MOST_DOUBLINGS = 10
# Replies that take this much of the time-out are queueing at the server.
_SLOW_SHARE = 0.25
_RESERVE_MARGIN = 1.5
_LONG_TEXT = 2048
_TRIFLE = Request((Message("user", "Reply with the word OK."),))
_ROOM_FOR_A_TRIFLE = 16


@dataclass(frozen=True)
class Call:
    provider: Provider
    model: Model
    request: Request
    room: int | None
    """The most output tokens."""

    @cached_property
    def rough(self) -> float:
        return rough_tokens(self.request)

    @property
    def is_verdict(self) -> bool:
        return self.request.schema is not None

    def charge(self, input_tokens: float, output_tokens: float) -> float:
        return quota_tokens(self.model, input_tokens, output_tokens, self.room)


class _Ticket(NamedTuple):
    sent: Sent
    charge: float
    reservation: float | None


class Endpoint:
    """All of a worker's calls to one model go through one of these."""

    def __init__(self, limiter: RateLimiter, health: Health, meter: Meter) -> None:
        self.limiter, self.health, self.meter = limiter, health, meter
        self._door = asyncio.Lock()
        # A verdict and a generated text differ in length.
        self._estimates: dict[bool, TokenEstimates] = defaultdict(TokenEstimates)

    async def call(self, call: Call, is_retry: bool) -> Reply:
        patience = call.model.retry_timeout
        trouble: Trouble | None = None
        while True:
            ticket = await self._ticket(call, is_retry)
            try:
                return await self._send(call, ticket)
            except SettingRefusedError:
                pass
            except RejectedError as error:
                raise await self.health.rejected(error) from None
            except TransientError as error:
                if isinstance(error, ThrottledError):
                    self.limiter.throttled(ticket.sent, error.retry_after)
                trouble = trouble or Trouble(ticket.sent.at, time.time())
                await self.health.failed(error, trouble, patience, lambda: self._probe(call))
                left = trouble.since + patience - time.time()
                await asyncio.sleep(min(_backoff(trouble.attempts, error.retry_after), left))
            is_retry = True

    async def _probe(self, failing: Call) -> bool:
        if isinstance(failing.model, FunctionModel):
            return False
        call = replace(failing, request=_TRIFLE, room=_ROOM_FOR_A_TRIFLE)
        try:
            await self._send(call, await self._ticket(call, is_retry=True))
        except (TransientError, RejectedError, SettingRefusedError, RowError):
            return False
        return True

    async def _ticket(self, call: Call, is_retry: bool) -> _Ticket:
        estimates = self._estimates[call.is_verdict]

        def tokens() -> float:
            return call.charge(estimates.input(call.rough), estimates.output_within(call.room))

        # Only one new call at a time queues with the retries, whose rows hold up a batch.
        async with contextlib.nullcontext() if is_retry else self._door:
            await self.health.ready()
            reservation = None
            if price := call.model.price:
                usual = price.of(estimates.input(call.rough), estimates.output_within(call.room))
                most = usual if estimates.replies else price.of(call.rough, call.room or _LONG_TEXT)
                reservation = await self.meter.reserve(usual, _RESERVE_MARGIN * most)
            return _Ticket(*await self.limiter.turn(tokens), reservation)

    async def _send(self, call: Call, ticket: _Ticket) -> Reply:
        model, started = call.model, time.monotonic()
        try:
            reply = await call.provider.complete(call.request, call.room)
        except RowError:
            self.meter.count(Reply(""), model.price)
            self.health.answered(ticket.sent.at)
            raise
        finally:
            self.limiter.done()
            self.meter.release(ticket.reservation)
        reply = replace(reply, seconds=reply.seconds or time.monotonic() - started)
        self.meter.count(reply, model.price)
        if ticket.reservation and not reply.input_tokens:
            raise RunError(f"{model.label} reports no token counts, so no budget can be kept.")
        self._estimates[call.is_verdict].learn(call.rough, reply)
        self.health.answered(ticket.sent.at)
        used = call.charge(reply.input_tokens, reply.output_tokens)
        extra = used - ticket.charge if reply.input_tokens else 0
        self.limiter.answered(extra, reply.seconds > _SLOW_SHARE * model.timeout)
        return reply


def _backoff(attempts: int, retry_after: float | None) -> float:
    longest = min(_FIRST_BACKOFF * 2.0 ** min(attempts, _MOST_DOUBLINGS), _LONGEST_BACKOFF)
    if retry_after:
        return retry_after + random.uniform(0, _FIRST_BACKOFF)
    return random.uniform(longest / 2, longest)
