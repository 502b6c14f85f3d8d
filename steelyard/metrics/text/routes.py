"""Chooses between counting in Python and in machine code, which give the same counts.

Python is ready at once, and takes about a microsecond for a character. A process keeps to it
until that would cost more than getting the machine code, and then changes over for good.
"""

import os

from steelyard.core.batch import Inputs
from steelyard.metrics.text import native
from steelyard.metrics.text.compiled import CompiledOverlap
from steelyard.metrics.text.overlap import Overlap, Pairs
from steelyard.metrics.text.plain import PlainOverlap
from steelyard.metrics.text.tokenizers import Tokenizer

# Costs, in the characters that Python counts in the same time.
LOADING = 100_000
COMPILING = 3_000_000
CELLS_A_CHARACTER = 400

# Only a large job has batches past both of these, so more work is sure to follow.
LARGE_BATCH_ROWS = 100
LARGE_BATCH_CHARACTERS = 500_000


class Router:
    def __init__(self) -> None:
        self._spent = 0
        self._compiled = False

    def overlap(self, pairs: Pairs, tokenizer: Tokenizer) -> Overlap:
        self._compiled = self._compiled or self._machine_code_pays(pairs)
        if self._compiled:
            return CompiledOverlap(pairs, tokenizer)
        overlap = PlainOverlap(pairs, tokenizer)
        self._spent += pairs.characters + overlap.table_cells // CELLS_A_CHARACTER
        return overlap

    def _machine_code_pays(self, pairs: Pairs) -> bool:
        if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
            return False
        if len(pairs.first_pair) > LARGE_BATCH_ROWS and pairs.characters > LARGE_BATCH_CHARACTERS:
            return True
        cost = self._spent + pairs.characters
        return cost > COMPILING or (cost > LOADING and native.is_compiled())


_route = Router().overlap


def overlap_of(inputs: Inputs, tokenizer: Tokenizer) -> Overlap:
    """The batch's counts, shared by every metric that has this tokenizer."""
    return inputs.shared(tokenizer, lambda: _route(Pairs.of(inputs), tokenizer))
