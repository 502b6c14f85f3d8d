"""Taking over the batches that a stopped run of the same job left at the service."""

import contextlib
import time
from collections.abc import Collection, Iterator

from steelyard.core.ticker import Ticker
from steelyard.models.providers.openai_batches import stored_orders
from steelyard.results.stored.history import past_runs
from steelyard.results.stored.record import RunRecord
from steelyard.storage.launch import Launch
from steelyard.storage.run_folder import RunFolder

_HEARTBEATS_TO_ANSWER = 5


def take_over_batches(run: RunFolder, launch: Launch, clients: Collection[str]) -> Iterator[str]:
    """Move their orders into this run, so that no request is bought again. Says what it did.

    `clients` names the models whose replies runs share.
    """
    own = RunRecord.load(run)
    for other, record in past_runs(run.prefix):
        is_same_job = record.name == own.name and (own.name or record.inputs == own.inputs)
        if other == run or not is_same_job:
            continue
        if not (orders := [one for one in stored_orders(other.batches) if one.client in clients]):
            continue
        if _is_alive(other, launch):
            yield f"{other.root} is waiting for a batch too. Requests in both are paid twice."
            continue
        for file in (other.batches / f"{order.name}.json" for order in orders):
            (run.batches / file.name).write(file.read(), durable=True)
            file.remove()
        yield f"Taking over {len(orders):,} batch(es) that {other.root} left open."


@contextlib.contextmanager
def keeping_batches(run: RunFolder, launch: Launch) -> Iterator[None]:
    """Meanwhile, no other run takes over this one's batches."""

    def answer() -> None:
        if run.ping.exists():
            run.ping.remove()

    ticker = Ticker(launch.heartbeat_seconds, answer)
    try:
        yield
    finally:
        ticker.stop()


def _is_alive(run: RunFolder, launch: Launch) -> bool:
    # Asked, not watched: a command may wait for a day, and writes nothing in that time.
    run.ping.write(b"")
    time.sleep(_HEARTBEATS_TO_ANSWER * launch.heartbeat_seconds)
    is_answered = not run.ping.exists()
    run.ping.remove()
    return is_answered
