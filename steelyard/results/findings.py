"""What a summary or a comparison comes to, in the words that the terminal and the report share."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from steelyard.results.display import counted, interval, percent, shortened

STATUS_TITLES = {
    "passed": "Passed",
    "too_many_failures": "Too many rows failed",
    "gate_failed": "A gate failed",
}

_VERDICTS = ("worse", "better", "inconclusive")
_MOST_NAMED = 5


class FailureCause(NamedTuple):
    """A kind of failure, with the metrics that it struck alike."""

    kind: str
    rows: int
    example: str
    metrics: list[str]


class MetricTest(NamedTuple):
    """One metric's paired test, in a slice or (with `slice` empty) overall."""

    slice: str
    metric: str
    test: Mapping[str, Any]

    @property
    def is_distance(self) -> bool:
        """Whether nearer 0 is better, so that the verdict is on the distance from it."""
        return "distance_difference" in self.test

    @property
    def value(self) -> Any:
        return self.test["distance_difference" if self.is_distance else "difference"]

    @property
    def ends(self) -> list[float]:
        return self.test["distance_ci" if self.is_distance else "ci"] or []


def failure_causes(summary: Mapping[str, Any]) -> list[FailureCause]:
    """The causes of failed rows, commonest first. Metrics that failed alike share one."""
    causes: dict[tuple[str, int, str], list[str]] = {}
    for name, own in (summary.get("generation", {}) | summary["metrics"]).items():
        for kind, rows in own["failures"].items():
            causes.setdefault((kind, rows, own["failure_examples"][kind]), []).append(name)
    found = (FailureCause(*cause, names) for cause, names in causes.items())
    return sorted(found, key=lambda cause: -cause.rows)


def failure_caveat(metric: Mapping[str, Any]) -> str | None:
    """A sentence on what a metric's failed rows may hide, if anything."""
    if metric.get("filtered"):
        return (
            f"The judge's filter refused {counted(metric['filtered'], 'row')}, and refused rows "
            f"are the likeliest defects. Over all rows the defect rate is "
            f"{' to '.join(map(percent, metric['defect_rate_bounds']))}."
        )
    if metric["failed"] and metric["scored"] and metric["bounds"]:
        return f"With its failed rows, the mean could be {interval(metric['bounds'])}."
    return None


def failure_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    for kind, rows, example, names in failure_causes(summary):
        yield f"{', '.join(names)}: {counted(rows, 'row')} failed as {kind}. Example: {example}"
    for name, own in summary["metrics"].items():
        if caveat := failure_caveat(own):
            yield f"{name}: {caveat}"


def note_lines(summary: Mapping[str, Any]) -> list[str]:
    return [f"Note: {note['message']}" for note in summary.get("notes", ())]


def slice_tests(comparison: Mapping[str, Any]) -> list[MetricTest]:
    """The slices' tests: worse, better, then the rest, each clearest first."""

    def reading_order(entry: MetricTest) -> tuple[int, float]:
        p_value = entry.test["uncorrected_p_value"]
        return _VERDICTS.index(entry.test["verdict"]), 2 if p_value is None else p_value

    found = (
        MetricTest(f"{column}={shortened(value)}", name, test)
        for column, values in comparison["slices"].items()
        for value, own in values.items()
        if own["rows"] != comparison["rows"]
        for name, test in own["metrics"].items()
    )
    return sorted(found, key=reading_order)


def conclusion(comparison: Mapping[str, Any]) -> tuple[str, str]:
    """A comparison's verdict, and what it rests on."""
    verdict = comparison["verdict"]
    basis = (
        f"{counted(comparison['rows']['both'], 'row')} in both runs; "
        f"p is corrected for {counted(comparison['comparisons'], 'comparison')}."
    )
    if verdict == "inconclusive":
        return "Inconclusive: the candidate is not shown to be better or worse.", basis
    overall = [name for name, own in comparison["metrics"].items() if own["verdict"] == verdict]
    named = overall + [
        f"{name} for {where}"
        for where, name, test in slice_tests(comparison)
        if test["verdict"] == verdict and name not in overall
    ]
    more = f" and {len(named) - _MOST_NAMED:,} more" if named[_MOST_NAMED:] else ""
    return f"The candidate is {verdict} on {', '.join(named[:_MOST_NAMED])}{more}.", basis
