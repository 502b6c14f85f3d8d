"""The inner loops of `compiled`, in the Python that numba compiles. `plain` is the short version.

Arrays arrive as bare pointers, so the caller sizes every one, scratch space too. A kernel must
not allocate or raise. The cache knows a kernel by this file's text, so it imports no constants.

Text i has the tokens `ids[bounds[i] : bounds[i + 1]]`, and row r the texts from `row_bounds[r]`,
its response, up to `row_bounds[r + 1]`. A token's id is the place in its row where it first
occurs. So an id below the response's length is a token that the response has.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

Pointer = Any
Bits = np.uint64

# In the order of `compiled.Kind`.
WORD, DIGIT, ALONE, GAP, POINT, DASH, NEWLINE = range(7)
# In the order of `compiled.AnswerKind`.
OTHER, ALPHANUMERIC, DELETED = range(3)

ZERO, ONE, TOP, ALL = Bits(0), Bits(1), Bits(63), Bits(2**64 - 1)
MIXER = Bits(0x9E3779B97F4A7C15)
HALF = Bits(32)


def delete_for_answers(
    texts: int, starts: Pointer, codes: Pointer, kinds: Pointer, kept_starts: Pointer, kept: Pointer
) -> None:
    """Copy the texts without their ASCII punctuation, and with spaces for a, an and the."""
    end = 0
    for text in range(texts):
        kept_starts[text] = word = end
        for place in range(starts[text], starts[text + 1] + 1):
            last = place == starts[text + 1]
            kind = OTHER if last else kinds[codes[place]]
            if kind == DELETED:
                continue
            if kind == OTHER:
                if _is_article(kept, word, end - word):
                    kept[word] = ord(" ")
                    end = word + 1
                word = end + 1
            if not last:
                kept[end] = codes[place]
                end += 1
    kept_starts[texts] = end


def _is_article(codes: Pointer, at: int, length: int) -> bool:
    if length == 3:
        return bool(
            codes[at] == ord("t") and codes[at + 1] == ord("h") and codes[at + 2] == ord("e")
        )
    if length == 2:
        return bool(codes[at] == ord("a") and codes[at + 1] == ord("n"))
    return bool(length == 1 and codes[at] == ord("a"))


def tokenize(
    rows: int,
    row_bounds: Pointer,
    starts: Pointer,
    codes: Pointer,
    kinds: Pointer,
    padded: int,
    bounds: Pointer,
    ids: Pointer,
    breaks: Pointer,
    begins: Pointer,
    ends: Pointer,
    hashes: Pointer,
    table: Pointer,
) -> None:
    """Fill `bounds` and `ids`, and set `breaks` at each token that opens a later line."""
    bounds[0] = 0
    for row in range(rows):
        first = bounds[row_bounds[row]]
        count = 0
        for text in range(row_bounds[row], row_bounds[row + 1]):
            start, end = starts[text], starts[text + 1]
            opening = count
            in_word = 0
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

        shift = _empty_table(table, count)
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


def _digit_at(
    place: int, start: int, end: int, codes: Pointer, kinds: Pointer, padded: int
) -> bool:
    if start <= place < end:
        return bool(kinds[codes[place]] == DIGIT)
    return not padded


def _empty_table(table: Pointer, entries: int) -> int:
    """Clear up to 8 slots an entry, and give the shift from a 32-bit hash to its slot."""
    bits = 1
    while 1 << bits < 4 * entries:
        bits += 1
    for slot in range(1 << bits):
        table[slot] = -1
    return 32 - bits


def _same(codes: Pointer, begins: Pointer, ends: Pointer, one: int, other: int) -> bool:
    length = ends[one] - begins[one]
    if length != ends[other] - begins[other]:
        return False
    offset = 0
    while offset < length and codes[begins[one] + offset] == codes[begins[other] + offset]:
        offset += 1
    return bool(offset == length)


def count_ngrams(
    rows: int,
    row_bounds: Pointer,
    bounds: Pointer,
    ids: Pointer,
    orders: int,
    by_pair: Pointer,
    by_row: Pointer,
    grams: Pointer,
    in_response: Pointer,
    in_reference: Pointer,
    pooled: Pointer,
    keys: Pointer,
    table: Pointer,
) -> None:
    """Like a token, an n-gram is known by where the response first has it; `size` if nowhere."""
    for row in range(rows):
        response, stop = row_bounds[row], row_bounds[row + 1]
        first = bounds[response]
        size = bounds[response + 1] - first
        for place in range(bounds[stop] - first):
            grams[place] = min(ids[first + place], size)
        for n in range(min(orders, size)):
            if n > 0:
                shift = _empty_table(table, size)
                for text in range(response, stop):
                    for place in range(bounds[text] - first, bounds[text + 1] - first - n):
                        shorter, token = np.int64(grams[place]), ids[first + place + n]
                        # Mostly it is the n-gram where its beginning first occurs, or nowhere.
                        # The tests are joined without branches, which would be mispredicted.
                        there = (shorter + n < size) & (
                            ids[first + min(shorter + n, size)] == token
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
                    matches = min(in_response[gram], in_reference[gram])
                    shared += matches
                    gained += max(matches - pooled[gram], 0)
                    pooled[gram] = max(pooled[gram], matches)
                    in_reference[gram] = 0
                by_pair[(text - row - 1) * orders + n] = shared
            by_row[row * orders + n] = gained


def count_subsequences(
    pairs: int,
    responses: Pointer,
    references: Pointer,
    bounds: Pointer,
    ids: Pointer,
    lengths: Pointer,
    places: Pointer,
    carries: Pointer,
) -> None:
    """64 of the reference's tokens at a time. `places` is zero before and after."""
    for pair in range(pairs):
        first = bounds[responses[pair]]
        size = bounds[responses[pair] + 1] - first
        end = bounds[references[pair] + 1]
        for column in range(size):
            carries[column] = 0
        for start in range(bounds[references[pair]], end, 64):
            width = min(64, end - start)
            for bit in range(width):
                places[ids[start + bit]] |= ONE << Bits(bit)
            flat = ALL
            for column in range(size):
                matched = flat & places[ids[first + column]]
                total, carries[column] = _add(flat, matched, carries[column])
                flat = total | (flat ^ matched)
            for bit in range(width):
                places[ids[start + bit]] = ZERO
                lengths[pair] += np.int64(~flat >> Bits(bit) & ONE)


def count_line_unions(
    pairs: int,
    responses: Pointer,
    references: Pointer,
    bounds: Pointer,
    ids: Pointer,
    breaks: Pointer,
    hits: Pointer,
    places: Pointer,
    carries: Pointer,
    guarded: Pointer,
    available: Pointer,
    columns: Pointer,
) -> None:
    """`plain._line_union`, 64 places at a time. `places` is zero before and after."""
    for pair in range(pairs):
        first = bounds[responses[pair]]
        size = bounds[responses[pair] + 1] - first
        # The reference's tokens, with `size` for one that cannot match and `guard` before a line.
        guard, length = size + 1, 1
        guarded[0] = guard
        for token in range(bounds[references[pair]], bounds[references[pair] + 1]):
            guarded[length] = guard
            length += breaks[token]
            guarded[length] = min(ids[token], size)
            length += 1
        guarded[length] = guard
        words = (length + 63) >> 6

        for column in range(size):
            carries[column] = available[column] = 0
        for word in range(words):
            width = min(64, length - 64 * word)
            for bit in range(width):
                places[guarded[64 * word + bit]] |= ONE << Bits(bit)
            flat = live = ~places[guard]
            for column in range(size):
                if breaks[first + column]:
                    flat = live
                matched = flat & places[ids[first + column]]
                total, carries[column] = _add(flat, matched, carries[column])
                columns[word * size + column] = flat = (total | (flat ^ matched)) & live
            for bit in range(width):
                places[guarded[64 * word + bit]] = ZERO

        for column in range(size):
            carries[column] = 0
            available[ids[first + column]] += 1
        for word in range(words - 1, -1, -1):
            width = min(64, length - 64 * word)
            line_ends = union = ZERO
            for bit in range(width):
                places[guarded[64 * word + bit]] |= ONE << Bits(63 - bit)
                line_ends |= Bits(guarded[64 * word + bit + 1] == guard) << Bits(63 - bit)
            walkers, stepped_out = line_ends, ZERO
            for column in range(size - 1, -1, -1):
                matching = places[ids[first + column]]
                passed = _mirror(columns[word * size + column]) & ~matching
                total, carry = _add(walkers, passed, carries[column])
                carries[column] = carry | stepped_out
                walkers = total & ~passed
                taken = walkers & matching
                union |= taken
                walkers, stepped_out = walkers + taken, taken >> TOP
                if breaks[first + column]:
                    walkers, stepped_out = line_ends, ZERO
            for bit in range(width):
                token = guarded[64 * word + bit]
                places[token] = ZERO
                hit = np.int64(union >> Bits(63 - bit) & ONE) & (available[token] > 0)
                available[token] -= hit
                hits[pair] += hit


def _add(one: Bits, other: Bits, carry: Bits) -> tuple[Bits, Bits]:
    total = one + other + carry
    return total, ((one & other) | ((one | other) & ~total)) >> TOP


def _mirror(bits: Bits) -> Bits:
    bits = _swap(
        _swap(_swap(bits, 1, 0x5555555555555555), 2, 0x3333333333333333), 4, 0x0F0F0F0F0F0F0F0F
    )
    return _swap(_swap(_swap(bits, 8, 0x00FF00FF00FF00FF), 16, 0x0000FFFF0000FFFF), 32, 0xFFFFFFFF)


def _swap(bits: Bits, by: int, lower: int) -> Bits:
    return (bits >> Bits(by) & Bits(lower)) | (bits & Bits(lower)) << Bits(by)


for _helper in (_is_article, _digit_at, _empty_table, _same, _add, _mirror, _swap):
    register_jitable(forceinline=True)(_helper)
