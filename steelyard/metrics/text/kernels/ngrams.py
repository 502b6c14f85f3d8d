"""The n-grams that a response shares with its references."""

from steelyard.metrics.text.kernels.machine import (
    HALF,
    Bits,
    Int32s,
    Int64s,
    UInt32s,
    UInt64s,
    least,
    most,
    slot_of,
    table_mask,
)
from steelyard.metrics.text.native import inlined, kernel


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
    shorter_in_response: Int32s,
    in_reference: Int32s,
    pooled: Int32s,
    keys: UInt64s,
    table: Int64s,
) -> None:
    """Like a token, an n-gram is known by where the response first has it; `size` if nowhere.

    `table` starts as zeros. It holds places past `start`, which rises, so it needs no clearing.
    """
    start = 1
    for row in range(rows):
        response, stop = row_bounds[row], row_bounds[row + 1]
        first = bounds[response]
        size = bounds[response + 1] - first
        mask = table_mask(size)
        for n in range(least(orders, size)):
            in_response, shorter_in_response = shorter_in_response, in_response
            in_response[size] = 0
            gained = 0
            for text in range(response, stop):
                shared = 0
                for place in range(bounds[text] - first, bounds[text + 1] - first - n):
                    token = ids[first + place + n]
                    gram = least(token, size)
                    if n > 0:
                        # Mostly it is the n-gram where its beginning first occurs, or nowhere.
                        shorter = grams[place]
                        there = (shorter + n < size) & (
                            ids[first + least(shorter + n, size)] == token
                        )
                        gram = size + ((shorter - size) & -int(there))
                        # It may be elsewhere if its beginning is repeated, and its end occurs.
                        # Signs are joined, since three branches would often be mispredicted.
                        repeated, ending = 1 - shorter_in_response[shorter], grams[place + 1] - size
                        if (size - 1 - gram) & repeated & ending < 0:
                            key = Bits(shorter) << HALF | Bits(token)
                            slot = _find(key, table, mask, keys, start)
                            if table[slot] >= start:
                                gram = table[slot] - start
                            elif text == response:
                                table[slot], keys[place], gram = start + place, key, place
                    grams[place] = gram
                    if text == response:
                        in_response[place] = in_reference[place] = 0
                        in_response[gram] += 1
                    else:
                        is_match = in_reference[gram] < in_response[gram]
                        in_reference[gram] += is_match
                        shared += is_match
                if text == response:
                    in_reference[size] = 0
                    continue
                by_pair[(text - row - 1) * orders + n] = shared
                if stop - response == 2:
                    gained = shared
                    continue
                for gram in range(size - n):
                    before = pooled[gram] if text > response + 1 else 0
                    pooled[gram] = most(before, in_reference[gram])
                    gained += pooled[gram] - before
                    in_reference[gram] = 0
            by_row[row * orders + n] = gained
            start += size


@inlined
def _find(key: Bits, table: Int64s, mask: int, keys: UInt64s, start: int) -> int:
    """The key's slot, or else a free one."""
    slot = slot_of(key, mask)
    while table[slot] >= start and keys[table[slot] - start] != key:
        slot = (slot + 1) & mask
    return slot
