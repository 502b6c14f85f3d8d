"""Chooses between counting in Python and in machine code."""

from steelyard.core.batch import Inputs
from steelyard.metrics.text.overlap import Overlap, Pairs
from steelyard.metrics.text.plain import PlainOverlap
from steelyard.metrics.text.tokenizers import Tokenizer


def overlap_of(inputs: Inputs, tokenizer: Tokenizer) -> Overlap:
    """The batch's counts, shared by every metric that has this tokenizer."""
    return inputs.shared(tokenizer, lambda: PlainOverlap(Pairs.of(inputs), tokenizer))
