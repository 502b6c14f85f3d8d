"""Replies that were paid for, found again by their request."""

import asyncio
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import msgspec

from steelyard.core import strict_json
from steelyard.core.model_settings import Model
from steelyard.core.scores import Failure
from steelyard.core.settings import digest
from steelyard.models.calls import Reply, Request
from steelyard.storage.launch import Launch
from steelyard.storage.location import Location
from steelyard.storage.packs import PackStore

FORMAT = "v1"

Reuse = Literal["always", "afresh", "never"]
"""`afresh` takes no reply from an earlier run, but leaves its own for later ones."""


def model_key(model: Model) -> str:
    """A hash of the model's settings. Samples and orders show in the requests instead."""
    return digest({k: v for k, v in model.identity().items() if k not in ("samples", "flip")})


def request_key(model_key: str, request: Request) -> bytes:
    question = request.label_question
    asked = [question.prompt, question.labels] if question else None
    parts = [model_key, request.messages, request.schema, asked, request.sample]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()[:16]


def shared_replies(shared: Location, model_key: str) -> Location:
    return shared / "replies" / FORMAT / model_key


def run_replies(launch: Launch) -> Location:
    return launch.work / "replies" / FORMAT


def compact_replies(launch: Launch, models: Iterable[Model]) -> None:
    """Merge the small packs that workers save twice a second, so that few must be opened."""
    folders = {shared_replies(launch.shared, model_key(model)) for model in models}
    for folder in [run_replies(launch), *folders] if folders else []:
        PackStore(folder).compact()


@dataclass(frozen=True)
class ReplyCache:
    """The saved replies of one model, and the failures of one run."""

    read_from: PackStore
    write_to: tuple[PackStore, ...]
    failures: PackStore
    retry_round: int | None
    """How often `--retry-failed` was given. Within one round, no failure is paid for again.

    None keeps no failures.
    """

    async def get(self, key: bytes) -> Reply | Failure | None:
        if reply := await _get(self.read_from, key):
            return msgspec.json.decode(reply, type=Reply)
        if failure := await _get(self.failures, self._failure_key(key)):
            return msgspec.json.decode(failure, type=Failure)
        return None

    def put(self, key: bytes, outcome: Reply | Failure) -> None:
        if isinstance(outcome, Failure):
            if self.retry_round is not None:
                self.failures.put(self._failure_key(key), strict_json.encode(outcome))
            return
        for store in self.write_to:
            store.put(key, strict_json.encode(outcome))

    def _failure_key(self, key: bytes) -> bytes:
        return hashlib.sha256(b"%d:%b" % (self.retry_round or 0, key)).digest()[:16]


async def _get(store: PackStore, key: bytes) -> bytes | None:
    return await asyncio.to_thread(store.get, key) if store.may_have(key) else None
