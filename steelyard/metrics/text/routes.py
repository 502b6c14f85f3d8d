"""Chooses between counting in Python and in machine code, which give the same counts.

Python is ready at once. A process keeps to it until that would cost more than loading the
machine code, and then changes over for good.
"""

from steelyard.core.batch import Inputs
from steelyard.metrics.text.compiled import CompiledOverlap
from steelyard.metrics.text.overlap import Overlap, Pairs
from steelyard.metrics.text.plain import PlainOverlap
from steelyard.metrics.text.tokenizers import Tokenizer

MOST_PLAIN_CHARACTERS = 80_000


class Router:
    def __init__(self) -> None:
        self._characters = 0

    def overlap(self, pairs: Pairs, tokenizer: Tokenizer) -> Overlap:
        self._characters += pairs.characters
        is_small = self._characters <= MOST_PLAIN_CHARACTERS
        return (PlainOverlap if is_small else CompiledOverlap)(pairs, tokenizer)


_route = Router().overlap


def overlap_of(inputs: Inputs, tokenizer: Tokenizer) -> Overlap:
    """The batch's counts, shared by every metric that has this tokenizer."""
    return inputs.shared(tokenizer, lambda: _route(Pairs.of(inputs), tokenizer))
