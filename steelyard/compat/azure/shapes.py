"""The SDK's names for its plain dicts."""

from typing import Any, NotRequired, TypedDict


class AzureAIProject(TypedDict):
    subscription_id: str
    resource_group_name: str
    project_name: str


class EvaluatorConfig(TypedDict, total=False):
    column_mapping: dict[str, str]


class Message(TypedDict):
    role: str
    content: str | list[dict[str, Any]]
    context: NotRequired[Any]


class Conversation(TypedDict):
    messages: list[Message]
    context: NotRequired[Any]


class EvaluationResult(TypedDict):
    metrics: dict[str, Any]
    rows: list[dict[str, Any]]
    studio_url: NotRequired[str | None]
