import pytest

from steelyard.core.errors import JobError
from steelyard.metrics.judged.claims import MOST_CLAIMS, MOST_SENTENCES_SHOWN, SourceText, claims
from steelyard.models.calls import Reply
from tests.support.judging import judged, requests_for

OPENS, TYRE = "The shop opens at nine on Monday.", "A new tyre costs thirty pounds."
FILLER = "The bells ring out over the town. " * 20
SHORT_FORM = {"prompt": "{context} {response}", "labels": {"yes": 1, "no": 0}}
OWN = {"template": "{context} {response}", "short_form": SHORT_FORM | {"claims_against": "context"}}


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (f"{OPENS} {TYRE}", [OPENS, TYRE]),
        (f"Yes. {OPENS}\n\n{TYRE} Thanks!", [f"Yes. {OPENS}", f"{TYRE} Thanks!"]),
        (
            "店は九時に開きます。タイヤは三千円です。",
            ["店は九時に開きます。", "タイヤは三千円です。"],
        ),
        ("Nine.", ["Nine."]),
        (" ", [""]),
    ],
)
def test_a_claim_is_a_sentence_long_enough_to_check(response, expected):
    assert claims(response) == expected


def test_a_long_response_makes_few_claims_and_loses_no_sentence():
    response = " ".join(f"The shop has {n} bicycles." for n in range(205))
    assert MOST_CLAIMS / 2 < len(claims(response)) <= MOST_CLAIMS
    assert " ".join(claims(response)) == response


@pytest.mark.parametrize(
    ("claim", "evidence"),
    [
        ("The shop opens at ten.", OPENS),
        ("A tyre costs thirty pounds on Monday.", f"{OPENS} {TYRE}"),
        ("タイヤは五千円です", "タイヤは三千円です。"),
        ("", "The bells ring out over the town."),
    ],
)
def test_a_long_source_gives_the_sentences_that_cover_the_claim(claim, evidence):
    source = f"{FILLER}{OPENS} {FILLER}{TYRE} 店は九時に開く。タイヤは三千円です。"
    assert SourceText(source).evidence(claim) == evidence


def test_a_short_source_is_shown_whole_and_a_long_one_never():
    assert SourceText(f"{OPENS}\n{TYRE}").evidence(TYRE) == f"{OPENS}\n{TYRE}"
    text = " ".join(f"Item {n} is here." for n in range(100))
    assert SourceText(text).evidence(text).count("Item") == MOST_SENTENCES_SHOWN


def test_a_hosted_judge_sees_the_row_whole():
    row = {"context": FILLER + OPENS, "response": f"{OPENS} {TYRE}"}
    (request,) = requests_for(judged("groundedness"), row)
    assert all(text in request.messages[-1].content for text in row.values())


@pytest.mark.parametrize(("direction", "value", "at"), [("higher", 0.25, 2), ("lower", 0.75, 3)])
def test_the_worst_claim_counts(direction, value, at):
    metric = judged(OWN | {"direction": direction}, provider="local")
    replies = [Reply("", probabilities={"yes": p, "no": 1 - p}) for p in (0.5, 0.25, 0.75)]
    score = metric.combine(list(map(metric.read, replies)))
    assert score.value == value
    assert score.details["explanation"].startswith(f"Claim {at} of 3 is the weakest.")


@pytest.mark.parametrize("field", ["source", "response"])
def test_the_source_must_be_another_input(field):
    with pytest.raises(JobError, match="claims_against needs"):
        judged(OWN | {"short_form": SHORT_FORM | {"claims_against": field}})
