"""The names by which a gate or a command points at one number in a summary."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from steelyard.metrics.base import Direction, Traits
from steelyard.results.aggregation.summary import QUANTILES, other_means, other_statistics

_ENDS = ("low", "high")
_FIXED_DIRECTIONS: dict[str, Direction | None] = {
    **dict.fromkeys(("scored", "generated", "position_consistency"), "higher"),
    **dict.fromkeys(("failed", "failure_rate", "mean_distance", "baseline_win_rate"), "lower"),
    **dict.fromkeys(("defects", "defect_rate", "filtered"), "lower"),
    **dict.fromkeys(("std", "tie_rate"), None),
}


class Target(NamedTuple):
    """What a gate limits: a metric, or one of its named values."""

    metric: str
    value: str | None = None

    def __str__(self) -> str:
        return self.metric if self.value is None else f"{self.metric}.{self.value}"


def targets(given: str, metrics: Collection[str]) -> list[Target]:
    """What `name` or `name.value` means. Without a variant's name, it means every variant."""
    splits = [(given[:at], given[at + 1 :]) for at, mark in enumerate(given) if mark == "."]
    for name, value in [(given, None), *reversed(splits)]:
        if name in metrics:
            return [Target(name, value)]
        if found := [Target(own, value) for own in metrics if own.endswith(f"/{name}")]:
            return found
    return []


def statistics(target: Target, traits: Traits) -> list[str]:
    """The names of the statistics that a gate can limit."""
    done = "generated" if traits.kind == "generation" else "scored"
    names = ["mean", "std", *QUANTILES, done, "failed", "failure_rate"]
    intervals = ["ci"]
    if target.value is None and traits.kind != "generation":
        names += other_statistics(traits)
        intervals += ["bounds"] * (traits.scale is not None)
        intervals += [f"{name}_ci" for name in other_means(traits)]
        intervals += {"corpus": ["corpus_ci"], "defect": ["defect_rate_bounds"]}.get(
            traits.kind, []
        )
    return names + [f"{interval}_{end}" for interval in intervals for end in _ENDS]


def direction_of(statistic: str, traits: Traits) -> Direction | None:
    """Which way a statistic is better, or None if neither is."""
    for suffix in ("_low", "_high", "_ci", "_bounds"):
        statistic = statistic.removesuffix(suffix)
    return _FIXED_DIRECTIONS.get(
        statistic, "lower" if traits.kind == "generation" else traits.direction
    )


def read_statistic(summary: Mapping[str, Any], target: Target, statistic: str) -> float | None:
    """One number of a run's or a slice's summary, or None if there is nothing to measure."""
    own = (summary.get("generation", {}) | summary.get("metrics", {})).get(target.metric, {})
    own = own | own.get("latency", {})
    if target.value is not None:
        own = own.get("values", {}).get(target.value, {})
    if not own or not summary["rows"]:
        return None
    if statistic == "failure_rate":
        return float(own["failed"] / summary["rows"])
    if statistic == "defects" and not own.get("scored"):
        return None
    interval, _, end = statistic.rpartition("_")
    if end in _ENDS:
        return own[interval][_ENDS.index(end)] if own.get(interval) else None
    value: float | None = own.get(statistic)
    return value
