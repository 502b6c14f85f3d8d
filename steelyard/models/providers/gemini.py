"""The `vertex` and `gemini` providers, through google-genai."""

import json
from typing import Any

import google.auth.exceptions
import httpx
from google import genai
from google.genai import errors, types

from steelyard.core.errors import RunError
from steelyard.core.model_settings import Model
from steelyard.core.scores import FailureKind, RowError
from steelyard.models.calls import Reply, Request, TransientError
from steelyard.models.providers import keys
from steelyard.models.providers.http_errors import fault
from steelyard.models.providers.optional_settings import Features

_WITHHELD = {"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"}


class GeminiProvider:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._features = Features()
        self._key = None if model.provider == "vertex" else keys.api_key(model)
        # Given none, the SDK takes aiohttp, with which it retries a broken connection unasked.
        self._http = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))
        options = types.HttpOptions(
            base_url=model.base_url,
            api_version=model.api_version,
            timeout=round(model.timeout * 1000),
            retry_options=types.HttpRetryOptions(attempts=1),
            httpx_async_client=self._http,
        )
        self._client = genai.Client(http_options=options, **self._identity())

    def _identity(self) -> dict[str, Any]:
        model = self._model
        if model.provider == "gemini":
            if self._key is None:
                raise keys.missing_key(model)
            return {"vertexai": False, "api_key": self._key}
        try:
            credentials, own_project = google.auth.default(
                scopes=["https://www.googleapis.com/auth/cloud-platform"]
            )
        except google.auth.exceptions.GoogleAuthError as error:
            raise _no_credentials(model, error) from None
        if not (project := model.project or own_project):
            raise RunError(f"{model.label} needs a project. Set project, or GOOGLE_CLOUD_PROJECT.")
        place = {"project": project, "location": model.location or "global"}
        return {"vertexai": True, "credentials": credentials, **place}

    async def complete(self, request: Request, max_output_tokens: int | None) -> Reply:
        model, refused = self._model, self._features.refused
        optional = {"temperature": model.temperature, "top_p": model.top_p, "seed": model.seed}
        config: dict[str, Any] = {
            key: value
            for key, value in optional.items()
            if value is not None and key not in refused
        }
        used = set(config)
        if request.schema and "schema" not in refused:
            used.add("schema")
            config["response_mime_type"] = "application/json"
            config["response_json_schema"] = request.schema
        system = "\n\n".join(m.content for m in request.messages if m.role == "system")
        settings = types.GenerateContentConfig(
            max_output_tokens=max_output_tokens,
            system_instruction=system or None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            **config,
        )
        contents = [
            types.Content(role="user" if role == "user" else "model", parts=[types.Part(text=text)])
            for role, text in request.messages
            if role != "system"
        ]
        return await self._features.attempt(used, lambda: self._generate(contents, settings))

    async def close(self) -> None:
        await self._http.aclose()

    async def _generate(self, contents: Any, config: types.GenerateContentConfig) -> Reply:
        model = self._model
        try:
            answer = await self._client.aio.models.generate_content(
                model=str(model.model), contents=contents, config=config
            )
        except errors.APIError as error:
            said = keys.without(self._key, json.dumps(error.details, ensure_ascii=False))
            raise fault(model, error.code, said, getattr(error.response, "headers", {})) from None
        # The last is an answer that is not JSON, such as a gateway's page.
        except (httpx.HTTPError, google.auth.exceptions.TransportError, ValueError) as error:
            reason = f"{type(error).__name__} {error}".strip()
            raise TransientError(keys.without(self._key, reason)) from None
        except google.auth.exceptions.GoogleAuthError as error:
            raise _no_credentials(model, error) from None
        return _reply(answer)


def _reply(answer: types.GenerateContentResponse) -> Reply:
    if answer.prompt_feedback and (blocked := answer.prompt_feedback.block_reason):
        raise RowError(FailureKind.FILTERED, f"The provider blocked the prompt: {blocked.value}.")
    candidate = (answer.candidates or [types.Candidate()])[0]
    ending = candidate.finish_reason and candidate.finish_reason.value
    if ending in _WITHHELD:
        raise RowError(FailureKind.FILTERED, f"The provider withheld the reply: {ending}.")
    parts = (candidate.content and candidate.content.parts) or []
    usage = answer.usage_metadata or types.GenerateContentResponseUsageMetadata()
    return Reply(
        "".join(part.text for part in parts if part.text and not part.thought),
        truncated=ending == "MAX_TOKENS",
        input_tokens=usage.prompt_token_count or 0,
        # Thinking is billed as output.
        output_tokens=(usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0),
    )


def _no_credentials(model: Model, error: Exception) -> RunError:
    return RunError(
        f"{model.label} needs Google's default credentials: {error} "
        "On your own machine, run: gcloud auth application-default login"
    )
