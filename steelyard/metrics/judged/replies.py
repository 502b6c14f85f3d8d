"""The verdict in a judge's reply. A reply that leaves any doubt is refused, never guessed at."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from steelyard.core.conversation.tags import split_thinking
from steelyard.metrics.judged import prose
from steelyard.metrics.judged.prose import Mention
from steelyard.metrics.judged.scale import Scale
from steelyard.models.calls import Reply, UnclearReplyError

T = TypeVar("T")

# Each try at decoding may read to the reply's end, so a cap on tries keeps reading linear.
MOST_OBJECTS = 32
EXPLANATION_KEYS = ("explanation", "reason", "reasoning", "rationale")
SCORE_KEYS = ("score", "rating", "grade", "stars", "評価", "スコア", "点数", "评分")
CHOICE_KEYS = ("choice", "pairwise_choice", "verdict", "winner")

_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|(?<!:)//[^\n]*+|/\*[^*]{0,400}+\*/')
_STATED_TOP = re.compile(
    r'"(?:max_score|out_of)"\s{0,9}:\s{0,9}(\d{1,6})|点[(\uff08](\d{1,6})点満点'
)
_OBJECT_START = re.compile(
    r"""\{\s{0,200}(?://[^\n]{0,200}\s{1,200})?["'][^"'\n]{1,80}["']\s{0,9}:"""
)


class _Object(NamedTuple):
    """A JSON object as pairs, since a key that comes twice may hold two verdicts."""

    pairs: list[tuple[str, Any]]

    def under(self, keys: Sequence[str]) -> list[Any]:
        """The values of the first of these keys that it has."""
        found = ([value for key, value in self.pairs if key.lower() == wanted] for wanted in keys)
        return next(filter(None, found), [])


_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_int=float, strict=False)


def read_score(reply: Reply, scale: Scale, aspect: str = "") -> tuple[float, str]:
    """The score and its explanation. `aspect` picks from a reply that rates several by name."""
    top = scale.bounds[1] if scale.bounds else None
    score, explanation = _read(reply, SCORE_KEYS, aspect, lambda text: prose.scores(text, top))
    stated = _STATED_TOP.search(reply.text)
    if stated and top is not None and float(stated[1] or stated[2]) != top:
        raise UnclearReplyError(f"The score is on another scale than {scale}.")
    if not scale.holds(score):
        raise UnclearReplyError(f"The score {score:g} is not {scale}.")
    return score, explanation


def read_choice(reply: Reply, aspect: str = "") -> tuple[str, str]:
    """`A`, `B` or `SAME`, and its explanation."""
    return _read(reply, CHOICE_KEYS, aspect, prose.choices)


def _read(
    reply: Reply, keys: Sequence[str], aspect: str, find: Callable[[str], list[Mention[T]]]
) -> tuple[T, str]:
    text = split_thinking(reply.text)[0].strip()
    objects, around, broken = _split(text)
    if broken:
        objects, around, broken = _split(_COMMENT.sub(lambda match: match[1] or "", text))
    if reply.truncated and (broken or around.strip() or not objects):
        raise UnclearReplyError("The reply was cut off.")
    holders = [holder for one in objects for holder in _holders(one, keys, aspect)]
    values = [value for holder in holders for value in holder.under(keys)]
    if broken:
        values += _values_in_broken_json(broken, keys[0])
    mentions = [_alone(value, keys[0], find) for value in values] + find(around)
    verdicts = list(dict.fromkeys(mention.verdict for mention in mentions))
    if len(verdicts) > 1:
        raise UnclearReplyError("The reply holds several different verdicts.")
    if not any(mention.firm for mention in mentions):
        raise UnclearReplyError(f"The reply holds no clear {keys[0]}.")
    reasons = (reason for holder in holders for reason in holder.under(EXPLANATION_KEYS))
    return verdicts[0], next((reason for reason in reasons if isinstance(reason, str)), text)


def _split(text: str) -> tuple[list[_Object], str, str]:
    """The JSON objects in a text, the prose around them, and the rest from one that is broken."""
    objects: list[_Object] = []
    around = []
    position = 0
    while start := _OBJECT_START.search(text, position):
        if len(objects) == MOST_OBJECTS:
            raise UnclearReplyError("The reply is a long series of JSON objects.")
        around.append(text[position : start.start()])
        try:
            found, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            end = text.rfind("}") + 1
            if end <= start.start():
                raise UnclearReplyError("The reply's JSON is not complete.") from None
            return objects, "\n".join([*around, text[end:]]), text[start.start() : end]
        objects.append(found)
    return objects, "\n".join([*around, text[position:]]), ""


def _holders(found: _Object, keys: Sequence[str], aspect: str) -> list[_Object]:
    """The objects whose verdict counts: this one, or else those one level inside it."""
    if found.under(keys):
        return [found]
    inner = found.under([aspect.lower()]) or [value for _, value in found.pairs]
    return [value for value in inner if isinstance(value, _Object)]


def _values_in_broken_json(text: str, key: str) -> list[str]:
    """Models leave quotes unescaped and commas trailing. The key that was asked for still shows."""
    pattern = rf"""["']{key}["']\s{{0,9}}:([^,}}]{{0,40}}(?:,\d)?)"""
    values = re.findall(pattern, text, re.IGNORECASE)
    if not values:
        raise UnclearReplyError(f"The reply's JSON is broken, and holds no {key}.")
    return values


def _alone(value: Any, key: str, find: Callable[[str], list[Mention[T]]]) -> Mention[T]:
    """A JSON value as a verdict. It is read as a labelled line, so "4" and "4/5" are both 4."""
    if isinstance(value, str | float):
        mentions = find(f"{key}: {str(value).strip()}")
        if len({mention.verdict for mention in mentions}) == 1 and mentions[0].firm:
            return mentions[0]
    raise UnclearReplyError(f"The reply's {key} is not valid.")
