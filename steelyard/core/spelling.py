"""Texts and numbers that are the same to a reader, however they were typed."""

import re
import unicodedata
from decimal import Decimal

_PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
)
_SPACES = re.compile(r"[^\S\n]+")

# A dash after a letter or digit joins two things, as in 3-5 or COVID-19, and is no sign.
_NUMBER = re.compile(
    r"(?:(?<![a-z0-9)%])(?P<sign>[-▲△]|マイナス)[$€£¥]?)?"
    r"(?P<digits>(?:\d{1,3}(?:[,'\u202f]\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?P<exponent>e[-+]?\d{1,3}(?!\d))?"
    r"(?:(?P<unit>[千百]?[万億兆]|[千百])| (?P<word>thousand|[mb]illion|trillion)\b"
    r"|/(?P<below>[1-9]\d{0,8})(?![\d/]|\.\d))?"
)
_UNITS = {"百": 10**2, "千": 10**3, "万": 10**4, "億": 10**8, "兆": 10**12}
_UNITS |= {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# Raised digits and signs such as ㎡, which would fold into digits.
_NO_NUMBERS = re.compile(r"[¹²³\u2070-\u209f\u3378-\u33af]|m\^[23]")
_CITATIONS = re.compile(r"\[\d{1,2}\]")
_LONGEST_NUMBER = 400


def normalized(text: str) -> str:
    """Without differences of width, composition, case, quotation marks, dashes and spacing."""
    if not text.isascii():
        # Folding the Turkish İ leaves a dot that i has already.
        folded = unicodedata.normalize("NFKC", text.translate(_PLAIN)).casefold()
        text = unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))
    lines = (_SPACES.sub(" ", line).strip() for line in text.lower().strip().split("\n"))
    return "\n".join(lines)


def numbers_in(text: str) -> list[Decimal]:
    """A text's numbers, such as -1,200.5, 3万5000, 5 million or 2/3."""
    plain = re.sub(r"(?<=\d)[\u202f\u2009](?=\d{3})|\{,\}", ",", _NO_NUMBERS.sub(" ", text))
    plain = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", normalized(plain))
    found: list[Decimal] = []
    total, sign, end = Decimal(0), 1, -1
    for match in _NUMBER.finditer(plain):
        value = Decimal(
            re.sub("[,']", "", match["digits"][:_LONGEST_NUMBER]) + (match["exponent"] or "")
        )
        for unit in [*(match["unit"] or ""), *filter(None, [match["word"]])]:
            value *= _UNITS[unit]
        value = value / Decimal(match["below"]) if match["below"] else value
        if match.start() == end and not match["sign"]:
            # In 2千5百万, the last unit holds for what stands before it too.
            large = _UNITS.get((match["unit"] or " ")[-1], 0)
            small = total % large if large >= _UNITS["万"] else 0
            total += small * (large - 1) + value
            found.pop()
        else:
            total, sign = value, -1 if match["sign"] else 1
        found.append(total.copy_sign(Decimal(sign)))
        end = match.end() if match["unit"] else -1
    return found


def last_number(text: str) -> Decimal | None:
    """A citation such as [1] counts only where there is no other number."""
    return next(reversed(numbers_in(_CITATIONS.sub(" ", text)) or numbers_in(text)), None)


def as_number(text: str) -> Decimal | None:
    """The number that a text is, if it is nothing else."""
    return last_number(text) if _NUMBER.fullmatch(normalized(text).removeprefix("+")) else None
