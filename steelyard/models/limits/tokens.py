"""How many tokens a call will take, before it is made."""

from steelyard.core.model_settings import Model
from steelyard.models.calls import Reply, Request

# In UTF-8, about four bytes make a token in English, and three in Japanese.
_BYTES_TO_A_TOKEN = 4
_TOKENS_AROUND_A_MESSAGE = 4
USUAL_OUTPUT_TOKENS = 150
_CALLS_REMEMBERED = 50


def rough_tokens(request: Request) -> float:
    size = sum(len(message.content.encode(errors="replace")) for message in request.messages)
    return size / _BYTES_TO_A_TOKEN + _TOKENS_AROUND_A_MESSAGE * len(request.messages)


def first_output_limit(model: Model) -> int:
    """The output tokens that a reply gets at first. Gemini's thinking comes out of them."""
    return model.max_output_tokens or (4096 if model.provider in ("vertex", "gemini") else 1024)


def quota_tokens(model: Model, given: float, written: float, room: int | None) -> float:
    """What a call counts against `tpm`. Azure counts the room that a reply has, used or not."""
    return given + (room if room and model.provider == "azure" else written)


class TokenEstimates:
    """Rough counts, corrected by what the latest replies were billed."""

    def __init__(self) -> None:
        self.replies = 0
        self._output = float(USUAL_OUTPUT_TOKENS)
        self._rough = self._billed = 1.0

    def input(self, rough: float) -> float:
        return rough * self._billed / self._rough

    def output_within(self, room: int | None) -> float:
        return min(self._output, room or self._output)

    def learn(self, rough: float, reply: Reply) -> None:
        if not reply.input_tokens:
            return
        self.replies += 1
        weight = 1 / min(self.replies, _CALLS_REMEMBERED)
        self._rough += weight * (rough - self._rough)
        self._billed += weight * (reply.input_tokens - self._billed)
        self._output += weight * (reply.output_tokens - self._output)
