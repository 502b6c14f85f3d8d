"""Notes on rows whose text score is by the book, but may not be what the user means.

Each check first narrows the rows by their lengths, so that clean data costs next to nothing.
"""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.core.inputs import Inputs
from steelyard.core.notes import note
from steelyard.core.spelling import as_number, normalized
from steelyard.core.values import as_label
from steelyard.metrics.text.overlap import Codes, Pairs

_MOST_CHARACTERS_APART = 2
_LONGEST_SHORT_ANSWER = 24
_FIRST_CHARACTERS = 24
_ASCII_LETTERS = np.array([ord(chr(code).lower()) * chr(code).isalnum() for code in range(128)])
_ALPHABETS_WITHOUT_SPACES = ((0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF))

Values = NDArray[np.float64]


def note_lookalikes(inputs: Inputs, values: Values, spacing_counts: bool) -> None:
    """Texts that differ in ways that are hard to see. ASCII case is not one of those."""
    found = inputs.shared(_lookalikes, lambda: list(_lookalikes(Pairs.of(inputs))))
    note(
        "lookalike_text",
        "In {rows}, the response and the reference differ in spacing, width, composition or "
        "quotation marks, which lowered a score. normalize: true on the metric ignores that.",
        rows=[row for row, in_words in found if values[row] < 1 and (in_words or spacing_counts)],
    )


def note_spellings(inputs: Inputs, values: Values) -> None:
    """JSON's `true` is scored as 'true', and 1.0 as '1', whatever the user typed."""
    texts = Pairs.of(inputs)
    near = texts.chosen(np.maximum(*texts.lengths) <= _LONGEST_SHORT_ANSWER)
    note(
        "decimal_zero",
        "In {rows}, one side is a whole number and the other the same with .0, as pandas writes "
        "it, so they did not match. numeric_match compares numbers.",
        rows=[row for row, a, b in near if (a == f"{b}.0" or b == f"{a}.0") and values[row] < 1],
    )
    responses, references = inputs.values("response"), inputs.values("reference")
    if inputs.texts("response").values is responses and inputs.references().values is references:
        return
    if {bool, float, int}.isdisjoint([*map(type, responses), *map(type, references)]):
        return
    pairs = enumerate(zip(responses, references, strict=True))
    note(
        "typed_value",
        "In {rows}, one side is a JSON number or boolean and the other a text that spells it "
        "differently, such as true and 'True', so they did not match. Store both as text.",
        rows=[i for i, (a, b) in pairs if values[i] < 1 and (_spells(a, b) or _spells(b, a))],
    )


def note_short_answers(inputs: Inputs, values: Values) -> None:
    """F1 deletes punctuation and articles, and so signs, decimal points and the choice A."""
    pairs = Pairs.of(inputs)
    is_short = np.maximum(*pairs.lengths) <= _LONGEST_SHORT_ANSWER
    numbers, choices = [], []
    for row, response, reference in pairs.chosen(is_short):
        if reference.strip(" ().").lower() == "a" and values[row] < 1:
            choices += [row] * (response.strip(" ().").lower() == "a")
        elif None not in (both := (as_number(reference), as_number(response))):
            numbers += [row] * bool((both[0] == both[1]) != (values[row] == 1))
    note(
        "f1_on_numbers",
        "f1 drops signs and decimal points, so it misjudged a number in {rows}. "
        "numeric_match compares numbers.",
        rows=numbers,
    )
    note(
        "f1_on_choices",
        "f1 drops the word 'a', so the right choice A scored 0 in {rows}. "
        "choice_match compares choices.",
        rows=choices,
    )


def note_unspaced_alphabets(inputs: Inputs) -> None:
    note(
        "needs_word_tokenizer",
        "Thai, Lao, Khmer or Burmese was cut into single letters in {rows}, so even unrelated "
        "texts score high. tokenizer: icu on the metric cuts it into words.",
        rows=inputs.shared(_unspaced_rows, lambda: _unspaced_rows(Pairs.of(inputs))),
    )


def _unspaced_rows(pairs: Pairs) -> list[int]:
    joined = pairs.joined
    if not _is_unspaced(joined.distinct).any():
        return []
    texts = joined.starts.searchsorted(np.flatnonzero(_is_unspaced(joined.codes)), "right") - 1
    # A letter or two may be a currency sign or part of an emoticon.
    texts = np.flatnonzero(np.bincount(texts) > _MOST_CHARACTERS_APART)
    return list((np.searchsorted(pairs.row_bounds, texts, "right") - 1).tolist())


def _is_unspaced(codes: Codes) -> NDArray[np.bool_]:
    within = [(low <= codes) & (codes <= high) for low, high in _ALPHABETS_WITHOUT_SPACES]
    return np.asarray(np.any(within, axis=0))


def _lookalikes(pairs: Pairs) -> Iterator[tuple[int, bool]]:
    """Each such row, and whether more than its spacing differs."""
    is_near = np.abs(np.subtract(*pairs.lengths)) <= _MOST_CHARACTERS_APART
    is_near[is_near] = ~_start_differently(pairs, is_near)
    distinct = map(chr, pairs.joined.distinct.tolist())
    has_decomposed = any(map(_may_compose, distinct)) and not unicodedata.is_normalized(
        "NFC", pairs.joined.text
    )
    for row, one, other in pairs.chosen(is_near | has_decomposed):
        if one == other:
            continue
        if has_decomposed and unicodedata.is_normalized("NFC", one) != unicodedata.is_normalized(
            "NFC", other
        ):
            yield row, True
        elif one.isascii() and other.isascii():
            if one.split() == other.split():
                yield row, False
        elif normalized(one) == normalized(other):
            yield row, one.split() != other.split()


def _may_compose(character: str) -> bool:
    is_mark = unicodedata.category(character)[0] == "M" or "\u1100" <= character <= "\u11ff"
    return is_mark or not unicodedata.is_normalized("NFC", character)


def _start_differently(pairs: Pairs, wanted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether the first difference comes early, and is one of two ASCII letters or digits."""
    starts, codes = pairs.joined.starts, pairs.joined.codes
    if not len(codes):
        return np.zeros(wanted.sum(), bool)
    one, other = (
        codes.take(starts[own[wanted], None] + np.arange(_FIRST_CHARACTERS), mode="clip")
        for own in (pairs.responses, pairs.references)
    )
    first = (one != other).argmax(axis=1)
    a, b = (
        _ASCII_LETTERS.take(own[np.arange(len(first)), first], mode="clip") for own in (one, other)
    )
    is_inside = first < np.minimum(*pairs.lengths)[wanted]
    return np.asarray(is_inside & (a != b) & (a > 0) & (b > 0))


def _spells(text: Any, value: Any) -> bool:
    if not (isinstance(text, str) and isinstance(value, bool | int | float)):
        return False
    if isinstance(value, bool):
        return normalized(text) == as_label(value)
    return (number := as_number(text)) is not None and float(number) == value
