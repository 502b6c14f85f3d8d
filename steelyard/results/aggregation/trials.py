"""pass@k and pass^k: the chance that any, and that all, of k trials of a task pass."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from steelyard.core.notes import note
from steelyard.metrics.base import Traits
from steelyard.stats.breakdown import Group
from steelyard.stats.exact import Floats

KINDS = ("pass_at", "pass_all")
_PASSED = "passed"


def series(values: Floats, traits: Traits, repeats: int) -> dict[str, Floats]:
    """What to add up of a batch. A row's repeats lie in one batch, but a cluster need not."""
    passed = np.where(np.isnan(values), np.nan, values == traits.best)
    if repeats == 1:
        return {_PASSED: passed}
    by_task = passed.reshape(-1, repeats)
    trials, passes = (~np.isnan(by_task)).sum(axis=1), np.nansum(by_task, axis=1)
    found = {"tasks": np.where(trials, 1.0, np.nan)}
    found |= {
        f"{kind}_{k}": _chances(kind, k, trials, passes) for kind in KINDS for k in traits.pass_at
    }
    # Each task's figure stands in its first row.
    gaps = np.full((len(by_task), repeats - 1), np.nan)
    return {name: np.column_stack([own, gaps]).ravel() for name, own in found.items()}


def summary(group: Group, name: str, ks: Sequence[int], may_note: bool) -> dict[str, Any]:
    clustered, repeated = group.sample((name, _PASSED)), group.sample((name, "tasks"))
    is_exact = clustered and clustered.clusters and group.has_exact_clusters((name, _PASSED))
    found: dict[str, Any] = {kind: dict.fromkeys(map(str, ks)) for kind in KINDS}
    for kind, k in ((kind, k) for kind in KINDS for k in ks):
        tasks = counted = 0
        if clustered and is_exact:
            chances = _chances(kind, k, clustered.clusters["n"], clustered.cluster_sums)
            known = chances[~np.isnan(chances)].tolist()
            tasks, counted = len(chances), len(known)
            found[kind][str(k)] = math.fsum(known) / counted if counted else None
        elif repeated:
            own = group.sample((name, f"{kind}_{k}"))
            tasks, counted, found[kind][str(k)] = (
                repeated.count,
                own.count if own else 0,
                own and own.mean,
            )
        if may_note and counted < tasks:
            message = (
                f"{tasks - counted:,} task(s) have fewer than {k} scored trials of '{name}', "
                f"so pass_at {k} leaves them out."
            )
            note("few_trials", message, count=tasks - counted)
    if may_note and clustered and not is_exact:
        note(
            "too_many_tasks",
            f"pass_at of '{name}' takes up to 10,000 clusters, or any number of repeated rows.",
        )
    return found


def _chances(kind: str, k: int, trials: Any, passes: Any) -> Floats:
    """For each task, without bias from how many trials it had. NaN if it had fewer than k."""

    def chance(n: int, passed: int) -> float:
        if n < k:
            return math.nan
        if kind == "pass_all":
            return math.comb(passed, k) / math.comb(n, k)
        return 1 - math.comb(n - passed, k) / math.comb(n, k)

    return np.array([chance(int(n), round(c)) for n, c in zip(trials, passes, strict=True)])
