"""Slips in a mapping or a prompt, which would otherwise score the wrong text."""

import pytest

from steelyard import JobError
from steelyard.transforms import Evaluate
from tests.support.jobs import TONE, evaluate, scores

ROWS = [{"answer": "a", "other": "b", "Ground Truth": "a", "meta": {"team": "x"}}]
RUBRIC = {"name": "tone", "rating_rubric": {"0": "No.", "1": "Yes."}}


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (TONE | {"template": "{response} {Ground Truth}"}, r"Write \{ground_truth\}"),
        (TONE | {"template": "{other} { response }"}, r"Write \{response\}"),
        (TONE | {"template": "{response} {meta.team}"}, "Map it to a plain name"),
        (RUBRIC | {"criteria": "It suits {other}."}, "add it to input_variables"),
    ],
)
def test_a_column_in_braces_is_never_sent_unfilled(server, tmp_path, metric, message):
    with pytest.raises(JobError, match=f"unfilled.*{message}"):
        evaluate(ROWS, tmp_path, [metric], judge=server.judge())
    assert server.calls == []


def test_nor_is_it_in_a_prompt_for_generating(server, tmp_path):
    generate = {"model": server.judge(), "prompt_template": "{other} {Ground Truth}"}
    with pytest.raises(JobError, match=r"Generating would send \{Ground Truth\} unfilled"):
        evaluate(ROWS, tmp_path, [], generate=generate)


def test_other_braces_stay_text(server, tmp_path):
    template = '{response} {"other": 3} {any thing} score=2'
    result = evaluate(ROWS, tmp_path, [TONE | {"template": template}], judge=server.judge())
    assert scores(result) == [2]
    assert 'a {"other": 3} {any thing}' in server.calls[0].prompt


@pytest.mark.parametrize("field", ["responce", "Response"])
def test_a_mistyped_field_is_refused(tmp_path, field):
    message = f"'{field}', which nothing reads. Did you mean 'response'"
    with pytest.raises(JobError, match=message):
        evaluate(ROWS, tmp_path, ["f1"], columns={field: "other"})
    with pytest.raises(JobError, match=message):
        evaluate(ROWS, tmp_path, [{"type": "f1", "columns": {field: "other"}}])
    with pytest.raises(JobError, match=message):
        Evaluate(["f1"], columns={field: "other"})


def test_a_mapping_may_hold_the_fields_of_other_metrics(tmp_path):
    columns = {"context": "other", "response_b": "other"}
    assert scores(evaluate(ROWS, tmp_path, ["exact_match"], columns=columns), "exact_match") == [1]
