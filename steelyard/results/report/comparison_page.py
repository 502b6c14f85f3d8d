"""The report of a comparison."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from steelyard.results import findings
from steelyard.results.report.listed_rows import listed_change
from steelyard.results.report.page import PageLimits, render
from steelyard.results.report.plots import Axis
from steelyard.storage.location import Location

_TONES = {"worse": "bad", "better": "good", "inconclusive": "plain", None: "plain"}


def write_comparison_report(target: Location, comparison: Mapping[str, Any]) -> None:
    metrics = comparison["metrics"]
    overall = list(findings.each_test(metrics))
    sliced = findings.slice_tests(comparison)
    title, basis = findings.conclusion(comparison)

    def content(limits: PageLimits) -> dict[str, Any]:
        marks: dict[str, list[float | None]] = defaultdict(list)
        for line in overall + sliced[: limits.lines]:
            marks[line.metric] += [line.value, *line.ends]
        cases = {
            name: [
                listed_change(kind, change)
                for kind, changes in own["changed_most"].items()
                for change in changes[: (limits.rows + 1) // 2]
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
