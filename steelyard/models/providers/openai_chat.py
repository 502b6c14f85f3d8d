"""The `openai` and `azure` providers: chat completions, through OpenAI's SDK."""

import asyncio
import os
from typing import Any

import msgspec
import openai

from steelyard.core.errors import RunError, import_extra
from steelyard.core.model_settings import Model
from steelyard.core.scores import FailureKind, RowError
from steelyard.models.calls import Reply, Request, TransientError
from steelyard.models.providers import keys
from steelyard.models.providers.http_errors import fault
from steelyard.models.providers.optional_settings import Features

_CONNECT_SECONDS = 5.0
_AZURE_API_VERSION = "2024-10-21"
_ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: tuple[_Choice, ...]
    usage: _Usage | None = None


class OpenAIProvider:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._key = keys.api_key(model)
        self._features = Features()
        self._client = _connect(model, self._key)

    async def complete(self, request: Request, max_output_tokens: int | None) -> Reply:
        model, refused = self._model, self._features.refused
        optional = {"temperature": model.temperature, "top_p": model.top_p, "seed": model.seed}
        optional |= {"max_tokens": max_output_tokens}
        body: dict[str, Any] = {
            key: value
            for key, value in optional.items()
            if value is not None and key not in refused
        }
        used = set(body)
        if max_output_tokens and "max_tokens" in refused:
            body["max_completion_tokens"] = max_output_tokens
        if request.schema and "schema" not in refused:
            used.add("schema")
            schema = {"name": "verdict", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        body |= {"model": model.model, "messages": [m._asdict() for m in request.messages]}
        return await self._features.attempt(used, lambda: self._post(body))

    async def close(self) -> None:
        await self._client.close()

    async def _post(self, body: dict[str, Any]) -> Reply:
        try:
            # The typed methods spend more time on checking the request than on sending it.
            answer = await self._client.post("/chat/completions", body=body, cast_to=bytes)
        except openai.APIStatusError as error:
            said = keys.without(self._key, error.response.text)
            raise fault(self._model, error.status_code, said, error.response.headers) from None
        except openai.APIConnectionError as error:
            reason = f"{error.message} {error.__cause__ or ''}".strip()
            raise TransientError(keys.without(self._key, reason)) from None
        return _reply(answer)


def _reply(answer: bytes) -> Reply:
    try:
        completion = msgspec.json.decode(answer, type=_Completion)
        choice = completion.choices[0]
    except (ValueError, IndexError) as error:
        raise TransientError(f"The server's answer is no chat completion: {error}") from None
    message, usage = choice.message or _Message(), completion.usage or _Usage()
    if choice.finish_reason == "content_filter" or message.refusal:
        reason = message.refusal or "The provider's filter withheld the reply."
        raise RowError(FailureKind.FILTERED, reason)
    text = message.content or ""
    return Reply(
        text if isinstance(text, str) else "".join(str(part.get("text", "")) for part in text),
        truncated=choice.finish_reason == "length",
        input_tokens=usage.prompt_tokens or 0,
        output_tokens=usage.completion_tokens or 0,
    )


def _connect(model: Model, key: str | None) -> openai.AsyncOpenAI:
    settings: dict[str, Any] = {
        "max_retries": 0,
        "timeout": openai.Timeout(model.timeout, connect=min(model.timeout, _CONNECT_SECONDS)),
        # The default transport's cost for a call grows with the number of open connections.
        "http_client": openai.DefaultAioHttpClient(),
    }
    if model.provider == "openai":
        if key is None and model.base_url is None:
            raise keys.missing_key(model)
        return openai.AsyncOpenAI(api_key=key or "none", base_url=model.base_url, **settings)
    endpoint = str(model.base_url)
    if endpoint.endswith("/openai/v1"):
        return openai.AsyncOpenAI(api_key=key or _entra(model), base_url=endpoint, **settings)
    identity = {"api_key": key} if key else {"azure_ad_token_provider": _entra(model)}
    version = model.api_version or _AZURE_API_VERSION
    return openai.AsyncAzureOpenAI(
        azure_endpoint=endpoint, api_version=version, **identity, **settings
    )


def _entra(model: Model) -> Any:
    """A source of Entra tokens: the one in the environment, else the worker's own identity."""
    given = os.environ.get("AZURE_OPENAI_AD_TOKEN")
    fetch = None
    if not given:
        identity = import_extra("azure.identity", "azure")
        fetch = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), _ENTRA_SCOPE)
    one_at_a_time = asyncio.Lock()

    async def token() -> str:
        try:
            async with one_at_a_time:
                return str(await asyncio.to_thread(fetch) if fetch else given)
        except Exception as error:
            raise RunError(
                f"{model.label} has no key in {keys.key_source(model)}, and no Entra identity: "
                f"{str(error).splitlines()[0]}"
            ) from None

    return token
