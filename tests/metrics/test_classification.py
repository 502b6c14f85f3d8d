import pytest

from steelyard.metrics.checks.classification import METRICS
from tests.support.scoring import inputs_of


def score(response, reference, **options):
    metric = METRICS["classification"].parse({"name": "c", "type": "classification", **options})
    return metric.score(inputs_of([{"response": response, "reference": reference}]))


@pytest.mark.parametrize(
    ("response", "reference", "value", "label", "expected"),
    [
        ("spam", "spam", 1, "spam", "spam"),
        ("ham", "spam", 0, "ham", "spam"),
        (" spam\n", "spam\u3000", 1, "spam", "spam"),
        ("Spam", "spam", 0, "Spam", "spam"),
        ("ハ\u3099ク\u3099", "バグ", 1, "バグ", "バグ"),
        ("1", 1.0, 1, "1", "1"),
        (0, 0, 1, "0", "0"),
        ("false", False, 1, "false", "false"),
        ("", "spam", 0, "", "spam"),
        ("bug", ["", "billing", "bug"], 1, "bug", "bug"),
        ("other", [None, "billing", "bug"], 0, "other", "billing"),
        ({"role": "assistant", "content": "bug"}, "bug", 1, "bug", "bug"),
    ],
)
def test_labels(response, reference, value, label, expected):
    scores = score(response, reference)
    assert scores.values[0] == value
    assert scores.details[0] == {"label": label, "expected": expected}


def test_ignoring_case_gives_one_spelling_to_right_and_wrong_answers():
    assert score("ＳＰＡＭ", "Spam", ignore_case=True).values[0] == 1
    assert score("HAM", "Spam", ignore_case=True).details[0] == {"label": "ham", "expected": "spam"}


@pytest.mark.parametrize(
    ("response", "reference", "kind"),
    [
        (None, "a", "missing_input"),
        ("a", " ", "missing_input"),
        ("a", [], "missing_input"),
        (["a", "b"], "a", "invalid_input"),
        ("a", {"label": "a"}, "invalid_input"),
    ],
)
def test_a_row_without_labels_fails(response, reference, kind):
    assert score(response, reference).failures[0].kind == kind
