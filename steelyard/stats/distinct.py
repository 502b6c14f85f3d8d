"""The distinct values of a batch's scores, which are mostly few."""

import numpy as np

from steelyard.stats.exact import Floats, Integers

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SLOT_BITS = 16


def distinct_and_places(values: Floats) -> tuple[Floats, Integers]:
    """As `np.unique` with its inverse. A hash table drops most repeats before the slow sort."""
    bits, rows = values.view(np.uint64), np.arange(len(values))
    slots = (bits * _MIXER >> np.uint64(64 - _SLOT_BITS)).view(np.int64)
    table = np.empty(1 << _SLOT_BITS, np.int64)
    table[slots] = rows
    equals = np.where(bits[table[slots]] == bits, table[slots], rows)
    kept = np.flatnonzero(equals == rows)
    distinct, rows[kept] = np.unique(values[kept], return_inverse=True)
    return distinct, rows[equals]
