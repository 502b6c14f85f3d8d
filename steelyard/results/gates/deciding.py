"""What a random sample decides: which gates, and whether its intervals are narrow enough."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from steelyard.core.batch import Batch
from steelyard.core.errors import JobError, alternatives
from steelyard.core.job import Gate, Until
from steelyard.core.notes import note
from steelyard.metrics.base import Traits
from steelyard.results.aggregation.slicing import SliceKey, cluster_hashes, slice_labels
from steelyard.results.aggregation.summary import Summary, other_means
from steelyard.results.aggregation.tally import named_columns, other_values
from steelyard.results.display import interval
from steelyard.results.gates.checking import slice_of
from steelyard.results.gates.statistic import Target, direction_of, read, targets
from steelyard.results.stored.population import Population
from steelyard.results.stored.run import StoredRun
from steelyard.stats import sequential
from steelyard.stats.exact import Floats
from steelyard.stats.intervals import Z
from steelyard.stats.sequential import BoundedMean

Outcome = dict[str, Any]

BASELINE_SHARE = 1 / 3
"""A sample can be a baseline if its interval reaches no further than this of `max_regression`."""
_FAILURE_RATE = "failure_rate"


def check_until(until: Until, gates: Sequence[Gate], traits: Mapping[str, Traits]) -> None:
    """Refuse what no sample can decide."""
    metrics = [name for name, own in traits.items() if own.kind != "generation"]
    if until.gates and not gates:
        raise JobError("until.gates needs the job to have gates.")
    for name in until.precision:
        if not targets(name, metrics) or targets(name, metrics)[0].section != "metrics":
            raise JobError(
                f"until.precision: no metric is named '{name}'. "
                + alternatives(name, metrics, "metrics")
            )
    for index, gate in enumerate(gates if until.gates else ()):
        for target in targets(gate.metric, metrics, traits.keys() - metrics):
            if not _is_a_mean(target, gate.statistic, traits):
                raise JobError(
                    f"gates.{index}: until cannot decide the {gate.statistic} of {target} from a "
                    "sample. It decides a metric's mean and its rates."
                )


def _is_a_mean(target: Target, statistic: str, traits: Mapping[str, Traits]) -> bool:
    if target.section != "metrics":
        return False
    others = [] if target.value else ["accuracy", *other_means(traits[target.metric])]
    return statistic in ("mean", _FAILURE_RATE, *others)


class Sample:
    """The values of the rows that have been scored so far."""

    def __init__(
        self,
        traits: Mapping[str, Traits],
        population: Population,
        cluster: str | None,
        largest: int,
    ) -> None:
        """`largest` is the number of rows in the population's largest cluster."""
        self.rows = 0
        self._traits, self._population = traits, population
        self._cluster, self._largest = cluster, largest
        self._batches: list[tuple[int, dict[tuple[str, str], Floats]]] = []
        self._clusters = [np.zeros(0, np.int64)]
        self._members: dict[SliceKey, list[int]] = defaultdict(list)

    def add(self, batch: Batch) -> None:
        columns: dict[tuple[str, str], Floats] = {}
        for name, scores in batch.scores.items():
            applies = np.ones(len(batch))
            applies[list(scores.skipped)] = np.nan
            for value, own in [(None, scores.values), *named_columns(name, scores).items()]:
                target = str(Target(name, value))
                columns |= {(target, "mean"): own, (target, _FAILURE_RATE): np.isnan(own) * applies}
            columns |= {
                (name, key): own for key, own in other_values(scores, self._traits[name]).items()
            }
        for column in self._population.slices:
            for index, value in enumerate(batch.column(column), self.rows):
                for label in slice_labels(column, value):
                    self._members[column, label].append(index)
        if self._cluster:
            self._clusters.append(cluster_hashes(batch, self._cluster))
        self._batches.append((len(batch), columns))
        self.rows += len(batch)

    def is_whole(self, where: SliceKey | None) -> bool:
        if where is None:
            return self.rows >= self._population.rows
        return len(self._members[where]) >= self._population.slices[where[0]].get(where[1], 0)

    def mean(self, target: Target, statistic: str, where: SliceKey | None) -> BoundedMean | None:
        key = (str(target), "mean" if statistic == "accuracy" else statistic)
        # A named value that no row of a batch has counts as failed there.
        absent = 1.0 if statistic == _FAILURE_RATE else np.nan
        values = np.concatenate(
            [own.get(key, np.full(rows, absent)) for rows, own in self._batches]
        )
        rows = np.arange(self.rows) if where is None else np.array(self._members[where], np.int64)
        rows = rows[~np.isnan(values[rows])]
        if not len(rows):
            return None
        values, units = (
            values[rows],
            np.concatenate(self._clusters)[rows] if self._cluster else None,
        )
        return BoundedMean.of(values, units, self._scale(target, key[1], values), self._largest)

    def _scale(self, target: Target, statistic: str, values: Floats) -> tuple[float, float]:
        scale = None if target.value else self._traits[target.metric].scale
        if statistic not in ("mean", "mean_distance"):
            return 0, 1
        if scale:
            return scale if statistic == "mean" else (0, max(map(abs, scale)))
        note(
            "assumed_scale",
            f"{target} has no scale, so until assumed that no unseen value lies further outside "
            "the sample's range than that range is wide. Give the metric a scale.",
        )
        low, high = float(values.min()), float(values.max())
        width = high - low or max(abs(low), 1)
        return low - width, high + width


class Look:
    """One look at a sample and its summary."""

    def __init__(
        self,
        sample: Sample,
        look: int,
        gates: Sequence[Gate],
        traits: Mapping[str, Traits],
        population: Population,
    ) -> None:
        self._sample, self._gates, self._traits = sample, gates, traits
        self._metrics = [name for name, own in traits.items() if own.kind != "generation"]
        self._slices = population.slices
        self._baselines: dict[str, list[Outcome]] = {}
        tests = sum(
            len(targets(gate.metric, self._metrics))
            * max(len(self._covered_slices(gate)), 1)
            # A baseline that is a sample may be off too.
            * (
                (gate.min is not None)
                + (gate.max is not None)
                + 2 * (gate.max_regression is not None)
            )
            for gate in gates
        )
        self._evidence = sequential.evidence_needed(look, max(tests, 1))

    def is_precise(self, summary: Summary, precision: Mapping[str, float]) -> bool:
        """The second test keeps a run of equal scores from passing for certainty."""
        for name, reach in precision.items():
            for target in targets(name, self._metrics):
                ends, mean = (
                    read(summary, target, "mean").interval,
                    self._sample.mean(target, "mean", None),
                )
                if not (ends and mean and ends[1] - ends[0] <= 2 * reach):
                    return False
                low, high = mean.interval(Z**2 / 2)
                if high - low > 2 * reach:
                    return False
        return True

    def unmeasured_slices(self, outcomes: Sequence[Outcome]) -> list[SliceKey]:
        """Slices of the input that a gate covers, but that the sample has not reached."""
        seen = {(own["metric"], _where(own)) for own in outcomes}
        return [
            where
            for gate in self._gates
            for target in targets(gate.metric, self._metrics)
            for where in self._covered_slices(gate)
            if (str(target), where) not in seen and not self._sample.is_whole(where)
        ]

    def is_decided(self, outcome: Outcome) -> bool:
        """Whether all rows would, beyond doubt, give the outcome that the sample gives."""
        where, target, mean = _where(outcome), self._target(outcome), self._mean(outcome)
        if outcome.get("gone") or self._sample.is_whole(where):
            return True
        failures = target and self._sample.mean(target, _FAILURE_RATE, where)
        counts_failures = outcome["statistic"] != _FAILURE_RATE
        if counts_failures and failures and failures.is_above(0.5, self._evidence):
            return True
        if not (target and mean and failures):
            return False
        is_sound = not counts_failures or failures.is_below(0.5, self._evidence)
        if "max_regression" in outcome and "regression" not in outcome:
            # There is nothing to compare with, unless only min_rows is in the way.
            return is_sound and not any(
                mean.weights @ mean.counts < (g.min_rows or 0) for g in self._gates
            )
        is_floor, (low, high) = self._limits(outcome, target)
        if is_floor == outcome["passed"]:
            return mean.is_above(high, self._evidence) and (is_sound or not outcome["passed"])
        return mean.is_below(low, self._evidence) and (is_sound or not outcome["passed"])

    def can_be_baseline(self, outcomes: Sequence[Outcome]) -> bool:
        regressions = [own for own in outcomes if "max_regression" in own and not own.get("pinned")]
        return (bool(regressions) or self._sample.is_whole(None)) and all(
            self._sample.is_whole(_where(own))
            or (
                (mean := self._mean(own))
                and mean.is_within(BASELINE_SHARE * own["max_regression"], self._evidence)
            )
            for own in regressions
        )

    def is_clearly_better(self, outcome: Outcome) -> bool:
        """Whether all rows would beat the job's baseline."""
        target, mean = self._target(outcome), self._mean(outcome)
        if not (target and mean and "regression" in outcome) or outcome.get("pinned"):
            return False
        is_floor, (low, high) = self._limits(outcome, target)
        allowed = outcome["max_regression"]
        if is_floor:
            return mean.is_above(high + allowed, self._evidence)
        return mean.is_below(low - allowed, self._evidence)

    def described(self, outcome: Outcome) -> Outcome:
        """The outcome with `decided`, and the interval that holds under repeated looks."""
        decided = self.is_decided(outcome)
        if self._sample.is_whole(_where(outcome)):
            return outcome | {"decided": True}
        ends = mean.interval(self._evidence) if (mean := self._mean(outcome)) else None
        words = "Decided by the sample" if decided else "Undecided, so judged on its estimate"
        message = f"{outcome['message']} {words}{f': all rows give {interval(ends)}' * bool(ends)}."
        return outcome | {"decided": decided, "interval": ends, "message": message}

    def _limits(self, outcome: Outcome, target: Target) -> tuple[bool, list[float]]:
        """Whether the gate sets a floor, and the range in which its limit lies."""
        if "max_regression" not in outcome:
            return "min" in outcome, [outcome["min" if "min" in outcome else "max"]] * 2
        traits = self._traits[target.metric]
        direction = direction_of(
            outcome["statistic"], traits.direction_of(target.value) or traits.direction
        )
        keys = ("metric", "statistic", "slice")
        if (uri := outcome["baseline"]) not in self._baselines:
            self._baselines[uri] = StoredRun.open(uri).summary["gates"]
        earlier = self._baselines[uri]
        ranges = (
            own.get("interval") for own in earlier if all(own[key] == outcome[key] for key in keys)
        )
        ends = next(filter(None, ranges), [outcome["baseline_value"]] * 2)
        allowed = outcome["max_regression"] * (-1 if direction == "higher" else 1)
        return direction == "higher", [end + allowed for end in ends]

    def _target(self, outcome: Outcome) -> Target | None:
        found = targets(outcome["metric"], self._metrics)
        return (
            found[0] if found and _is_a_mean(found[0], outcome["statistic"], self._traits) else None
        )

    def _mean(self, outcome: Outcome) -> BoundedMean | None:
        target = self._target(outcome)
        return target and self._sample.mean(target, outcome["statistic"], _where(outcome))

    def _covered_slices(self, gate: Gate) -> list[SliceKey]:
        if gate.slice is None:
            return []
        column, value = slice_of(gate.slice, self._slices)
        return [(column, own) for own in (self._slices[column] if value is None else [value])]


def _where(outcome: Outcome) -> SliceKey | None:
    return (outcome["slice"]["column"], outcome["slice"]["value"]) if outcome["slice"] else None
