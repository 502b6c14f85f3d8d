"""`steelyard compare`: is the candidate better or worse than the baseline, and where?"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steelyard.cli.terminal import JsonFlag, print_json, stderr, stdout
from steelyard.results.display import ABSENT, Grid, counted, interval, number

if TYPE_CHECKING:
    from rich.console import Console

WORSE_EXIT_CODE = 4

_ROWS_SHOWN = 3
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
    as_json: JsonFlag = False,
) -> None:
    """Compare two runs row by row. Exits with 4 if the candidate is worse."""
    from steelyard.results.comparison import compare_runs

    comparison = compare_runs(baseline, candidate, metric or (), slices or (), variants)
    print_comparison(stderr() if as_json else stdout(), comparison)
    if as_json:
        print_json(comparison)
    if comparison["verdict"] == "worse":
        raise typer.Exit(WORSE_EXIT_CODE)


def print_comparison(console: "Console", comparison: Mapping[str, Any]) -> None:
    from steelyard.cli.tables import MOST_LINES, print_grid, say

    metrics = comparison["metrics"]
    lines = [line for name, own in metrics.items() for line in _lines(name, own)]
    print_grid(console, Grid(["Metric", *_COLUMNS], lines))
    if sliced := sorted(_sliced(comparison), key=lambda entry: _interest(entry[2])):
        lines = [[at, *_lines(name, own)[0]] for at, name, own in sliced[:MOST_LINES]]
        print_grid(console, Grid(["Slice", "Metric", *_COLUMNS], lines), labels=2)
        if len(sliced) > MOST_LINES:
            say(console, f"These are the clearest of {len(sliced):,}. --json gives them all.\n")
    if lines := list(_changed_rows(metrics)):
        header = ["Metric", "Changed most", "Baseline", "Candidate", ""]
        print_grid(console, Grid(header, lines), labels=2)
    for warning in comparison["warnings"]:
        say(console, warning, "yellow")
    say(console, _conclusion(comparison), _STYLES[comparison["verdict"]])


def _lines(name: str, own: Mapping[str, Any]) -> list[list[str]]:
    means = [f"{own['pairs']:,}", number(own["baseline"]), number(own["candidate"])]
    verdict = [ABSENT if own["p_value"] is None else f"{own['p_value']:.2g}", own["verdict"]]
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


def _sliced(comparison: Mapping[str, Any]) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    from steelyard.cli.tables import shortened

    for column, values in comparison["slices"].items():
        for value, own in values.items():
            if own["rows"] != comparison["rows"]:
                for name, test in own["metrics"].items():
                    yield f"{column}={shortened(value)}", name, test


def _interest(test: Mapping[str, Any]) -> tuple[int, float]:
    p_value = test["uncorrected_p_value"]
    return list(_STYLES).index(test["verdict"]), 2 if p_value is None else p_value


def _changed_rows(metrics: Mapping[str, Any]) -> Iterator[list[str]]:
    from steelyard.cli.tables import shortened

    for name, own in metrics.items():
        for kind, rows in own["changed_most"].items():
            for row in rows[:_ROWS_SHOWN]:
                values = (number(row[role]["value"]) for role in ("baseline", "candidate"))
                yield [name, shortened(str(row["id"])), *values, kind]


def _conclusion(comparison: Mapping[str, Any]) -> str:
    verdict = comparison["verdict"]
    basis = (
        f"{counted(comparison['rows']['both'], 'row')} paired; "
        f"p is corrected for {counted(comparison['comparisons'], 'comparison')}."
    )
    if verdict == "inconclusive":
        return f"Inconclusive: the candidate is not shown to be better or worse. {basis}"
    where = [name for name, own in comparison["metrics"].items() if own["verdict"] == verdict]
    in_slices = (entry for entry in _sliced(comparison) if entry[2]["verdict"] == verdict)
    where += [f"{name} for {at}" for at, name, _ in in_slices if name not in where]
    more = f" and {len(where) - 5:,} more" if len(where) > 5 else ""
    return f"The candidate is {verdict} on {', '.join(where[:5])}{more}. {basis}"
