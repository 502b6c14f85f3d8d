"""The types and small steps that the kernels share."""

from typing import Annotated, Any

import numpy as np

from steelyard.metrics.text.native import inlined

UInt8s = Annotated[Any, "uint8"]
Int32s = Annotated[Any, "int32"]
UInt32s = Annotated[Any, "uint32"]
Int64s = Annotated[Any, "int64"]
UInt64s = Annotated[Any, "uint64"]
Bits = np.uint64

ZERO, ONE, HALF = Bits(0), Bits(1), Bits(32)
MIXER = Bits(0x9E3779B97F4A7C15)

SLOTS_AN_ENTRY = 8
"""The most that `empty_table` takes."""


@inlined
def empty_table(table: Int32s, entries: int) -> int:
    """Clear a hash table, and give the shift from a 32-bit hash to its slot."""
    bits = 1
    while 1 << bits < 4 * entries:
        bits += 1
    for slot in range(1 << bits):
        table[slot] = -1
    return 32 - bits


# numba takes far longer to compile `min` and `max`.
@inlined
def least(one: int, other: int) -> int:
    return one if one < other else other


@inlined
def most(one: int, other: int) -> int:
    return one if one > other else other
