"""Small judged jobs, run in this process against the loopback judge."""

import steelyard

TONE = {"name": "tone", "type": "pointwise", "scale": [1, 5], "template": "Rate {response}"}


def graded_rows(count, start=0):
    """Rows that tell the loopback judge their own score."""
    numbers = range(start, start + count)
    return [{"id": n, "response": f"row {n} score={n % 5 + 1}"} for n in numbers]


def right_scores(count):
    return [n % 5 + 1 for n in range(count)]


def evaluate(dataset, output, metrics=(TONE,), **settings):
    return steelyard.evaluate(dataset, list(metrics), output=output, progress=False, **settings)


def scores(result, metric="tone"):
    """Each row's value, or the kind of its failure."""
    own = (row["scores"][metric] for row in result.rows())
    return [score["failure"]["kind"] if "failure" in score else score["value"] for score in own]


def in_turn(*answers):
    """An answer for the loopback judge: these in order, and the last from then on."""
    left = list(answers)
    return lambda call: left.pop(0) if len(left) > 1 else left[0]


def notes(result):
    """Each note's message, by its kind."""
    return {note["kind"]: note["message"] for note in result.summary["notes"]}
