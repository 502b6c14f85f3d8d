"""Chooses between counting in Python and in machine code."""

from steelyard.core.batch import Inputs
from steelyard.metrics.text.compiled import CompiledOverlap
from steelyard.metrics.text.overlap import Overlap, Pairs
from steelyard.metrics.text.plain import PlainOverlap
from steelyard.metrics.text.tokenizers import Tokenizer

_plain_characters_left = 1_000_000
"""In this process. Python counts them in less time than the kernels take to compile."""


def overlap_of(inputs: Inputs, tokenizer: Tokenizer) -> Overlap:
    """The batch's counts, shared by every metric that has this tokenizer."""
    return inputs.shared(tokenizer, lambda: _overlap(Pairs.of(inputs), tokenizer))


def _overlap(pairs: Pairs, tokenizer: Tokenizer) -> Overlap:
    global _plain_characters_left
    if _plain_characters_left > 0:
        _plain_characters_left -= pairs.characters
    route = PlainOverlap if _plain_characters_left > 0 else CompiledOverlap
    return route(pairs, tokenizer)
