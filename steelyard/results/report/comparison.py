"""The report of a comparison."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from steelyard.results import findings
from steelyard.results.report.cases import changed_case
from steelyard.results.report.page import PageLimits, render
from steelyard.results.report.plots import Axis
from steelyard.storage.location import Location

_TONES = {"worse": "bad", "better": "good", "inconclusive": "plain"}


class Difference(NamedTuple):
    """A line of a table: one metric, overall or in a slice."""

    place: str
    metric: str
    test: Mapping[str, Any]

    @property
    def is_distance(self) -> bool:
        """Where nearer 0 is better, the verdict is on the distance from it."""
        return "distance_difference" in self.test

    @property
    def value(self) -> float | None:
        value: float | None = self.test["distance_difference" if self.is_distance else "difference"]
        return value

    @property
    def ends(self) -> list[float]:
        return self.test["distance_ci" if self.is_distance else "ci"] or []


def write_comparison_report(target: Location, comparison: Mapping[str, Any]) -> None:
    metrics = comparison["metrics"]
    overall = [Difference("", name, test) for name, test in metrics.items()]
    sliced = [Difference(*entry) for entry in findings.slice_tests(comparison)]
    title, basis = findings.conclusion(comparison)

    def content(room: PageLimits) -> dict[str, Any]:
        marks: dict[str, list[float | None]] = {name: [] for name in metrics}
        for line in overall + sliced[: room.lines]:
            marks[line.metric] += [line.value, *line.ends]
        cases = {
            name: [
                changed_case(kind, change)
                for kind, changes in own["changed_most"].items()
                for change in changes[: (room.rows + 1) // 2]
            ]
            for name, own in metrics.items()
        }
        return {
            "comparison": comparison,
            "title": title.removesuffix("."),
            "basis": basis,
            "tones": _TONES,
            "overall": overall,
            "sliced": sliced,
            "axes": {name: Axis.around_zero(own) for name, own in marks.items()},
            "cases": {name: own for name, own in cases.items() if own},
        }

    target.write(render("comparison.html", content))
