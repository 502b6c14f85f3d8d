"""The rate that a server will take, learned from its 429s."""

import math
from collections import deque
from dataclasses import dataclass

_HISTORY_SECONDS = 20.0
# A stray 429 says nothing about our rate. This many among the latest calls do.
_LATEST_CALLS = 20
_THROTTLES_TO_CUT = 4
_THROTTLES_TO_PAUSE = 3
_USUAL_PAUSE = 1.0
_HEADROOM = 0.9
# After a cut the rate creeps back for this long, and then climbs fast, in case the limit has gone.
_CAUTIOUS_SECONDS = 15.0


@dataclass
class Sent:
    at: float
    throttled: bool = False


class AdaptiveRateLimit:
    def __init__(self) -> None:
        self.paused_until = 0.0
        self._history: deque[Sent] = deque()
        self._latest: deque[Sent] = deque(maxlen=_LATEST_CALLS)
        self._cut_at = -math.inf
        self._cut_to = math.inf

    def rate(self, now: float) -> float:
        """Calls a second."""
        since = now - self._cut_at
        return self._cut_to * (1 + since / 100 + (since / _CAUTIOUS_SECONDS) ** 3)

    def sending(self, now: float) -> Sent:
        sent = Sent(now)
        self._history.append(sent)
        self._latest.append(sent)
        while self._history[0].at < now - _HISTORY_SECONDS:
            self._history.popleft()
        return sent

    def throttled(self, sent: Sent, now: float, retry_after: float | None) -> None:
        sent.throttled = True
        last = [call.throttled for call in self._latest][-_THROTTLES_TO_PAUSE:]
        is_shut = sum(last) == _THROTTLES_TO_PAUSE
        if is_shut:
            self.paused_until = max(self.paused_until, now + (retry_after or _USUAL_PAUSE))
        # Calls sent before a cut tell of the rate before it.
        fresh = sum(call.throttled for call in self._latest if call.at > self._cut_at)
        accepted = sum(not call.throttled for call in self._history)
        if accepted and (fresh >= _THROTTLES_TO_CUT or (is_shut and sent.at > self._cut_at)):
            self._cut_at = max(now, self.paused_until)
            seconds = max(self._cut_at - self._history[0].at, 1e-3)
            self._cut_to = _HEADROOM * accepted / seconds
