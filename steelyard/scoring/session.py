"""A worker process's share of a launch: its clients, its status, and the order to stop."""

import asyncio
import contextlib
import os
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

import msgspec

from steelyard.core.errors import RunError, SteelyardError
from steelyard.core.model_settings import Model
from steelyard.core.settings import digest
from steelyard.core.ticker import Ticker
from steelyard.models import cache
from steelyard.models.client import Client
from steelyard.models.endpoint import Endpoint
from steelyard.models.limits.budget import Meter
from steelyard.models.limits.health import Health
from steelyard.models.limits.rate_limiter import Limits, RateLimiter
from steelyard.models.providers.function import FunctionModel
from steelyard.storage.launch import Launch, Status, Statuses
from steelyard.storage.location import Location
from steelyard.storage.packs import PackStore

T = TypeVar("T")

_SAVE_SECONDS = 0.4
# Dask sets a step up anew for each partition. What was learned of a quota should outlast that.
_LINGER_SECONDS = 10.0
_BEATS_TO_FALL_SILENT = 8
_CLOSING_SECONDS = 2.0


@dataclass(frozen=True)
class SessionConfig:
    """What all the workers of a launch must keep to."""

    launch: Launch
    limits: Mapping[tuple[str | None, ...], Limits] = field(default_factory=dict)
    budget: float | None = None
    round: int | None = 0
    leases: Location | None = None
    """One quota for every model and launch that names it, in place of each model's own."""


class Session:
    _open: ClassVar[dict[tuple[int, str], "Session"]] = {}
    _lock: ClassVar[threading.RLock] = threading.RLock()

    @classmethod
    def join(cls, config: SessionConfig) -> "Session":
        """The process's one session for this launch. `leave` must follow."""
        with cls._lock:
            key = (os.getpid(), config.launch.id)
            session = cls._open[key] = cls._open.get(key) or cls(config)
            session._members += 1
            return session

    @classmethod
    def end(cls, launch: Launch, error: SteelyardError | None = None) -> None:
        """Close this process's session now, if it has one."""
        if session := cls._open.get((os.getpid(), launch.id)):
            session._error = session._error or error
            session._close()

    def __init__(self, config: SessionConfig) -> None:
        self._config, self._launch = config, config.launch
        self._status_file = config.launch.status_of(uuid.uuid4().hex)
        self._statuses = Statuses(config.launch.work)
        self._meter = Meter(config.budget)
        self._endpoints: dict[str, Endpoint] = {}
        self._clients: dict[tuple[str, cache.Reuse], Client] = {}
        self._stores: dict[Location, PackStore] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._error: SteelyardError | None = None
        self._members = self._rows = 0
        self._left_at = self._throttling_told = 0.0
        self._written = b""
        self._writing = threading.Lock()
        self._hear()
        self._tickers = [
            Ticker(config.launch.heartbeat_seconds, self._heartbeat_seconds, self.fail),
            Ticker(_SAVE_SECONDS, self._save_replies, self.fail),
        ]

    def leave(self) -> None:
        with self._lock:
            self._members -= 1
            self._left_at = time.monotonic()

    def check(self) -> None:
        """Raise the reason for which the launch has stopped, if it has."""
        if self._error:
            raise type(self._error)(str(self._error))

    def fail(self, error: Exception) -> None:
        """Stop calling, keep what was paid for, and tell every other worker."""
        if not isinstance(error, SteelyardError):
            error = RunError(f"A worker failed: {type(error).__name__}: {error}")
        self._halt(error)
        # The store may well be what failed. The error then travels by the runner alone.
        with contextlib.suppress(SteelyardError):
            self._launch.stop(self._error or error)

    def client(self, model: Model, reuse: cache.Reuse) -> Client:
        key = cache.model_key(model)
        with self._lock:
            name = (f"{key}:{model.model_dump_json()}", reuse)
            if name not in self._clients:
                self._clients[name] = Client(model, self._endpoint(model), self._memory(key, reuse))
            return self._clients[name]

    def submit(self, work: Callable[[], Awaitable[T]]) -> "Future[T]":
        """Takes a function: a coroutine that is cancelled before it starts draws a warning."""
        with self._lock:
            self.check()
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_run_until_stopped, args=[self._loop], daemon=True).start()
            return asyncio.run_coroutine_threadsafe(self._watched(work), self._loop)

    def refresh(self) -> None:
        """See the replies of other workers, such as a dead one whose rows are now ours."""
        for store in list(self._stores.values()):
            store.refresh()

    def count_rows(self, rows: int) -> None:
        with self._lock:
            self._rows += rows

    def take_seconds_throttled(self) -> int:
        """The whole seconds spent waiting for a quota since this was last asked."""
        with self._lock:
            total = sum(endpoint.limiter.seconds_throttled for endpoint in self._endpoints.values())
            seconds = int(total - self._throttling_told)
            self._throttling_told += seconds
            return seconds

    def save(self) -> None:
        self._save_replies()
        self._write_status()

    async def _watched(self, work: Callable[[], Awaitable[T]]) -> T:
        """Calls must stop at once, even while the bundle's thread is busy with another step."""
        try:
            return await work()
        except Exception as error:
            self.fail(error)
            raise

    def _memory(self, model_key: str, reuse: cache.Reuse) -> cache.ReplyCache:
        own = self._store(cache.run_folder(self._launch))
        stores = [] if reuse == "always" else [own]
        if reuse != "never":
            stores.append(self._store(cache.shared_folder(self._launch.shared, model_key)))
        return cache.ReplyCache(stores[0], tuple(stores), own, self._config.round)

    def _store(self, folder: Location) -> PackStore:
        return self._stores.setdefault(folder, PackStore(folder))

    def _endpoint(self, model: Model) -> Endpoint:
        key = digest(model.endpoint)
        if key not in self._endpoints:

            def answered_elsewhere(in_this_launch: bool) -> bool:
                return any(
                    key in status.answered
                    for status in self._statuses.read().values()
                    if status.launch == self._launch.id or not in_this_launch
                )

            heartbeat_seconds = self._launch.heartbeat_seconds
            leases = self._config.leases or self._launch.shared / "leases" / key
            limiter = RateLimiter(
                self._config.limits[model.endpoint], leases, heartbeat_seconds, self.fail
            )
            name = f"{model.label} at {model.base_url}" if model.base_url else model.label
            # Usage is about models, which a user's function is not.
            meter = Meter(None) if isinstance(model, FunctionModel) else self._meter
            health = Health(name, limiter, answered_elsewhere, heartbeat_seconds)
            self._endpoints[key] = Endpoint(limiter, health, meter)
        return self._endpoints[key]

    def _heartbeat_seconds(self) -> None:
        with self._lock:
            is_over = not self._members and time.monotonic() - self._left_at > _LINGER_SECONDS
            if is_over:
                self._open.pop((os.getpid(), self._launch.id), None)
        if is_over:
            self._close()
            return
        self._write_status()
        self._hear()

    def _hear(self) -> None:
        if not self._error and (error := self._launch.stopped()):
            self._halt(error)
        if self._config.budget is None:
            return
        statuses = self._statuses.read()
        now = max((entry.modified for entry in statuses), default=0)
        others = {e: status for e, status in statuses.items() if e.location != self._status_file}
        alive = [
            status
            for entry, status in others.items()
            if status.launch == self._launch.id
            and now - entry.modified < _BEATS_TO_FALL_SILENT * self._launch.heartbeat_seconds
        ]
        spent = sum(status.usage.cost for status in others.values())
        self._meter.hear_of_others(spent, sum(s.reserved for s in alive), len(alive) + 1)

    def _save_replies(self) -> None:
        for store in list(self._stores.values()):
            store.flush()

    def _write_status(self) -> None:
        with self._writing:
            healths = {key: endpoint.health for key, endpoint in self._endpoints.copy().items()}
            status = Status(
                self._launch.id,
                self._rows,
                replace(self._meter.usage),
                self._meter.reserved,
                [key for key, health in healths.items() if health.has_answered],
                next(filter(None, (health.trouble for health in healths.values())), None),
            )
            data = msgspec.json.encode(status)
            # Under a budget, the others take a silent worker for dead.
            if data != self._written or self._config.budget is not None:
                self._status_file.write(data)
                self._written = data

    def _halt(self, error: SteelyardError) -> None:
        with self._lock:
            self._error = self._error or error
            if loop := self._loop:
                loop.call_soon_threadsafe(_cancel_all, loop)
        with contextlib.suppress(SteelyardError):
            self.save()

    def _close(self) -> None:
        self._halt(RunError("The run has stopped."))
        with self._lock:
            self._open.pop((os.getpid(), self._launch.id), None)
            loop, self._loop = self._loop, None
        for ticker in self._tickers:
            ticker.stop()
        with contextlib.suppress(SteelyardError):
            for endpoint in self._endpoints.values():
                endpoint.limiter.close()
        if loop:
            with contextlib.suppress(TimeoutError):
                for client in self._clients.values():
                    asyncio.run_coroutine_threadsafe(client.close(), loop).result(_CLOSING_SECONDS)
            loop.call_soon_threadsafe(loop.stop)


def _cancel_all(loop: asyncio.AbstractEventLoop) -> None:
    for task in asyncio.all_tasks(loop):
        task.cancel()


def _run_until_stopped(loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.closing(loop):
        loop.run_forever()
