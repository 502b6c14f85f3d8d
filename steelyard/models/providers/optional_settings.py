"""Settings that some models and servers refuse, and that a call can do without."""

import re
from collections.abc import Awaitable, Callable, Collection

from steelyard.models.calls import RejectedError, Reply, SettingRefusedError

# What a refusal of each says.
_MENTIONS = {
    "schema": re.compile(r"response_?(format|mime)|schema|json.mode|structured.output", re.I),
    "max_tokens": re.compile(r"max_completion_tokens|unsupported.{0,20}max_tokens", re.I),
    "temperature": re.compile(r"temperature", re.I),
    "top_p": re.compile(r"top_?p", re.I),
    "seed": re.compile(r"\bseed\b", re.I),
}


class Features:
    """Learns from the first real requests what one model takes."""

    def __init__(self) -> None:
        self.refused: set[str] = set()
        self._proven: set[str] = set()

    async def attempt(self, used: Collection[str], call: Callable[[], Awaitable[Reply]]) -> Reply:
        """Make a call that uses these features. One that it is refused for is dropped for good."""
        try:
            reply = await call()
        except RejectedError as error:
            doubted = [name for name in _MENTIONS if name in used and name not in self._proven]
            named = [name for name in doubted if _MENTIONS[name].search(str(error))]
            if not named:
                raise
            self.refused.add(named[0])
            raise SettingRefusedError from error
        self._proven.update(used)
        return reply
