"""Gates on a growing sample, by simulation. With -s it prints the manual's figures."""

import itertools
import os

import numpy as np
import pytest

from steelyard.metrics.text import METRICS
from steelyard.stats.sequential import BoundedMean, evidence_needed, rows_at
from tests.support.data import public_rows
from tests.support.scoring import inputs_of

TRIALS = int(os.environ.get("STEELYARD_TEST_TRIALS", "100"))
ROWS = 20_000


def decide(values, limit, scale, clusters=None, largest=1):
    """Whether the mean is found to be above the limit, or None, and the rows that it took."""
    for look in itertools.count():
        rows = min(rows_at(look) // largest * largest, len(values))
        units = None if clusters is None else clusters[:rows]
        mean, needed = (
            BoundedMean.of(values[:rows], units, scale, largest),
            evidence_needed(look, 1),
        )
        if mean.is_above(limit, needed) or mean.is_below(limit, needed):
            return mean.mean > limit, rows
        if rows == len(values):
            break
    return None, rows


CLUSTERS = np.arange(ROWS) // 20
CASES = {
    "ratings": (lambda rng: rng.integers(1, 6, ROWS), 3, (1, 5), {}),
    "rare defects": (lambda rng: rng.random(ROWS) < 0.002, 0.002, (0, 1), {}),
    "skewed": (lambda rng: rng.beta(0.1, 3.9, ROWS), 0.025, (0, 1), {}),
    "clusters": (
        lambda rng: rng.random(ROWS) < rng.beta(1, 3, ROWS)[CLUSTERS],
        0.25,
        (0, 1),
        {"clusters": CLUSTERS, "largest": 20},
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("gap", [-0.001, 0.001, 0.2])
@pytest.mark.slow
def test_wrong_decisions_are_rare(name, gap):
    draw, truth, scale, clusters = CASES[name]
    rngs = map(np.random.default_rng, range(TRIALS))
    found = [decide(draw(rng) * 1.0, truth * (1 + gap), scale, **clusters) for rng in rngs]
    wrong = np.mean([verdict == (gap > 0) for verdict, _ in found])
    undecided = np.mean([verdict is None for verdict, _ in found])
    median = np.median([rows for _, rows in found])
    print(f"\n{name}, {gap:+}: {wrong:.1%} wrong, {undecided:.0%} undecided, median {median:.0f}")
    assert wrong <= 0.05


def test_no_defect_in_a_small_sample_proves_no_low_rate():
    assert decide(np.zeros(ROWS), 0.001, (0, 1))[1] > np.log(20) / 0.001


@pytest.mark.parametrize(
    ("file", "scale"), [("summeval.jsonl", (1, 5)), ("wmt22_de-en.jsonl", (0, 1))]
)
def test_calls_saved_on_real_scores(file, scale):
    rows, chrf = public_rows(file), METRICS["chrf"](name="chrf", type="chrf")
    values = (
        chrf.score(inputs_of(rows)).values
        if "wmt" in file
        else np.array([row["human_coherence"] for row in rows])
    )
    limit = values.mean() - 0.05 * (scale[1] - scale[0])
    found = [
        decide(np.random.default_rng(n).permutation(values), limit, scale) for n in range(TRIALS)
    ]
    saved = 1 - np.mean([rows for _, rows in found]) / len(values)
    print(f"\n{file}: {saved:.0%} of {len(values)} calls saved")
    assert saved > 0.3
    assert not any(verdict is False for verdict, _ in found)
