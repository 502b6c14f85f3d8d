"""When the next call to one endpoint may go."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from steelyard.core.model_settings import Model
from steelyard.models.limits.adaptive_rate import AdaptiveRateLimit, Sent
from steelyard.models.limits.leases import Lease, Share
from steelyard.storage.location import Location

# The rest is for calls that arrive a little closer together than they left.
QUOTA_USED = 0.965
_CATCH_UP_SECONDS = 0.05
_LONGEST_SLEEP = 0.1
_FIRST_CONCURRENCY = 8
_LOCAL_CONCURRENCY = 2


@dataclass(frozen=True)
class Limits:
    rpm: float | None = None
    tpm: float | None = None
    concurrency: int = 512

    @classmethod
    def strictest(cls, models: Iterable[Model]) -> Self:
        """Of the blocks in a job that name one endpoint."""
        models = list(models)
        is_local = models[0].provider == "local"
        return cls(
            min((model.rpm for model in models if model.rpm), default=None),
            min((model.tpm for model in models if model.tpm), default=None),
            _LOCAL_CONCURRENCY if is_local else min(model.concurrency for model in models),
        )


class RateLimiter:
    """Spaces calls evenly, since servers count a minute's quota in windows of seconds."""

    def __init__(
        self,
        limits: Limits,
        leases: Location,
        heartbeat_seconds: float,
        failed: Callable[[Exception], None],
    ) -> None:
        self.waiting = self.in_flight = 0
        self.seconds_throttled = 0.0
        self._limits = limits
        self._heartbeat_seconds = heartbeat_seconds
        self._ceiling = AdaptiveRateLimit()
        has_quota = limits.rpm or limits.tpm
        self._lease = (
            Lease(leases, heartbeat_seconds, self._has_demand, failed) if has_quota else None
        )
        # With no quota to go by, start gently, and double as answers come.
        self._concurrency = limits.concurrency if has_quota else _FIRST_CONCURRENCY
        self._turn = asyncio.Lock()
        self._slot_freed = asyncio.Event()
        self._share = Share(0, 1)
        self._last_sent = -math.inf
        self._tokens_owed = 0.0

    async def turn(self, tokens: Callable[[], float]) -> tuple[Sent, float]:
        """Wait until a call may go, and give the tokens that it is charged. `done` must follow."""
        self.waiting += 1
        try:
            return await self._next_turn(tokens)
        finally:
            self.waiting -= 1

    def done(self) -> None:
        self.in_flight -= 1
        self._slot_freed.set()

    def answered(self, extra_tokens: float, was_slow: bool) -> None:
        """`extra_tokens` is what the call took beyond its charge."""
        self._tokens_owed += extra_tokens
        step = -1 if was_slow else 1
        self._concurrency = min(max(self._concurrency + step, 1), self._limits.concurrency)

    def throttled(self, sent: Sent, retry_after: float | None) -> None:
        self._ceiling.throttled(sent, time.time(), retry_after)

    def close(self) -> None:
        if self._lease:
            self._lease.close()

    def _has_demand(self) -> bool:
        return self.waiting > 0 or time.time() - self._last_sent < self._heartbeat_seconds / 2

    async def _next_turn(self, tokens: Callable[[], float]) -> tuple[Sent, float]:
        async with self._turn:
            while self.in_flight >= min(self._concurrency, self._limits.concurrency):
                self._slot_freed.clear()
                await self._slot_freed.wait()
            started = time.time()
            if self._lease and not self._lease.is_held:
                await asyncio.to_thread(self._lease.renew)
            # The share, the ceiling and the estimate may all change during a wait.
            while (due := self._due(tokens())) > (now := time.time()):
                await asyncio.sleep(min(due - now, _LONGEST_SLEEP))
            self.seconds_throttled += now - started
            self._last_sent = max(due, now - _CATCH_UP_SECONDS)
            charge = tokens()
            self._tokens_owed -= self._repayment(charge)
            self.in_flight += 1
            return self._ceiling.sending(now), charge

    def _repayment(self, tokens: float) -> float:
        """Wrong estimates are made up for bit by bit, so that the pace stays even."""
        return min(max(self._tokens_owed, -tokens / 50), tokens / 4)

    def _due(self, tokens: float) -> float:
        share = self._lease.share() if self._lease else self._share
        if share is None:
            return math.inf
        rpm, tpm = self._limits.rpm or math.inf, self._limits.tpm or math.inf
        minutes = max(1 / rpm, (tokens + self._repayment(tokens)) / tpm)
        period = 60 * minutes * share.holders / QUOTA_USED
        if share != self._share and period:
            # Holders take turns by the clock. All at once, they would overflow a short window.
            self._share = share
            now = time.time()
            self._last_sent = now - (now - period * share.rank / share.holders) % period
        spacing = max(period, 1 / self._ceiling.rate(time.time()))
        return max(self._last_sent + spacing, self._ceiling.paused_until)
