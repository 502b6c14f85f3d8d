"""What a worker's calls have used, and whether the budget allows another."""

import asyncio
import math

from steelyard.core.errors import RunError
from steelyard.core.model_settings import Price
from steelyard.models.calls import Reply
from steelyard.storage.launch import Usage

_POLL_SECONDS = 0.05


class Meter:
    def __init__(self, budget: float | None) -> None:
        self.usage = Usage()
        self._budget = budget
        self._reservations: list[float] = []
        self._queue = asyncio.Lock()
        self._spent_by_others = 0.0
        self._others_are_calling = False
        self._allowed = math.inf if budget is None else 0.0
        self._has_heard = False

    @property
    def reserved(self) -> float:
        return sum(self._reservations)

    def hear_of_others(self, spent: float, reserved: float, workers: int) -> None:
        """Until the next news, spend only a part of what is left: the others spend too."""
        if self._budget is None:
            return
        own = self.usage.cost + self.reserved
        left = self._budget - spent - reserved - own
        self._spent_by_others, self._others_are_calling = spent, reserved > 0
        self._allowed = own + left / (2 * workers)
        self._has_heard = True

    async def reserve(self, usual: float, most: float) -> float | None:
        """Set a call's cost aside. The run stops only once every call in flight is saved."""
        if self._budget is None:
            return None
        async with self._queue:
            while self.usage.cost + self.reserved + most > self._allowed:
                if not self._reservations:
                    spent = self._spent_by_others + self.usage.cost
                    if not self._others_are_calling and spent + usual > self._budget:
                        raise RunError(
                            f"The budget of {self._budget:g} is used up: {spent:.4g} is spent, and "
                            f"the next call would cost about {usual:.2g}. "
                            "Raise it, and the same command continues the run."
                        )
                    # Near the end, calls go one to a beat.
                    if self._has_heard and not self._others_are_calling:
                        break
                await asyncio.sleep(_POLL_SECONDS)
            self._has_heard = False
            self._reservations.append(most)
            return most

    def release(self, reservation: float | None) -> None:
        if reservation is not None:
            self._reservations.remove(reservation)

    def count(self, reply: Reply, price: Price | None) -> None:
        self.usage.calls += 1
        self.usage.input_tokens += reply.input_tokens
        self.usage.output_tokens += reply.output_tokens
        if price:
            self.usage.cost += price.of(reply.input_tokens, reply.output_tokens)
