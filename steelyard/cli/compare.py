"""`steelyard compare`: is the candidate better or worse than the baseline, and where?"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steelyard.cli.terminal import JsonFlag, print_json, stderr, stdout
from steelyard.core.terminal import say
from steelyard.results.display import Grid, interval, number, p_value, shortened
from steelyard.results.findings import conclusion, slice_tests

if TYPE_CHECKING:
    from rich.console import Console

WORSE_EXIT_CODE = 4

_ROWS_SHOWN = 3
_FEWEST_SLICES_SHOWN = 6
_STYLES = {"worse": "bold red", "better": "bold green", "inconclusive": "bold"}
_COLUMNS = ["Pairs", "Baseline", "Candidate", "Difference", "95% interval", "p", "Verdict"]


def compare(
    baseline: Annotated[str, typer.Argument(metavar="BASELINE_RUN", help="A run's folder.")],
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE_RUN", help="A run's folder.")],
    metric: Annotated[
        list[str] | None, typer.Option(help="Compare only this metric. Repeatable.")
    ] = None,
    slices: Annotated[
        list[str] | None,
        typer.Option("--slice", metavar="COLUMN", help="Instead of the runs' own. Repeatable."),
    ] = None,
    variants: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="OLD NEW", help="Compare these variants; the runs may be one run."),
    ] = None,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the comparison as a web page too.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare two runs row by row. Exits with 4 if the candidate is worse."""
    from steelyard.results.comparison.compare import compare_runs
    from steelyard.results.report import page_location, write_comparison_report

    page = None if report is None else page_location(report, "--report")
    comparison = compare_runs(baseline, candidate, metric or (), slices or (), variants)
    print_comparison(stderr() if as_json else stdout(), comparison)
    if page:
        write_comparison_report(page, comparison)
        say(f"Wrote {page}")
    if as_json:
        print_json(comparison)
    if comparison["verdict"] == "worse":
        raise typer.Exit(WORSE_EXIT_CODE)


def print_comparison(console: "Console", comparison: Mapping[str, Any]) -> None:
    from steelyard.cli.tables import MOST_LINES, print_grid, print_line

    metrics = comparison["metrics"]
    lines = [line for name, own in metrics.items() for line in _lines(name, own)]
    print_grid(console, Grid(["Metric", *_COLUMNS], lines))
    if sliced := slice_tests(comparison):
        decided = sum(own["verdict"] != "inconclusive" for _, _, own in sliced)
        shown = sliced[: min(max(decided, _FEWEST_SLICES_SHOWN), MOST_LINES)]
        lines = [[at, *_lines(name, own)[0]] for at, name, own in shown]
        print_grid(console, Grid(["Slice", "Metric", *_COLUMNS], lines), labels=2)
        if len(sliced) > len(shown):
            print_line(
                console, f"These are the clearest of {len(sliced):,}. --json gives them all.\n"
            )
    if lines := list(_changed_rows(metrics)):
        header = ["Metric", "Changed most", "Baseline", "Candidate", ""]
        print_grid(console, Grid(header, lines), labels=2)
    for warning in comparison["warnings"]:
        print_line(console, warning, "yellow")
    print_line(console, " ".join(conclusion(comparison)), _STYLES[comparison["verdict"]])


def _lines(name: str, own: Mapping[str, Any]) -> list[list[str]]:
    means = [f"{own['pairs']:,}", number(own["baseline"]), number(own["candidate"])]
    verdict = [p_value(own["p_value"]), own["verdict"]]
    change = [number(own["difference"], "+"), interval(own["ci"], "+")]
    if "distance_difference" in own:
        distance = [number(own["distance_difference"], "+"), interval(own["distance_ci"], "+")]
        return [
            [f"{name} distance from 0", means[0], "", "", *distance, *verdict],
            ["  mean", "", *means[1:], *change, "", ""],
        ]
    lines = [[name, *means, *change, *verdict]]
    if "corpus" in own:
        lines.append(["  corpus, all rows", "", *map(number, own["corpus"].values()), *[""] * 4])
    return lines


def _changed_rows(metrics: Mapping[str, Any]) -> Iterator[list[str]]:
    for name, own in metrics.items():
        for kind, rows in own["changed_most"].items():
            for row in rows[:_ROWS_SHOWN]:
                values = (number(row[role]["value"]) for role in ("baseline", "candidate"))
                yield [name, shortened(str(row["id"])), *values, kind]
