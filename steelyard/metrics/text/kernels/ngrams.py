"""The n-grams that a response shares with its references."""

import numpy as np

from steelyard.metrics.text.kernels.machine import (
    HALF,
    MIXER,
    Bits,
    Int32s,
    Int64s,
    UInt32s,
    UInt64s,
    empty_table,
    least,
    most,
)
from steelyard.metrics.text.native import kernel


@kernel
def count_ngrams(
    rows: int,
    row_bounds: Int64s,
    bounds: Int64s,
    ids: UInt32s,
    orders: int,
    by_pair: Int64s,
    by_row: Int64s,
    grams: Int32s,
    in_response: Int32s,
    in_reference: Int32s,
    pooled: Int32s,
    keys: UInt64s,
    table: Int32s,
) -> None:
    """Like a token, an n-gram is known by where the response first has it; `size` if nowhere."""
    for row in range(rows):
        response, stop = row_bounds[row], row_bounds[row + 1]
        first = bounds[response]
        size = bounds[response + 1] - first
        for place in range(bounds[stop] - first):
            grams[place] = least(ids[first + place], size)
        for n in range(least(orders, size)):
            if n > 0:
                shift = empty_table(table, size)
                for text in range(response, stop):
                    for place in range(bounds[text] - first, bounds[text + 1] - first - n):
                        shorter, token = grams[place], ids[first + place + n]
                        # Mostly it is the n-gram where its beginning first occurs, or nowhere.
                        # The tests are joined without branches, which would be mispredicted.
                        there = (shorter + n < size) & (
                            ids[first + least(shorter + n, size)] == token
                        )
                        gram = shorter if there else size
                        if (not there) & (in_response[shorter] > 1) & (grams[place + 1] < size):
                            key = Bits(shorter) << HALF | Bits(token)
                            slot = np.int64(key * MIXER >> HALF) >> shift
                            while table[slot] >= 0 and keys[table[slot]] != key:
                                slot = (slot + 1) & (0xFFFFFFFF >> shift)
                            if table[slot] >= 0:
                                gram = table[slot]
                            elif text == response:
                                table[slot], keys[place], gram = place, key, place
                        grams[place] = gram

            for gram in range(size + 1):
                in_response[gram] = in_reference[gram] = pooled[gram] = 0
            for place in range(size - n):
                in_response[grams[place]] += 1
            gained = 0
            for text in range(response + 1, stop):
                for place in range(bounds[text] - first, bounds[text + 1] - first - n):
                    in_reference[grams[place]] += 1
                shared = 0
                for gram in range(size):
                    matches = least(in_response[gram], in_reference[gram])
                    shared += matches
                    gained += most(matches - pooled[gram], 0)
                    pooled[gram] = most(pooled[gram], matches)
                    in_reference[gram] = 0
                by_pair[(text - row - 1) * orders + n] = shared
            by_row[row * orders + n] = gained
