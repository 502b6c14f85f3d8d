"""API keys, which are fetched on the worker and must never reach a file or a message."""

import os

from steelyard.core.errors import RunError, import_extra
from steelyard.core.model_settings import Model

_USUAL_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "azure": ("AZURE_OPENAI_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}
# Hiding anything shorter, such as a local server's "x", would garble the message.
_SHORTEST_SECRET = 6


def api_key(model: Model) -> str | None:
    """None if the job names no source, and the provider's usual variable is not set."""
    if model.api_key_secret:
        key = _from_secret_manager(model.api_key_secret)
    else:
        names = [model.api_key_env] if model.api_key_env else _USUAL_VARIABLES[model.provider]
        key = next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
        if model.api_key_env and not key:
            raise missing_key(model)
    # An HTTP client would refuse such a header, and quote it in its message.
    if not (key.isascii() and key.isprintable()):
        raise RunError(f"The key in {key_source(model)} holds a character that no key has.")
    return key or None


def key_source(model: Model) -> str:
    return model.api_key_secret or model.api_key_env or _USUAL_VARIABLES[model.provider][0]


def missing_key(model: Model) -> RunError:
    return RunError(
        f"{model.label} needs a key, and {key_source(model)} is not set where the workers run. "
        "Set it, or name a Secret Manager secret in api_key_secret."
    )


def without(secret: str | None, message: str) -> str:
    """Servers quote a wrong key back."""
    is_secret = secret is not None and len(secret) >= _SHORTEST_SECRET
    return message.replace(str(secret), "[key]") if is_secret else message


def _from_secret_manager(name: str) -> str:
    secretmanager = import_extra("google.cloud.secretmanager", "gcp")
    version = name if "/versions/" in name else f"{name}/versions/latest"
    try:
        client = secretmanager.SecretManagerServiceClient(transport="rest")
        return str(client.access_secret_version(name=version).payload.data.decode().strip())
    except Exception as error:
        raise RunError(
            f"Cannot read the secret {name}: {error}. "
            "The workers' account needs the role Secret Manager Secret Accessor."
        ) from None
