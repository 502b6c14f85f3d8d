"""From characters to the ids of tokens."""

from typing import Any

import numpy as np

from steelyard.metrics.text.kernels.machine import (
    HALF,
    MIXER,
    ZERO,
    Bits,
    Int32s,
    Int64s,
    UInt8s,
    UInt32s,
    empty_table,
)
from steelyard.metrics.text.native import inlined, kernel

WORD, DIGIT, ALONE, GAP, POINT, DASH, NEWLINE = range(7)
"""The kinds of character: see `Tokenizer`."""


@kernel
def translate(count: int, codes: UInt32s, table: UInt32s) -> None:
    for place in range(count):
        codes[place] = table[codes[place]]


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
    begins: Int64s,
    ends: Int64s,
    hashes: UInt32s,
    table: Int32s,
) -> None:
    """Fill `bounds` and `ids`, and set `breaks` at each token that opens a later line."""
    bounds[0] = 0
    for row in range(rows):
        first = bounds[row_bounds[row]]
        count = 0
        for text in range(row_bounds[row], row_bounds[row + 1]):
            start, end = starts[text], starts[text + 1]
            opening = count
            in_word: Any = 0
            digest = ZERO
            paired_point = -2
            for place in range(start, end):
                code = codes[place]
                kind = kinds[code]
                if kind >= POINT:
                    if kind == NEWLINE:
                        breaks[first + count] = count > opening
                        kind = GAP
                    elif kind == DASH:
                        kind = ALONE if _digit_at(place - 1, start, end, codes, kinds, 1) else WORD
                    # mteval's rule takes a point together with the non-digit before it, so in a
                    # run of points it applies to every other one.
                    elif paired_point != place - 1 and not _digit_at(
                        place - 1, start, end, codes, kinds, padded
                    ):
                        kind, paired_point = ALONE, place
                    else:
                        before_digit = _digit_at(place + 1, start, end, codes, kinds, padded)
                        kind = WORD if before_digit else ALONE
                # No branches from here: where a word ends is too hard to predict. Slot `count`
                # is the next token's, and a gap writes only there.
                is_word, is_gap = np.int64(kind <= DIGIT), np.int64(kind == GAP)
                goes_on = in_word & is_word
                digest = ((digest & Bits(-goes_on)) + Bits(code)) * MIXER
                begins[count] = place
                slot = count - goes_on
                ends[slot], hashes[slot] = place + 1, digest >> HALF
                count = slot + 1 - is_gap
                in_word = is_word
            breaks[first + count] = False
            bounds[text + 1] = first + count

        shift = empty_table(table, count)
        for token in range(count):
            slot = np.int64(hashes[token]) >> shift
            while True:
                seen = table[slot]
                if seen < 0:
                    table[slot] = seen = token
                    break
                if hashes[seen] == hashes[token] and _same(codes, begins, ends, seen, token):
                    break
                slot = (slot + 1) & (0xFFFFFFFF >> shift)
            ids[first + token] = seen


@inlined
def _digit_at(place: int, start: int, end: int, codes: UInt32s, kinds: UInt8s, padded: int) -> bool:
    if start <= place < end:
        return bool(kinds[codes[place]] == DIGIT)
    return not padded


@inlined
def _same(codes: UInt32s, begins: Int64s, ends: Int64s, one: int, other: int) -> bool:
    length = ends[one] - begins[one]
    if length != ends[other] - begins[other]:
        return False
    offset = 0
    while offset < length and codes[begins[one] + offset] == codes[begins[other] + offset]:
        offset += 1
    return bool(offset == length)
