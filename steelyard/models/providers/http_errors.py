"""What a provider's error status means: try again, fail the row, or stop the job."""

import contextlib
import email.utils
import math
import re
import time
from collections.abc import Mapping

from steelyard.core.errors import RunError
from steelyard.core.model_settings import Model
from steelyard.core.scores import FailureKind, RowError
from steelyard.models.calls import RejectedError, ThrottledError, TransientError

_LONGEST_MESSAGE = 400
_NO_CREDIT = re.compile(r"insufficient_quota|billing_(hard_limit|not_active|disabled)", re.I)
_BAD_KEY = re.compile(r"api_key_invalid|api key not valid|invalid_api_key", re.I)
_NO_MODEL = re.compile(r"model_not_found|DeploymentNotFound|invalid model", re.I)
_FILTERED = re.compile(r"content_filter|content_policy|ResponsibleAIPolicy|invalid_prompt", re.I)
_TOO_LONG = re.compile(
    r"context[_ ](length|window|size)|string_above_max_length|(prompt|input) is too long"
    r"|input token count|request too large",
    re.I,
)


def fault(model: Model, status: int, said: str, headers: Mapping[str, str]) -> Exception:
    """`said` is the server's message with its error codes, and without the key."""
    reply = f"HTTP {status}: {' '.join(said.split())[:_LONGEST_MESSAGE]}"
    if status == 402 or _NO_CREDIT.search(said):
        return RunError(f"The account for {model.label} is out of credit or unbilled. {reply}")
    if status in (401, 403) or _BAD_KEY.search(said):
        return RunError(f"{model.label} refused the key or credentials. {reply}")
    if status in (404, 405) or _NO_MODEL.search(said):
        where = f" at {model.base_url}" if model.base_url else ""
        return RunError(f"The model {model.label} was not found{where}. {reply}")
    # OpenAI sends 429 for a request larger than a whole minute's quota, which no wait cures.
    if status == 413 or (status in (400, 422, 429) and _TOO_LONG.search(said)):
        return RowError(FailureKind.TOO_LONG, f"The row is too long for {model.label}. {reply}")
    if status == 429:
        return ThrottledError(reply, retry_after(headers, said))
    if status in (408, 409, 499) or status >= 500:
        return TransientError(reply, retry_after(headers, said))
    if _FILTERED.search(said):
        return RowError(FailureKind.FILTERED, f"The provider's filter refused the row. {reply}")
    return RejectedError(reply)


def retry_after(headers: Mapping[str, str], said: str) -> float | None:
    """The seconds that a server asks for, in any of the usual ways."""
    in_body = re.search(r"retryDelay\W+([\d.]+)s", said)
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(in_body[1] if in_body else ""),
    )
    for read in readings:
        with contextlib.suppress(KeyError, ValueError):
            if math.isfinite(seconds := read()):  # type: ignore[no-untyped-call]
                return max(seconds, 0.0)
    return None
