"""Whether a fault is one row's or the whole job's, told from how the other calls fare."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from steelyard.core.errors import RunError
from steelyard.core.scores import FailureKind, RowError
from steelyard.models.calls import RejectedError, ThrottledError, TransientError
from steelyard.models.limits.rate_limiter import RateLimiter

_SILENT_SECONDS = 6.0
_SILENT_ATTEMPTS = 3
_MOST_REJECTIONS = 10
_REJECTED_SECONDS = 2.0
# Fewer calls than this may well be failing by their own fault.
_CALLS_IN_AN_OUTAGE = 3
_POLL_SECONDS = 0.1

Probe = Callable[[], Awaitable[bool]]
"""Whether the model answers a trifling request."""


@dataclass
class Trouble:
    """One call's run of transient faults."""

    first_sent: float
    since: float
    attempts: int = 0


class Health:
    def __init__(
        self,
        name: str,
        limiter: RateLimiter,
        answered_elsewhere: Callable[[bool], bool],
        heartbeat_seconds: float,
    ) -> None:
        """`answered_elsewhere` asks the other workers: of this launch alone, or of any."""
        self.has_answered = False
        self.has_saved_replies = False
        self.trouble: str | None = None
        self._name, self._limiter, self._heartbeat_seconds = name, limiter, heartbeat_seconds
        self._answered_elsewhere = answered_elsewhere
        self._is_there = False
        self._last_good_send = -math.inf
        self._failing_since_then: set[float] = set()
        self._rejections = 0
        self._probing: asyncio.Future[bool] | None = None

    def answered(self, sent_at: float) -> None:
        self.has_answered = self._is_there = True
        self.trouble = None
        self._last_good_send = max(self._last_good_send, sent_at)
        self._failing_since_then = {t for t in self._failing_since_then if t > sent_at}

    async def ready(self) -> None:
        """Hold new calls back while it looks as if every one will be rejected."""
        while self._rejections >= _MOST_REJECTIONS and not self._takes_our_requests:
            await asyncio.sleep(_POLL_SECONDS)

    async def rejected(self, error: RejectedError) -> Exception:
        """A row's fault if the model takes any other request, and else a setting's."""
        self._rejections += 1
        since = time.time()
        while not self._takes_our_requests:
            is_last = not self._limiter.waiting and time.time() - since > _REJECTED_SECONDS
            if not self._limiter.in_flight and (is_last or self._rejections >= _MOST_REJECTIONS):
                if not self._answered_elsewhere(False):
                    return RunError(f"{self._name} has rejected every request. {error}")
                self.has_saved_replies = True
            await asyncio.sleep(_POLL_SECONDS)
        return RowError(FailureKind.ERROR, f"{self._name} rejected the request. {error}")

    async def failed(
        self, error: TransientError, trouble: Trouble, patience: float, probe: Probe
    ) -> None:
        """Raise if the call is not to be made again."""
        trouble.attempts += 1
        waited = time.time() - trouble.since
        is_throttled = isinstance(error, ThrottledError)
        self._is_there |= is_throttled
        if trouble.first_sent > self._last_good_send:
            self._failing_since_then.add(trouble.first_sent)
        is_outage = len(self._failing_since_then) >= _CALLS_IN_AN_OUTAGE
        if is_outage:
            self.trouble = f"waiting for {self._name}: {error}"
        is_silent = waited >= _SILENT_SECONDS and trouble.attempts >= _SILENT_ATTEMPTS
        if not self._is_there and (is_silent or waited >= patience):
            self._is_there = self._answered_elsewhere(True) or await self._is_up(probe)
            if not self._is_there:
                raise RunError(f"{self._name} has never answered. {error}")
            return
        if waited < patience:
            return
        if is_throttled and self._last_good_send > trouble.since:
            # Others get through, so this call has only been unlucky in the queue.
            trouble.since = time.time()
            return
        # At a low rate, few calls have had their turn by now.
        may_be_outage = is_outage or (
            trouble.first_sent > self._last_good_send and self._limiter.waiting
        )
        if may_be_outage or is_throttled:
            if not is_throttled and await self._is_up(probe):
                return
            raise RunError(f"{self._name} has not answered for {waited:.0f} s. {error}")
        # Another worker may have seen enough to call it an outage, and stop the run.
        await asyncio.sleep(2 * self._heartbeat_seconds)
        raise RowError(FailureKind.EXHAUSTED, f"Every try failed until retry_timeout. {error}")

    async def _is_up(self, probe: Probe) -> bool:
        """Rows that always fault may be all that is left to ask. They must not end every launch."""
        if not (self._takes_our_requests or self._answered_elsewhere(False)):
            return False
        if self._probing is None or self._probing.done():
            self._probing = asyncio.ensure_future(probe())
        return await self._probing

    @property
    def _takes_our_requests(self) -> bool:
        return self.has_answered or self.has_saved_replies
