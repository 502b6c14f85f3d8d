"""Short answers: a number, a choice, or a score that the data already holds."""

import re
import unicodedata
from decimal import Decimal

from pydantic import Field, field_validator

from steelyard.core.filters import as_float
from steelyard.core.inputs import references_in
from steelyard.core.notes import note
from steelyard.core.scores import FailureKind, RowError, Score
from steelyard.core.spelling import last_number, numbers_in
from steelyard.core.texts import as_text, note_list_text
from steelyard.core.values import PASS_FAIL, Row, as_label, is_blank, missing
from steelyard.metrics.base import Direction, Metric, RowMetric, Traits

_ALPHABETS = ("[A-J]", "[0-9]{1,2}", "[アイウエオカキク]")
_AND = r"\W{0,2}(?:[,/&、・]|and|と)\W{0,3}"
_ANSWER_IS = (
    r"(?<![不誤])(?<!(?i:incorrect ))(?<!(?i:wrong ))"
    r"(?i:answers?|\bcorrect (?:choice|option)|答え|正解|解答|回答|boxed)(?i: is| are|は)?"
    r"[\s:=*({\[\"'「]{0,8}(?i:option |choice |選択肢)?"
)
_IS_RIGHT = r"[)」]?番?(?:が正解|が正しい|を選び|を選択し)(?!で[はな]|じゃ|ません|ない|か)"
_DENIED = r"[)」]?番?(?:では|で|じゃ)な"
# "A or B" picks neither, in "Answer: I think ..." the I is a word, and 1つ is a count.
_NOT_PICKED = (
    rf"\W{{0,3}}(?:or\b|か|または|もしくは|あるいは)|(?<=[AI]) (?!because|is\b)[a-z]"
    rf"|{_DENIED}|[)」]?番?(?:では|じゃ)あり|[つ個]"
)
_LONGEST_BARE_REFERENCE = 24


class NumericMatch(RowMetric):
    tolerance: float = Field(0, ge=0)
    """How far the two numbers may be apart."""

    @property
    def traits(self) -> Traits:
        return Traits("Whether the last number in the response is the reference's.")

    def score_row(self, row: Row) -> Score:
        references = _references(row)
        # A worked solution ends in its result, but a date or 1時間30分 is no one number.
        if any(len(own) <= _LONGEST_BARE_REFERENCE and _is_compound(own) for own in references):
            raise RowError(FailureKind.INVALID_INPUT, "'reference' holds several numbers.")
        wanted = list(map(last_number, references))
        if None in wanted:
            raise RowError(FailureKind.INVALID_INPUT, "'reference' holds no number.")
        found = last_number(as_text("response", row["response"]))
        if found is None:
            return Score(0, {"explanation": "The response holds no number."})
        is_near = any(
            abs(found - own) <= Decimal(str(self.tolerance)) for own in wanted if own is not None
        )
        return Score(is_near, {"label": f"{found:f}"[:100]})


def _is_compound(reference: str) -> bool:
    return len(numbers_in(re.split(r"=|####", reference)[-1])) > 1


class ChoiceMatch(RowMetric):
    @property
    def traits(self) -> Traits:
        return Traits("Whether the response picks the reference's choice, such as B, 2 or イ.")

    def score_row(self, row: Row) -> Score:
        reference = unicodedata.normalize("NFKC", ",".join(_references(row)))
        response = unicodedata.normalize("NFKC", as_text("response", row["response"]))
        for alphabet in _ALPHABETS:
            if wanted := _choices(reference, alphabet):
                break
        else:
            raise RowError(
                FailureKind.INVALID_INPUT, "'reference' is no choice, such as B, 2 or イ."
            )
        if not (found := _choices(response, alphabet)):
            message = "The response names no choice in {rows}, which scored 0. Ask for 'Answer: B'."
            note("no_choice", message, example=response[-80:])
        return Score(found == wanted, {"label": ",".join(sorted(found))})


def _choices(text: str, alphabet: str) -> set[str]:
    """What a text picks: by being it, by a last "Answer: B", or by starting "B) ..."."""
    one = rf"(?<![A-Za-z0-9ァ-ー]){alphabet}(?![A-Za-z0-9ァ-ー]|\.\d|'\w)"
    several = rf"({one}(?:{_AND}{one})*+)"
    text = re.sub(rf"{one}{_DENIED}くて?[、,\s]?|not {one},? but |\\text(?:bf)?(?=\{{)", "", text)
    text = re.sub(r"\([a-j]\)", lambda letter: letter[0].upper(), text)
    alone = re.fullmatch(rf"\W{{0,9}}{several}\W{{0,9}}(?:番)?(?:です\W?)?", text.strip().upper())
    said = re.findall(rf"{_ANSWER_IS}{several}(?!{_NOT_PICKED})", text)
    said = said or re.findall(rf"{several}{_IS_RIGHT}", text)
    start = re.match(rf"[\s*(]{{0,9}}({one})[*]{{0,2}}(?:[).:]\s|\)|\n)", text)
    is_list = len(re.findall(rf"(?m)^[\s*(]{{0,9}}{one}[).:]", text)) > 1
    picked = alone[1] if alone else said[-1] if said else start[1] if start and not is_list else ""
    return set(re.findall(one, picked))


def _references(row: Row) -> list[str]:
    if isinstance(row["reference"], str):
        note_list_text("reference", row["reference"])
    return [
        as_text("reference", one) for one in references_in(row["reference"]) if not is_blank(one)
    ]


class Column(RowMetric):
    column: str = Field(min_length=1)
    scale: tuple[float, float] | None = None
    direction: Direction = "higher"

    @field_validator("scale")
    @classmethod
    def _rises(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("give the lowest value and then the highest, such as [0, 1].")
        return scale

    @property
    def traits(self) -> Traits:
        about = "A score that the data already holds: a number, or true or false."
        return Traits(about, (self.column,), scale=self.scale, direction=self.direction)

    def score_row(self, row: Row) -> float:
        if is_blank(value := row[self.column]):
            raise missing(self.column)
        text = as_label(value).strip().casefold()
        number = PASS_FAIL.get(text, as_float(value))
        if text.endswith(("%", "\uff05")) and (percent := as_float(text[:-1])) is not None:
            number = percent if self.scale and self.scale[1] == 100 else percent / 100
        if number is None or (self.scale and not self.scale[0] <= number <= self.scale[1]):
            wanted = "a number" + (" from {:g} to {:g}".format(*self.scale) if self.scale else "")
            raise RowError(
                FailureKind.INVALID_INPUT,
                f"'{self.column}' is {as_label(value)[:80]!r}, not {wanted}.",
            )
        return number


METRICS: dict[str, type[Metric]] = {
    "numeric_match": NumericMatch,
    "choice_match": ChoiceMatch,
    "column": Column,
}
