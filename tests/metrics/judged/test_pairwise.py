import pytest

from steelyard.core.errors import JobError
from steelyard.models.calls import Reply
from tests.support.judge_server import verdict
from tests.support.judging import judged, requests_for, said, score_of

TEMPLATE = {
    "name": "better",
    "type": "pairwise",
    "template": "A: {baseline_model_response}\nB: {response}\nWhich is better?",
}
RUBRIC = {
    "name": "warmer",
    "type": "pairwise",
    "criteria": {"Warmth": "It is kind."},
    "rating_rubric": {"A": "A is warmer.", "SAME": "Neither is.", "B": "B is warmer."},
}
ROW = {"baseline_model_response": "OLD", "response": "NEW"}


def outcome(choices, **judge):
    score = score_of(judged(TEMPLATE, **judge), *map(verdict, choices.split()))
    return score.value, score.details["label"], score.details.get("consistent")


@pytest.mark.parametrize("block", [TEMPLATE, RUBRIC])
def test_the_baseline_is_a_first_and_then_b(block):
    texts = map(said, requests_for(judged(block, samples=2), ROW))
    assert [text.index("OLD") < text.index("NEW") for text in texts] == [True, True, False, False]


def test_samples_of_one_order_are_told_apart():
    requests = requests_for(judged(TEMPLATE, samples=2), ROW)
    assert [request.sample for request in requests] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ("B A", (1, "CANDIDATE", True)),
        ("A B", (0, "BASELINE", True)),
        ("SAME SAME", (0.5, "TIE", True)),
        ("A A", (0.5, "TIE", False)),
        ("B B", (0.5, "TIE", False)),
        ("B SAME", (0.5, "TIE", False)),
    ],
)
def test_verdicts_are_unflipped_and_equal_counts_tie(choices, expected):
    assert outcome(choices) == expected


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ("B B A A A B", (1, "CANDIDATE", True)),
        ("A A A A B A", (0, "BASELINE", False)),
        ("A A A A A A", (0.5, "TIE", False)),
        ("B SAME SAME A SAME SAME", (0.5, "TIE", True)),
    ],
)
def test_samples_vote(choices, expected):
    assert outcome(choices, samples=3) == expected


def test_without_flipping_there_is_one_order_and_no_consistency():
    assert len(requests_for(judged(TEMPLATE, flip=False), ROW)) == 1
    assert outcome("A", flip=False) == (0, "BASELINE", None)
    assert outcome("B A B", flip=False, samples=3) == (1, "CANDIDATE", None)


def test_an_explanation_from_the_flipped_order_says_who_is_who():
    score = score_of(judged(TEMPLATE), verdict("B", "B wins."), verdict("SAME", "A is as good."))
    assert score.details["explanation"] == (
        "(Here A is the candidate and B the baseline.) A is as good."
    )


@pytest.mark.parametrize(
    ("shares_of_a", "label"),
    [((0.8, 0.9), "CANDIDATE"), ((0.9, 0.8), "BASELINE"), ((0.9, 0.9), "TIE")],
)
def test_the_local_judges_leaning_to_a_cancels_out(shares_of_a, label):
    metric = judged(TEMPLATE, provider="local")
    replies = [Reply("A", probabilities={"A": share, "B": 1 - share}) for share in shares_of_a]
    assert metric.combine(list(map(metric.read, replies))).details["label"] == label


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"template": "Is {response} good?"}, "must show {baseline_model_response}"),
        ({"template": "A: {response}\nB: {baseline_model_response}"}, "reverse every result"),
        ({"template": "回答A：{response}\n回答B：{baseline_model_response}"}, "reverse every"),
        (RUBRIC | {"template": None, "rating_rubric": {1: "Bad", 2: "Good"}}, "A, SAME and B"),
    ],
)
def test_a_prompt_that_would_mislead_is_refused(change, message):
    with pytest.raises(JobError, match=message):
        judged(TEMPLATE | change)
