"""`steelyard calibrate`: can the judge be trusted, and what would people have said?"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steelyard.cli.terminal import JsonFlag, print_json, stderr, stdout
from steelyard.results.display import Grid, interval, number

if TYPE_CHECKING:
    from rich.console import Console

_AGREEMENT = {
    "accuracy": "Accuracy",
    "kappa": "Cohen's kappa",
    "weighted_kappa": "Quadratic kappa",
    "auc": "AUC",
    "spearman": "Spearman's rho",
    "kendall": "Kendall's tau-b",
    "pearson": "Pearson's r",
}


def calibrate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder.")],
    metric: Annotated[str, typer.Option(help="The metric to hold against the labels.")],
    labels: Annotated[
        str, typer.Option(metavar="COLUMN", help="Human labels; empty where a row has none.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Hold a metric against human labels on a random sample of rows, and correct its mean."""
    from steelyard.results.comparison.calibration import calibrate_run

    calibration = calibrate_run(run, metric, labels)
    _print(stderr() if as_json else stdout(), calibration)
    if as_json:
        print_json(calibration)


def _print(console: "Console", found: Mapping[str, Any]) -> None:
    from steelyard.cli.tables import print_grid, print_line

    agreement, scored = found["agreement"], f"{found['scored']:,}"
    lines = [
        [title, number(agreement[key])] for key, title in _AGREEMENT.items() if key in agreement
    ]
    print_grid(console, Grid(["Agreement", ""], lines))
    if confusion := agreement.get("confusion"):
        values = [f"{value:g}" for value in confusion["values"]]
        lines = [
            [f"Label {value}", *(f"{count:,}" for count in counts)]
            for value, counts in zip(values, confusion["counts"], strict=True)
        ]
        print_grid(console, Grid(["", *(f"Score {value}" for value in values)], lines))
    lines = [
        [found["metric"], scored, number(found["judge_mean"]), ""],
        [found["labels"], f"{found['labelled']:,}", number(found["label_mean"]), ""],
        ["Corrected", scored, number(found["corrected_mean"]), interval(found["ci"])],
    ]
    print_grid(console, Grid(["", "Rows", "Mean", "95% interval"], lines))
    for warning in found["warnings"]:
        print_line(console, warning, "yellow")
    print_line(console, found["assumption"])
