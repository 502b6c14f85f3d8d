"""From two runs' paired rows to a difference and a verdict for each metric and slice."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from steelyard.metrics.base import Traits
from steelyard.results.aggregation.slicing import SliceBreakdowns
from steelyard.results.aggregation.tally import oriented
from steelyard.results.comparison.changed_rows import ChangedRows
from steelyard.results.comparison.pairing import ABSENT, PairedRows
from steelyard.stats import paired
from steelyard.stats.breakdown import Group, Series
from steelyard.stats.estimates import Sample
from steelyard.stats.exact import Floats
from steelyard.stats.intervals import CONFIDENCE, Interval

Comparison = dict[str, Any]

_ROUNDING = 1e-12
"""Scores within this share of each other are equal: machines round differently."""
_ROW_COUNTS = ("both", "only_baseline", "only_candidate")
_METRIC_COUNTS = ("improved", "worsened", "only_baseline", "only_candidate", "lost", "recovered")


def paired_tests(
    rows: Iterable[PairedRows], traits: Mapping[str, Traits], changes: ChangedRows
) -> Comparison:
    """Test each metric, overall and in each slice. `changes` is shown every pair too."""
    sliced = SliceBreakdowns()
    for pairs in rows:
        _count(pairs, traits, changes)
        sliced.merge(SliceBreakdowns.of(pairs.groups))

    def of(group: Group) -> Comparison:
        rows = dict.fromkeys(_ROW_COUNTS, 0) | group.counts(())
        return {"rows": rows, "metrics": {n: _tested(group, n, own) for n, own in traits.items()}}

    overall = of(sliced.overall)
    slices: Comparison = {}
    by_slice = []
    for column, value, group in sliced.slices():
        own = slices.setdefault(column, {})[value] = of(group)
        # A slice of all the rows asks nothing new, so it neither pays nor costs a correction.
        if own["rows"] == overall["rows"]:
            own["metrics"] = overall["metrics"]
        else:
            by_slice += own["metrics"].values()
    tests = _correct_for_multiple_tests([list(overall["metrics"].values()), by_slice])
    # With nothing to test, a candidate that failed on every row would pass.
    for own in overall["metrics"].values():
        if own["lost"] and not (own["pairs"] or own["recovered"]):
            own["verdict"] = "worse"
    verdicts = {test["verdict"] for test in (*tests, *overall["metrics"].values())}
    return {
        "verdict": next((own for own in ("worse", "better") if own in verdicts), "inconclusive"),
        "comparisons": len(tests),
        "rows": overall["rows"],
        "metrics": {name: dict(own) for name, own in overall["metrics"].items()},
        "slices": slices,
    }


def _difference(after: Floats, before: Floats) -> Floats:
    difference = after - before
    difference[np.abs(difference) <= _ROUNDING * np.abs(before)] = 0
    return difference


def _count(pairs: PairedRows, traits: Mapping[str, Traits], changes: ChangedRows) -> None:
    """Add some pairs' counts and means to their groups."""
    in_old, in_new = (
        pairs.baseline.addresses[:, 0] != ABSENT,
        pairs.candidate.addresses[:, 0] != ABSENT,
    )
    present = (in_old & in_new, ~in_new, ~in_old)
    for groups in pairs.groups.values():
        groups.add_counts((), dict(zip(_ROW_COUNTS, present, strict=True)))
    for index, (name, own) in enumerate(traits.items()):
        old, new = pairs.baseline.values[:, index], pairs.candidate.values[:, index]
        no_old, no_new = np.isnan(old), np.isnan(new)
        only_old, only_new = no_new & ~no_old, no_old & ~no_new
        lost = only_old & in_new
        gains = _difference(oriented(new, own.direction), oriented(old, own.direction))
        changes.add(name, pairs, gains, lost)
        marks = (gains > 0, gains < 0, only_old, only_new, lost, only_new & in_old)
        means = {
            "baseline": np.where(no_new, np.nan, old),
            "candidate": np.where(no_old, np.nan, new),
            "difference": _difference(new, old),
        }
        if own.direction == "zero":
            means["distance"] = -gains
        if own.scale:
            worst = oriented(np.array(own.scale, np.float64), own.direction).min()
            means["worst_gain"] = np.where(lost, worst - oriented(old, own.direction), gains)
        series = {key: Series(values) for key, values in means.items()}
        for groups in pairs.groups.values():
            groups.add_counts((name,), dict(zip(_METRIC_COUNTS, marks, strict=True)))
            for key, values in series.items():
                groups.add_mean((name, key), values)


def _tested(group: Group, name: str, traits: Traits) -> Comparison:
    counts = dict.fromkeys(_METRIC_COUNTS, 0) | group.counts((name,))
    old, new, difference, distance, worst = (
        group.sample((name, key))
        for key in ("baseline", "candidate", "difference", "distance", "worst_gain")
    )
    width = traits.scale and traits.scale[1] - traits.scale[0]
    found: Comparison = {
        "pairs": difference.count if difference else 0,
        "baseline": old and old.mean,
        "candidate": new and new.mean,
        "difference": difference and difference.mean,
        "ci": difference and paired.paired_interval(difference, width),
    }
    tested = distance or difference
    changed = counts["improved"] + counts["worsened"]
    p_value = tested and paired.paired_p_value(tested, changed)
    if traits.direction == "zero":
        found["distance_difference"] = distance and distance.mean
        found["distance_ci"] = distance and paired.paired_interval(distance, width)
    elif p_value is not None and _is_pass_fail(old, traits) and _is_pass_fail(new, traits):
        found["ci"], p_value = _pass_fail(counts, found["pairs"], traits)
    gain = (tested.mean if tested else 0) * (1 if traits.direction == "higher" else -1)
    # A gain may come from failing on the rows that would have scored badly.
    in_doubt = bool(gain > 0 and worst and worst.mean <= 0)
    verdict = "worse" if gain < 0 else "better" if gain > 0 and not in_doubt else "inconclusive"
    found |= {"p_value": None, "uncorrected_p_value": p_value, "verdict": verdict}
    return found | counts | {"gain_in_doubt": in_doubt}


def _is_pass_fail(sample: Sample | None, traits: Traits) -> bool:
    return bool(sample and not sample.clusters and sample.is_rate(*(traits.scale or (0, 1))))


def _pass_fail(counts: Mapping[str, int], pairs: int, traits: Traits) -> tuple[Interval, float]:
    rose, fell = counts["improved"], counts["worsened"]
    if traits.direction == "lower":
        rose, fell = fell, rose
    low, high = traits.scale or (0, 1)
    ends = [end * (high - low) for end in paired.pass_fail_interval(rose, fell, pairs)]
    return ends, paired.pass_fail_p_value(rose, fell)


def _correct_for_multiple_tests(families: list[list[Comparison]]) -> list[Comparison]:
    """Correct the p-values, and keep only the verdicts that they bear out. Gives those tested.

    The overall tests and the slices' share the risk of a false alarm equally, so that a thousand
    slices do not drown the main question.
    """
    tested = [
        [own for own in tests if own["uncorrected_p_value"] is not None] for tests in families
    ]
    shares = sum(map(bool, tested))
    for tests in tested:
        p_values = paired.holm([own["uncorrected_p_value"] for own in tests])
        for own, p_value in zip(tests, p_values, strict=True):
            own["p_value"] = min(p_value * shares, 1.0)
    for own in (own for tests in families for own in tests):
        if own["p_value"] is None or own["p_value"] >= 1 - CONFIDENCE:
            own["verdict"] = "inconclusive"
    return [own for tests in tested for own in tests]
