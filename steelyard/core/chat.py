"""Chat messages in a dataset, in OpenAI's shape (`content`) or Gemini's (`parts`)."""

from typing import Any

TURNS = ("response", "prompt", "history")
_ASSISTANT_ROLES = ("assistant", "model")


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(is_message, value))


def message_text(message: dict[str, Any]) -> str | None:
    """What a message says, or None if it holds anything but text."""
    content = message.get("parts") or message.get("content")
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    texts = [part.get("text") if isinstance(part, dict) else part for part in content]
    said = [text for text in texts if isinstance(text, str)]
    return "\n".join(said) if len(said) == len(texts) else None


def turn(messages: list[dict[str, Any]], name: str) -> Any:
    """One of `TURNS`: the closing answer, the last question, or all that came before it."""
    if name == "response":
        return messages[-1] if messages[-1]["role"] in _ASSISTANT_ROLES else None
    asked = [index for index, message in enumerate(messages) if message["role"] == "user"]
    if not asked:
        return None
    return messages[asked[-1]] if name == "prompt" else messages[: asked[-1]]
