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
    """Which samples and orders are asked for shows in the requests, not in the model."""
    return digest({k: v for k, v in model.identity().items() if k not in ("samples", "flip")})


def request_key(model_key: str, request: Request) -> bytes:
    question = request.label_question
    asked = [question.prompt, question.labels] if question else None
    parts = [model_key, request.messages, request.schema, asked, request.sample]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()[:16]


def shared_folder(shared: Location, model_key: str) -> Location:
    return shared / "replies" / FORMAT / model_key


def run_folder(launch: Launch) -> Location:
    return launch.work / "replies" / FORMAT


def compact_replies(launch: Launch, models: Iterable[Model]) -> None:
    """Workers save a small file twice a second, and the next run must not open them all."""
    folders = {shared_folder(launch.shared, model_key(model)) for model in models}
    for folder in [run_folder(launch), *folders] if folders else []:
        PackStore(folder).compact()


@dataclass(frozen=True)
class ReplyCache:
    read_from: PackStore
    write_to: tuple[PackStore, ...]
    of_run: PackStore
    round: int | None
    """Failures are kept so that a continued run pays for none again. A retry is a new round.

    None keeps no failures, where to ask again is to retry.
    """

    async def recall(self, key: bytes) -> Reply | Failure | None:
        if reply := await _get(self.read_from, key):
            return msgspec.json.decode(reply, type=Reply)
        if failure := await _get(self.of_run, self._failure_key(key)):
            return msgspec.json.decode(failure, type=Failure)
        return None

    def keep(self, key: bytes, outcome: Reply | Failure) -> None:
        if isinstance(outcome, Failure):
            if self.round is not None:
                self.of_run.put(self._failure_key(key), strict_json.encode(outcome))
            return
        for store in self.write_to:
            store.put(key, strict_json.encode(outcome))

    def _failure_key(self, key: bytes) -> bytes:
        return hashlib.sha256(b"%d:%b" % (self.round or 0, key)).digest()[:16]


async def _get(store: PackStore, key: bytes) -> bytes | None:
    return await asyncio.to_thread(store.get, key) if store.may_have(key) else None
