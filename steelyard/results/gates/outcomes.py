"""Checking a job's gates before a run, and applying them to its summary."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from steelyard.core.errors import JobError, SteelyardError, alternatives
from steelyard.core.job import Gate
from steelyard.metrics.base import Traits
from steelyard.results.aggregation.slicing import SliceKey
from steelyard.results.aggregation.summary import Summary
from steelyard.results.gates.statistic import (
    Target,
    direction_of,
    read_statistic,
    statistics,
    targets,
)
from steelyard.results.stored.history import earlier_full_runs
from steelyard.results.stored.run import StoredRun
from steelyard.storage.run_folder import RunFolder

Outcome = dict[str, Any]

_ROUNDING = 1e-12
"""A limit is met to within this share: 0.8 - 0.7 is a hair over 0.1 in binary."""


def check_gates(
    gates: Sequence[Gate], traits: Mapping[str, Traits], slices: Sequence[str], named: bool = True
) -> None:
    """Refuse, before any work, a gate that could never pass. `named`: the job has a name."""
    for index, gate in enumerate(gates):
        if problem := next(_problems(gate, traits, slices, named), None):
            raise JobError(f"gates.{index}: {problem}")


def _problems(
    gate: Gate, traits: Mapping[str, Traits], slices: Sequence[str], named: bool
) -> Iterator[str]:
    found = targets(gate.metric, traits)
    if not found:
        yield f"no metric is named '{gate.metric}'. {alternatives(gate.metric, traits, 'metrics')}"
    for target in found:
        known = statistics(target, traits[target.metric])
        if gate.statistic not in known:
            options = alternatives(gate.statistic, known, "statistics")
            yield f"{target} has no statistic '{gate.statistic}'. {options}"
        if gate.max_regression is not None and not direction_of(
            gate.statistic, traits[target.metric]
        ):
            yield f"'{gate.statistic}' has no better or worse way to move. Use min or max."
    if gate.slice is not None and _slice_of(gate.slice, slices)[0] not in slices:
        options = alternatives(gate.slice, slices, "slices")
        yield f"'{gate.slice}' is not in dataset.slices. {options}"
    if gate.min is not None and gate.max is not None and gate.min > gate.max:
        yield f"min {gate.min:g} is above max {gate.max:g}, so no run could pass."
    if gate.max_regression is not None and not gate.baseline and not named:
        yield _NEEDS_NAME


_NEEDS_NAME = "max_regression needs a baseline path, or a job `name` to find earlier runs by."


def _slice_of(given: str, columns: Iterable[str]) -> tuple[str, str | None]:
    """`column` means each of its values, and `column=value` one."""
    column, _, value = given.partition("=")
    return (given, None) if given in columns else (column.strip(), value.strip())


class _Baseline(NamedTuple):
    """The run that a regression is measured from, or why there is none."""

    run: StoredRun | None
    run_dir: str | None = None
    problem: str = ""


def apply_gates(gates: Sequence[Gate], summary: Summary, folder: RunFolder) -> list[Outcome]:
    """One outcome for each limit of each gate, and for each variant and slice that it covers."""
    if not gates:
        return []
    run = StoredRun.of(folder, summary)
    traits = {name: metric.traits for name, metric in run.record.metrics.items()}
    wanted = {gate.baseline for gate in gates if gate.max_regression is not None}
    baselines = {uri: _given(uri) if uri else _latest(run) for uri in wanted}
    outcomes: list[Outcome] = []
    for gate in gates:
        for target in targets(gate.metric, traits) or [Target(gate.metric)]:
            for slice_key in _slice_keys(gate, run):
                check = _GateCheck(gate, target, slice_key, run)
                outcomes += check.fixed_limits()
                if gate.max_regression is not None:
                    baseline = baselines[gate.baseline]
                    outcomes.append(check.regression(baseline, traits.get(target.metric)))
    return outcomes


def _slice_keys(gate: Gate, run: StoredRun) -> list[SliceKey | None]:
    """The slices that a gate covers. None stands for all rows."""
    if gate.slice is None:
        return [None]
    column, value = _slice_of(gate.slice, run.record.slices)
    values = list(run.summary["slices"].get(column, {})) if value is None else [value]
    return [(column, value) for value in values or [""]]


def _given(uri: str) -> _Baseline:
    try:
        return _Baseline(StoredRun.open(uri), uri)
    except (SteelyardError, ValueError) as error:
        return _Baseline(None, uri, str(error))


def _latest(run: StoredRun) -> _Baseline:
    record = run.record
    if record.name is None:
        return _Baseline(None, None, _NEEDS_NAME)
    for past in earlier_full_runs(run.folder, record):
        earlier = past.finished()
        # A run that lacked only a baseline must count, or no run could ever be the first to pass.
        if (
            earlier
            and earlier.summary["status"] != "too_many_failures"
            and all(gate["passed"] or gate.get("first") for gate in earlier.summary["gates"])
        ):
            return _Baseline(earlier, str(past.folder.root))
    return _Baseline(None, None, f"No earlier full run of '{record.name}' has passed.")


class _GateCheck(NamedTuple):
    """A gate applied to one metric, overall or in one slice."""

    gate: Gate
    target: Target
    slice: SliceKey | None
    run: StoredRun

    def fixed_limits(self) -> Iterator[Outcome]:
        value = self._read(self.run, self.gate.statistic)
        for kind, limit, side in (("min", self.gate.min, "below"), ("max", self.gate.max, "above")):
            if limit is None:
                continue
            if value is None:
                yield self._outcome(kind, None, False, "has nothing to measure.")
                continue
            excess = limit - value if kind == "min" else value - limit
            passed = excess <= _ROUNDING * abs(limit)
            verdict = "meets" if passed else f"is {excess:.4g} {side}"
            yield self._outcome(
                kind, value, passed, f"is {value:.6g}, which {verdict} the {kind} of {limit:g}."
            )

    def regression(self, baseline: _Baseline, traits: Traits | None) -> Outcome:
        statistic, limit = self.gate.statistic, self.gate.max_regression or 0.0
        direction = direction_of(statistic, traits) if traits else None
        if direction == "zero" and statistic == "mean" and self.target.value is None:
            statistic, direction = "mean_distance", "lower"
        value = self._read(self.run, statistic)
        before = self._read(baseline.run, statistic) if baseline.run else None
        facts = {"statistic": statistic, "baseline": baseline.run_dir, "baseline_value": before}
        if value is None:
            return self._outcome("max_regression", None, False, "has nothing to measure.", **facts)
        if before is None or not self._is_comparable(baseline.run):
            how = "did not measure it" if before is None else "measured it with other settings"
            text = f"has no baseline. {baseline.problem or f'{baseline.run_dir} {how}.'}"
            first = self.gate.baseline is None and baseline.problem != _NEEDS_NAME
            text += " A run that fails only for this becomes the baseline." * first
            return self._outcome("max_regression", value, False, text, first=first, **facts)
        losses = {"higher": before - value, "lower": value - before}
        loss = losses.get(direction or "", abs(value) - abs(before))
        passed = loss - limit <= _ROUNDING * max(abs(value), abs(before))
        text = f"is {value:.6g} against {before:.6g} in {baseline.run_dir}: "
        if loss <= 0:
            text += "no worse."
        else:
            verdict = "within" if passed else f"{loss - limit:.4g} over"
            text += f"worse by {loss:.4g}, which is {verdict} the max_regression of {limit:g}."
        return self._outcome("max_regression", value, passed, text, regression=loss, **facts)

    def _read(self, run: StoredRun, statistic: str) -> float | None:
        summary: Mapping[str, Any] = run.summary
        if self.slice:
            summary = summary["slices"].get(self.slice[0], {}).get(self.slice[1], {})
        return read_statistic(summary, self.target, statistic)

    def _is_comparable(self, baseline: StoredRun | None) -> bool:
        name = self.target.metric
        if baseline and all(name in run.summary["metrics"] for run in (self.run, baseline)):
            return self.run.is_comparable(name, baseline, name)
        return name not in self.run.summary["metrics"]  # Generation has no signature.

    def _outcome(
        self, kind: str, value: float | None, passed: bool, text: str, **facts: Any
    ) -> Outcome:
        statistic = facts.pop("statistic", self.gate.statistic)
        where = f" for {self.slice[0]}={self.slice[1]}" if self.slice else ""
        return {
            "metric": str(self.target),
            "statistic": statistic,
            "slice": self.slice and {"column": self.slice[0], "value": self.slice[1]},
            kind: getattr(self.gate, kind),
            "value": value,
            **facts,
            "passed": passed,
            "message": f"{self.target} {statistic}{where} {text}",
        }
