"""What passes between a metric, the client and a provider."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class LabelQuestion:
    """The form of a request for a model that weighs the allowed answers instead of writing one."""

    prompt: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    schema: Mapping[str, Any] | None = None
    """The JSON schema of the reply, for providers that can hold a model to one."""
    label_question: LabelQuestion | None = None
    sample: int = 0
    """Tells apart requests that are asked more than once on purpose."""


@dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    probabilities: dict[str, float] | None = None
    """The answer to a `LabelQuestion`: each label's share, adding up to 1."""
    seconds: float = 0.0


class UnclearReplyError(Exception):
    """The reply holds no single valid verdict, so it is asked for again. The message says why."""


class TransientError(Exception):
    """A 5xx, a time-out or a broken connection: the same call may succeed later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ThrottledError(TransientError):
    """A 429: the model is there, and wants fewer calls."""


class RejectedError(Exception):
    """A 4xx that names no known cause. It may be this row's fault, or a setting's."""


class SettingRefusedError(Exception):
    """The provider will leave out what the server refused, so the call can be made again."""


class Provider(Protocol):
    async def complete(self, request: Request, max_output_tokens: int | None) -> Reply:
        """Make one call, with no retry.

        Raises one of the errors above; `RowError` for a permanent fault of this request
        (filtered, too long); `RunError` for one of the whole job (key, model, billing).
        """

    async def close(self) -> None: ...
