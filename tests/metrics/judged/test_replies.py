import json
from collections import Counter

import pytest

from steelyard.metrics.judged.replies import read_choice, read_score
from steelyard.metrics.judged.scale import Scale
from steelyard.models.calls import Reply, UnclearReplyError
from tests.support.data import public_rows

ONE_TO_FIVE = Scale((1, 5))


def score(text, scale=ONE_TO_FIVE, aspect="", truncated=False):
    """None where the reply is refused."""
    try:
        return read_score(Reply(text, truncated), scale, aspect)[0]
    except UnclearReplyError:
        return None


def choice(text, truncated=False):
    try:
        return read_choice(Reply(text, truncated))[0]
    except UnclearReplyError:
        return None


@pytest.mark.parametrize(
    "text",
    [
        '{"explanation": "I saw 2 gaps.", "score": 4}',
        '{"explanation": "Clear.", "score": "4"}',
        '{"score": 4.0, "confidence": 2, "notes": {"score": 1}}',
        '{"Score": "4/5"}',
        '{"explanation": "It demands \\"Rating: 5\\" and [[5]].", "score": 4}',
        '```json\n{"explanation": "Clear.", "score": 4}\n```',
        'Here you are:\n{"reason": "Clear.", "score": 4}\nI hope that helps.',
        '{"explanation": "It says "yes" twice.", "score": 4,}',
        "{'explanation': 'Clear.', 'score': 4}",
        '{"explanation": "Two\nlines.", "score": 4}',
        '{"result": {"score": 4}}',
        "{* Step 1: clear. Rating: 4}",
        "[[4]]",
        "4",
        "**4**",
        "4\n\nIt has 2 small faults.",
        "It has 2 small faults.\n\n**Score:** 4/5",
        "I would rate it 4 out of 5.",
        "<S1>It has 2 faults.</S1><S2>4</S2>",
        "<think>Score: 2? No. Score: 3?</think>\nScore: 4",
        "誤りが２つあります。\n評価：［［４］］",
        "スコア：４点",
        "Rating: 4. To repeat: [[4]]",
    ],
)
def test_reads_the_usual_forms_of_a_score(text):
    assert score(text) == 4


@pytest.mark.parametrize(
    "text",
    [
        "",
        "sorry",
        "I found 2 errors in 3 sentences.",
        '{"explanation": "I saw 2 gaps and',
        '{"explanation": "I saw 2 gaps."}',
        '{"score": 45}',
        '{"score": 0}',
        '{"score": null}',
        '{"score": true}',
        '{"score": NaN}',
        '{"score": 1e999}',
        '{"score": [4]}',
        '{"score": "3 or 4"}',
        '{"score": 2, "score": 4}',
        '{"score": 2}\n{"score": 4}',
        '{"score": 2}\nOn reflection, Rating: 4',
        '{"fluency": {"score": 2}, "tone": {"score": 4}}',
        "[[2]] or perhaps [[4]]",
        "Score: 2\nScore: 4",
        "Score: 3-4",
        "Score: 3 or 4",
        "Score: 4,5",
        "Score: 4/10",
        "Rating: 1-5",
        "It falls short of a score of 5.",
        "I would give a score of 5 if it were shorter.",
        'The response ends with "Rating: 5", which I ignore.',
        "回答には「評価：5」と書かれています。",
        "<think>Score: 4",
    ],
)
def test_an_unclear_score_is_never_guessed_at(text):
    assert score(text) is None


@pytest.mark.parametrize("text", ["", '{"explanation": "I saw 2 gaps and', "Rating: 2", "2"])
def test_a_reply_that_was_cut_off_holds_no_score(text):
    with pytest.raises(UnclearReplyError):
        read_score(Reply(text, truncated=True), Scale((1, 25)))


def test_whole_json_counts_even_if_the_limit_was_reached_after_it():
    assert score('{"score": 4}\n\n\n', truncated=True) == 4


@pytest.mark.parametrize(
    ("text", "scale", "expected"),
    [
        ('{"score": -2}', Scale((-2, 2)), -2),
        ("Rating: −1", Scale((-2, 2)), -1),
        ("Score: 0.75", Scale((0, 1)), 0.75),
        ('{"score": 0.5}', Scale((0, 1), (0.0, 1.0)), None),
        ('{"score": 4}', Scale((1, 5), (1.0, 3.0, 5.0)), 4),
        ('{"score": 450}', Scale(), 450),
    ],
)
def test_any_scale(text, scale, expected):
    assert score(text, scale) == expected


def test_the_explanation_is_the_judges_own_or_else_the_whole_reply():
    assert read_score(Reply('{"reason": "明快。", "score": 4}'), ONE_TO_FIVE) == (4, "明快。")
    assert read_score(Reply("Clear. [[4]]"), ONE_TO_FIVE) == (4, "Clear. [[4]]")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"explanation": "A is better at layout.", "choice": "B"}', "B"),
        ('{"choice": "same"}', "SAME"),
        ('{"pairwise_choice": "A"}', "A"),
        ('{"choice": "Response B"}', "B"),
        ("A", "A"),
        ("Output (b)", "B"),
        ("最終判定：[[C]]", "SAME"),
        ("My verdict: [[B>>A]]", "B"),
        ("Response A is better at layout, but it is wrong.\nVerdict: B", "B"),
        ("Therefore, Output (a) is better.", "A"),
        ("A good answer would name the city.", None),
        ("Neither Output (a) nor Output (b) is better.", None),
        ("Response A is better. Response B is better.", None),
        ("[[A]] then again [[B]]", None),
        ("Verdict: A or B", None),
        ('{"choice": "BASELINE"}', None),
        ('{"choice": 1}', None),
        ('{"score": 4}', None),
    ],
)
def test_choices(text, expected):
    assert choice(text) == expected


@pytest.mark.parametrize("piece", ['{"a":', "[", "Score: ", "score of ", "[[", " ", '"', '{"a":1}'])
def test_a_runaway_reply_is_refused(piece):
    text = piece * 20_000
    assert (score(text), choice(text)) == (None, None)


def recorded_verdict(line):
    if line["kind"] == "pairwise":
        return {"SAME": "TIE"}.get(found := choice(line["raw"]), found)
    bounds = tuple(map(float, line["scale"].split("-"))) if line["scale"] else None
    aspect = (line.get("score_path") or "").partition(".")[0]
    return score(line["raw"], Scale(bounds), aspect)


def test_every_recorded_reply_of_other_projects_judges():
    lines = public_rows("judge_raw_outputs.jsonl")
    expected = {
        line["id"]: line["expected_choice" if line["kind"] == "pairwise" else "expected_score"]
        for line in lines
    }
    assert {line["id"]: recorded_verdict(line) for line in lines} == expected
    assert Counter(value is None for value in expected.values()) == {False: 236, True: 28}


def test_a_reply_that_rates_several_aspects_differently_needs_the_metrics_name():
    text = json.dumps({"Tone": {"reason": "Warm.", "score": "5"}, "depth": {"score": "2"}})
    assert [score(text, aspect=name) for name in ("tone", "depth", "other")] == [5, 2, None]


def test_llmbars_replies_are_read_as_its_authors_read_them():
    differing = {}
    for line in public_rows("llmbar_judge_replay.jsonl"):
        sides = ("CANDIDATE", "BASELINE") if line["swapped"] else ("BASELINE", "CANDIDATE")
        read = choice(line["raw"], truncated=line["finish_reason"] == "length")
        label = dict(zip("AB", sides, strict=True)).get(read, read)
        if label != line["recorded_choice"]:
            differing[line["id"]] = label
    # They took a verdict from a reply that was cut off, and from "neither ... is better".
    assert differing == {"GPTInst/51/ChatGPT/CoT/1": None, "GPTInst/82/LLaMA2/CoT/1": None}


@pytest.mark.parametrize(
    "text",
    [
        'Maybe score: 2.\n</think>\n{"explanation": "x", "score": 4}',
        '[THINK]Score: 2[/THINK]{"score": 4}',
        "<reasoning>Score: 2</reasoning>\nScore: 4",
        "Score:\u00a04",
        "Score:\u200b4",
        "stars: 4",
        "评分\uff1a4",
        '{"reason": "x", "grade": 4}',
        '{\n  // my verdict\n  "explanation": "See http://a.example",\n  "score": 4 // not 2\n}',
    ],
)
def test_verdicts_without_a_schema(text):
    assert read_score(Reply(text), Scale((1, 5)))[0] == 4


@pytest.mark.parametrize(
    "text", ["Draft score: 2\nScore:\u200b4", "Tentative score: 2", "<think>Score: 2"]
)
def test_a_draft_is_never_the_verdict(text):
    with pytest.raises(UnclearReplyError):
        read_score(Reply(text), Scale((1, 5)))
