"""Scoring texts at metric level, and seeded texts that are hard to tokenize."""

import random

import pytest

from steelyard.metrics.text import METRICS
from tests.support.scoring import inputs_of

WORDS = ["the", "The", "a", "an", "cat", "cats", "running", "runs", "ponies", "dying", "x", "U.S."]
NUMBERS = ["1", "42", "3.5", "1,000", "7-", "-7", ".5", "5.", "1..2", "2,.,3"]
PUNCTUATION = [*"..,,--'\"!?$%()/\\_`~@[]{}<>&;:*+=^|#", "...", "-\n"]
ENTITIES = [
    "&amp;",
    "&quot;",
    "&lt;",
    "&gt;",
    "&amp;lt;",
    "&amp;quot;",
    "<skipped>",
    "&<skipped>lt;",
]
SPACES = [*"\n\n\n\t\r\x0b\x1c\x1f\0", "\r\n", "\n\n", "  "]
ASCII = WORDS * 3 + NUMBERS + PUNCTUATION + ENTITIES + SPACES
TYPESET = [
    *"’“”—…«¿€©°½²µ😀\xa0\x85\u2003\u2028\u200b\ufeff\ufe0f",
    "café",
    "cafe\u0301",
    "İ",
    "\u212a",
]
SPACED = [
    *ASCII,
    *TYPESET,
    "ΟΔΟΣ",
    "Σ",
    "ß",
    "кот",
    "Кот",
    "हिन्दी",
    "।",
    "٣",
    "،",
    "한국",
    "𐐀",
    "\ud83d",
]
ANY = [*SPACED, *"東京は晴れです。、「」！ー々〇３Ａｶ𠮷\u3000", "ไทย", "ที่", "๓", "ខ្មែរ"]


def close_to(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def metric(type, **options):
    return METRICS[type].parse({"name": type, "type": type, **options})


def scores(type, rows, **options):
    return metric(type, **options).score(inputs_of(rows))


def score(type, response, reference, **options):
    return scores(type, [{"response": response, "reference": reference}], **options).values[0]


def random_rows(seed, pieces, count=120, longest=30):
    """Rows with 1 to 3 references, which are edits of the response so that much is shared."""
    rng = random.Random(seed)

    def row():
        few = rng.sample(pieces, rng.choice([2, 5, 12, 40]))

        def piece():
            return rng.choice(few) + rng.choice(["", " ", " "])

        def edit(parts):
            rate = rng.choice([0, 0.1, 0.3, 1])
            changes = ([piece() for _ in range(rng.randrange(3))] for _ in parts)
            return "".join(
                "".join(new) if rng.random() < rate else old
                for old, new in zip(parts, changes, strict=True)
            )

        parts = [piece() for _ in range(rng.randrange(longest))]
        references = [edit(parts) for _ in range(rng.choice([1, 1, 2, 3]))]
        return {
            "response": "".join(parts),
            "reference": [text if text.strip() else "x" for text in references],
        }

    return [row() for _ in range(count)]
