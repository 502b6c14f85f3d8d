"""From characters to the ids of tokens."""

from typing import Any

import numpy as np

from steelyard.metrics.text.kernels.machine import (
    ZERO,
    Bits,
    Int32s,
    Int64s,
    UInt8s,
    UInt32s,
    UInt64s,
    slot_of,
    table_mask,
)
from steelyard.metrics.text.native import inlined, kernel

WORD, DIGIT, GAP, ALONE, POINT, DASH, NEWLINE = range(7)
"""The kinds of character: see `Tokenizer`."""

ASCII_BITS, OTHER_BITS = Bits(7), Bits(57)
LONGEST_IN_KEY = 9
"""A token's key is a hash of it, and holds all of it up to so many ASCII characters."""
CHARACTERS = 0xFFFFFFFF
"""These bits of a token's length count its characters. Higher ones mean that it is not ASCII."""


@kernel
def translate(count: int, codes: UInt32s, table: UInt32s, translated: UInt32s) -> None:
    for place in range(count):
        translated[place] = table[codes[place]]


@kernel
def tokenize(
    rows: int,
    row_bounds: Int64s,
    starts: Int64s,
    codes: UInt32s,
    kinds: UInt8s,
    padded: int,
    bounds: Int64s,
    ids: UInt32s,
    breaks: UInt8s,
    ends: Int64s,
    lengths: Int64s,
    keys: UInt64s,
    table: Int32s,
) -> None:
    """Fill `bounds` and `ids`, and set `breaks` at each token that opens a later line.

    `table` starts as zeros. It holds tokens' numbers in the batch, from 1, so it needs no clearing.
    """
    bounds[0] = 0
    for row in range(rows):
        first = bounds[row_bounds[row]]
        count = 0
        for text in range(row_bounds[row], row_bounds[row + 1]):
            start, end = starts[text], starts[text + 1]
            opening, paired_point = count, -2
            key, length = ZERO, 0
            for place in range(start, end):
                # The word so far, which stays in this slot if it ends here.
                keys[count], ends[count], lengths[count] = key, place, length
                code = codes[place]
                kind = kinds[code]
                if kind > GAP:
                    after = count + (length > 0)
                    if kind == NEWLINE:
                        breaks[first + after] = after > opening
                        kind = GAP
                    elif kind == DASH:
                        kind = ALONE if _digit_at(place - 1, start, end, codes, kinds, 1) else WORD
                    elif kind == POINT:
                        # mteval's rule takes a point together with the non-digit before it, so in
                        # a run of points it applies to every other one.
                        if paired_point != place - 1 and not _digit_at(
                            place - 1, start, end, codes, kinds, padded
                        ):
                            kind, paired_point = ALONE, place
                        else:
                            before_digit = _digit_at(place + 1, start, end, codes, kinds, padded)
                            kind = WORD if before_digit else ALONE
                    if kind == ALONE:
                        keys[after], ends[after], lengths[after] = code, place + 1, 1 | _wide(code)
                        count, key, length = after + 1, ZERO, 0
                        continue
                # No branches from here: where a word ends is too hard to predict.
                in_word: Any = np.int64(kind) - GAP >> 63
                count -= -length >> 63 & ~in_word
                key = (key << ASCII_BITS | key >> OTHER_BITS) + Bits(code) & Bits(in_word)
                length = (length + 1 | _wide(code)) & in_word
            keys[count], ends[count], lengths[count] = key, end, length
            count += length > 0
            breaks[first + count] = False
            bounds[text + 1] = first + count

        mask = table_mask(count)
        for token in range(count):
            key, length = keys[token], lengths[token]
            size = length & CHARACTERS
            slot = slot_of(key + Bits(length), mask)
            while True:
                seen = table[slot] - 1 - first
                seen += (token - seen) & seen >> 63  # The token itself, if the slot is free.
                # Signs are joined, to save branches: it is new, or its key holds all of it.
                if (keys[seen] == key) & (lengths[seen] == length) and (
                    (seen - token) & (LONGEST_IN_KEY - length) & (1 - size) >= 0
                    or _same(codes, ends[seen] - size, ends[token] - size, size)
                ):
                    break
                slot = (slot + 1) & mask
            table[slot], ids[first + token] = seen + 1 + first, seen


@inlined
def _wide(code: int) -> int:
    return int(np.int64(code) >> 7 << 32)


@inlined
def _digit_at(place: int, start: int, end: int, codes: UInt32s, kinds: UInt8s, padded: int) -> bool:
    if start <= place < end:
        return bool(kinds[codes[place]] == DIGIT)
    return not padded


@inlined
def _same(codes: UInt32s, one: int, other: int, length: int) -> bool:
    offset = 0
    while offset < length and codes[one + offset] == codes[other + offset]:
        offset += 1
    return offset == length
