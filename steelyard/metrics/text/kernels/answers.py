"""What F1 deletes from a text before it is cut."""

from steelyard.metrics.text.kernels.machine import Int64s, UInt8s, UInt32s
from steelyard.metrics.text.native import inlined, kernel

OTHER, ALPHANUMERIC, DELETED = range(3)
SPACE, A, E, H, N, T = b" aehnt"


@kernel
def delete_for_answers(
    texts: int,
    starts: Int64s,
    codes: UInt32s,
    lower: UInt32s,
    kinds: UInt8s,
    kept_starts: Int64s,
    kept: UInt32s,
) -> None:
    """Copy the texts in lower case, without ASCII punctuation, with spaces for a, an and the."""
    end = 0
    for text in range(texts):
        kept_starts[text] = word = end
        for place in range(starts[text], starts[text + 1] + 1):
            last = place == starts[text + 1]
            kind = OTHER if last else kinds[lower[codes[place]]]
            if kind == DELETED:
                continue
            if kind == OTHER:
                if _is_article(kept, word, end - word):
                    kept[word] = SPACE
                    end = word + 1
                word = end + 1
            if not last:
                kept[end] = lower[codes[place]]
                end += 1
    kept_starts[texts] = end


@inlined
def _is_article(codes: UInt32s, at: int, length: int) -> bool:
    if length == 3:
        return bool(codes[at] == T and codes[at + 1] == H and codes[at + 2] == E)
    if length == 2:
        return bool(codes[at] == A and codes[at + 1] == N)
    return bool(length == 1 and codes[at] == A)
