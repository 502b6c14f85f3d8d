"""The providers by name. Each one's SDK loads when it is first needed."""

import importlib.util
import os
from typing import Any, TypeVar

from steelyard.core.errors import JobError, import_extra
from steelyard.core.model_settings import Model
from steelyard.models.calls import Provider
from steelyard.models.providers.function import FunctionModel, FunctionProvider

M = TypeVar("M", bound=Model)

DEFAULT_GEMINI = "gemini-3.5-flash"

# The variables that each SDK would read. They are read once, at launch, so that the run records
# them and every worker calls the same model.
_ENVIRONMENT = {
    "openai": {"base_url": "OPENAI_BASE_URL"},
    "azure": {
        "base_url": "AZURE_OPENAI_ENDPOINT",
        "model": "AZURE_OPENAI_DEPLOYMENT",
        "api_version": "AZURE_OPENAI_API_VERSION",
    },
    "vertex": {"project": "GOOGLE_CLOUD_PROJECT", "location": "GOOGLE_CLOUD_LOCATION"},
}


def completed(model: M, folder: str = ".") -> M:
    """The model with all that it leaves to the environment or to a default filled in."""
    variables = _ENVIRONMENT.get(model.provider, {}).items()
    settings: dict[str, Any] = {key: os.environ[v] for key, v in variables if os.environ.get(v)}
    if model.provider in ("vertex", "gemini"):
        _check_genai()
        settings["model"] = DEFAULT_GEMINI
    settings |= model.model_dump(exclude_defaults=True)
    if model.provider == "local":
        from steelyard.models.local_models import weights
        from steelyard.models.providers import local

        weights.check(model.model or local.DEFAULT_MODEL, folder)
        settings["model"] = weights.resolve(model.model or local.DEFAULT_MODEL, folder)
    if not settings.get("model"):
        what = "DEPLOYMENT" if model.provider == "azure" else "MODEL"
        raise JobError(f"The provider {model.provider} needs a model: {model.provider}:{what}.")
    if model.provider == "azure" and "base_url" not in settings:
        raise JobError("The provider azure needs its endpoint: base_url or AZURE_OPENAI_ENDPOINT.")
    return model.parse(settings, model.provider)


def _check_genai() -> None:
    """Importing it would take a second, which a launch need not spend."""
    if not importlib.util.find_spec("google.genai"):
        import_extra("google.genai", "gcp")


def open_provider(model: Model) -> Provider:
    if isinstance(model, FunctionModel):
        return FunctionProvider(model)
    if model.provider == "local":
        from steelyard.models.providers.local import LocalProvider

        return LocalProvider(model)
    if model.provider in ("vertex", "gemini"):
        _check_genai()
        from steelyard.models.providers.gemini import GeminiProvider

        return GeminiProvider(model)
    from steelyard.models.providers.openai_chat import OpenAIProvider

    return OpenAIProvider(model)
