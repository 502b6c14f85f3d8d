"""Applying a job's gates to its summary."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from steelyard.core.errors import SteelyardError
from steelyard.core.job import Gate
from steelyard.core.notes import note
from steelyard.metrics.base import Direction
from steelyard.results.aggregation.slicing import SliceKey
from steelyard.results.aggregation.summary import Summary
from steelyard.results.display import counted, percent, shortened
from steelyard.results.gates import row_counts
from steelyard.results.gates.checking import NEEDS_NAME, slice_of
from steelyard.results.gates.statistic import Reading, Target, direction_of, read, targets
from steelyard.results.stored.baselines import GateKey, JobHistory
from steelyard.results.stored.run import StoredRun
from steelyard.storage.run_folder import RunFolder

Outcome = dict[str, Any]

_ROUNDING = 1e-12
"""A limit is met to within this share: 0.8 - 0.7 is a hair over 0.1 in binary."""
_NOTHING = "has nothing to measure."
_MOST_NAMED = 5


class _Baseline(NamedTuple):
    """The run that a regression is measured from, or why there is none."""

    run: StoredRun | None = None
    run_dir: str | None = None
    problem: str = ""
    is_first: bool = False
    """Whether the job has never had one, so that this run may become it."""


def apply_gates(gates: Sequence[Gate], summary: Summary, folder: RunFolder) -> list[Outcome]:
    """One outcome for each limit of each gate, and for each variant and slice that it covers."""
    if not gates:
        return []
    run = StoredRun.of(folder, summary)
    history, generators = JobHistory.before(run), summary.get("generation", {})
    checks = [
        _GateCheck(gate, target, run, history)
        for gate in gates
        for target in targets(gate.metric, summary["metrics"], generators) or [Target(gate.metric)]
    ]
    baselines = [check.baseline() for check in checks]
    outcomes: list[Outcome] = []
    for check, baseline in zip(checks, baselines, strict=True):
        outcomes += check.outcomes(baseline)
        outcomes += check.missing_slices([baseline, *baselines])
    if any(c.target.section == "usage" for c in checks) and summary["usage"].get("reused"):
        note(
            "reused_replies",
            f"The gate on usage leaves out {counted(summary['usage']['reused'], 'call')} whose "
            "replies were reused. Add --no-reuse to measure them all.",
        )
    return outcomes


class _GateCheck(NamedTuple):
    """A gate applied to one metric."""

    gate: Gate
    target: Target
    run: StoredRun
    history: JobHistory

    def outcomes(self, baseline: _Baseline) -> Iterator[Outcome]:
        for slice_key in self._slice_keys():
            yield from self._fixed_limits(slice_key)
            if self.gate.max_regression is not None:
                yield self._regression(slice_key, baseline)

    def baseline(self) -> _Baseline:
        if self.gate.max_regression is None or self._is_reset:
            return _Baseline()
        if uri := self.gate.baseline:
            try:
                return _Baseline(StoredRun.open(uri), uri)
            except (SteelyardError, ValueError) as error:
                return _Baseline(None, uri, str(error))
        if self.run.record.name is None:
            return _Baseline(problem=NEEDS_NAME)
        found = self.history.baseline(self._key, self.run)
        is_first = not self.history.has_had_baseline(self.target.metric, self.run)
        if found:
            return _Baseline(found, str(found.folder.root), is_first=is_first)
        job = f"'{self.run.record.name}'"
        problem = f"No earlier full run of {job} has passed."
        if not is_first:
            problem = f"{job} has had one, but its folder is gone or damaged."
        elif other := self.history.last_passed():
            problem = self._why_not(other)
        return _Baseline(problem=problem, is_first=is_first)

    def missing_slices(self, baselines: Sequence[_Baseline]) -> Iterator[Outcome]:
        """For a gate on each slice: fail a large slice that is gone, and note the others.

        A gate of fixed limits borrows the baseline of another gate. If the job has none, what
        its last run had is only noted.
        """
        column, value = self._slice
        if column is None or value is not None or self._is_reset:
            return
        runs = [own.run for own in baselines if own.run and column in own.run.record.slices]
        earlier = runs[0] if runs else self.history.last_passed()
        if earlier is None:
            return
        noted: dict[bool, list[str]] = {}
        for missing in row_counts.missing_slices(self.run, earlier, self.target, column):
            if runs and missing.fails:
                kind = next(k for k in ("max_regression", "min", "max") if self._has(k))
                text, where = f"{missing} {self._cure}", (column, missing.value)
                facts = {"baseline": str(earlier.folder.root), "baseline_value": None}
                yield self._outcome(kind, where, None, False, text, gone=True, **facts)
            else:
                noted.setdefault(missing.is_gone, []).append(shortened(missing.value))
        for is_gone, values in noted.items():
            why = "gone from this run" if is_gone else "not among the rows that this run chose"
            more = f" and {len(values) - _MOST_NAMED:,} more" if values[_MOST_NAMED:] else ""
            note(
                "missing_slice",
                f"No gate measured {column}={', '.join(values[:_MOST_NAMED])}{more}: in "
                f"{earlier.folder.root}, but {why}. A gate with `slice: {column}=VALUE` "
                "requires a slice.",
                count=len(values),
            )

    def _fixed_limits(self, where: SliceKey | None) -> Iterator[Outcome]:
        reading = read(self.run.summary, self.target, self.gate.statistic, where)
        value, unsound = reading.value, self._unsound(reading)
        for kind, limit, side in (("min", self.gate.min, "below"), ("max", self.gate.max, "above")):
            if limit is None:
                continue
            if value is None or unsound:
                yield self._outcome(kind, where, value, False, unsound)
                continue
            excess = limit - value if kind == "min" else value - limit
            passed = excess <= _ROUNDING * abs(limit)
            verdict = "meets" if passed else f"is {excess:.4g} {side}"
            text = f"is {value:.6g}, which {verdict} the {kind} of {limit:g}."
            yield self._outcome(kind, where, value, passed, text)

    def _regression(self, where: SliceKey | None, baseline: _Baseline) -> Outcome:
        statistic, direction = self._regression_statistic
        reading = read(self.run.summary, self.target, statistic, where)
        earlier = baseline.run
        before = read(earlier.summary, self.target, statistic, where) if earlier else Reading()
        facts: dict[str, Any] = {"statistic": statistic, "baseline": baseline.run_dir}
        facts |= {"baseline_value": before.value} | ({"pinned": True} if self.gate.baseline else {})

        def outcome(passed: bool, text: str, **more: Any) -> Outcome:
            return self._outcome("max_regression", where, value, passed, text, **facts, **more)

        value, unsound = reading.value, self._unsound(reading)
        if value is None or unsound:
            return outcome(False, unsound)
        if self._is_reset:
            return outcome(True, f"is {value:.6g}, the new baseline.", new_baseline=True)
        if not earlier or before.value is None or self._has_other_settings(earlier):
            is_new = baseline.is_first or bool(earlier and self._is_new_slice(earlier, where))
            first = is_new and not self.run.record.partial
            cure = "A run that fails only for this becomes the baseline." if first else self._cure
            problem = self._why_not(earlier) if earlier else baseline.problem
            return outcome(False, f"has no baseline. {problem} {cure}", first=first)
        rows = [row_counts.covered_in_input(run, self.target, where) for run in (self.run, earlier)]
        if shortfall := row_counts.too_few_for_baseline(self.gate, *rows):
            return outcome(False, f"{shortfall} {self._cure}")
        if before.scored * row_counts.LEAST_OF_BASELINE < reading.scored:
            note(
                "small_baseline",
                f"The baseline {baseline.run_dir} scored under a tenth as many rows as this run "
                f"for a gate on {self.target}, so it says little. "
                "A gate's `baseline` names another.",
            )
        if where is None:
            self._note_skipped(earlier)
        passed, loss, verdict = self._loss(value, before.value, direction)
        text = f"is {value:.6g} against {before.value:.6g} in {baseline.run_dir}: {verdict}"
        return outcome(passed, text, regression=loss)

    def _is_new_slice(self, earlier: StoredRun, where: SliceKey | None) -> bool:
        """Whether the job's own baseline was sliced by this column, and lacked this value."""
        if where is None or self.gate.baseline or self._has_other_settings(earlier):
            return False
        return where[0] in earlier.record.slices and not earlier.scored_rows(where)

    def _note_skipped(self, earlier: StoredRun) -> None:
        new, old = (
            read(run.summary, self.target, "skip_rate").value or 0 for run in (self.run, earlier)
        )
        if new - old >= row_counts.MORE_SKIPPED:
            note(
                "more_skipped",
                f"{self.target} skipped {percent(new)} of the rows, and {percent(old)} in its "
                "baseline, which can hide a regression. A gate on skip_rate limits that.",
            )

    def _loss(
        self, value: float, before: float, direction: Direction | None
    ) -> tuple[bool, float, str]:
        """Whether `max_regression` is met, how much worse the value is, and that in words."""
        limit = self.gate.max_regression or 0.0
        losses = {"higher": before - value, "lower": value - before}
        loss = losses.get(direction or "", abs(value) - abs(before))
        passed = loss - limit <= _ROUNDING * max(abs(value), abs(before))
        verdict = "within" if passed else f"{loss - limit:.4g} over"
        text = f"worse by {loss:.4g}, which is {verdict} the max_regression of {limit:g}."
        return passed, loss, text if loss > 0 else "no worse."

    def _unsound(self, reading: Reading) -> str:
        """Why a reading cannot pass whatever its value, or nothing."""
        if reading.value is None:
            return _NOTHING
        shortfall = row_counts.too_few_scored(self.gate, reading)
        return f"is {reading.value:.6g}, but {shortfall}" if shortfall else ""

    @property
    def _slice(self) -> tuple[str | None, str | None]:
        given = self.gate.slice
        return (None, None) if given is None else slice_of(given, self.run.record.slices)

    def _slice_keys(self) -> list[SliceKey | None]:
        """The slices that the gate covers. None stands for all rows."""
        column, value = self._slice
        if column is None:
            return [None]
        if value is not None:
            return [(column, value)]
        values = row_counts.covered_slices(self.run, self.target, column)
        return [(column, value) for value in values or [""]]

    @property
    def _regression_statistic(self) -> tuple[str, Direction | None]:
        metric = self.run.record.metrics.get(self.target.metric)
        of_scores: Direction = "lower"
        if metric:
            declared = metric.traits.direction_of(self.target.value)
            of_scores = declared or metric.traits.direction
            if not declared:
                message = (
                    f"The regression gate on {self.target} assumed that {of_scores} is better. "
                    "Set the metric's `direction`."
                )
                note("assumed_direction", message)
        direction = direction_of(self.gate.statistic, of_scores)
        if direction == "zero" and self.gate.statistic == "mean" and self.target.value is None:
            return "mean_distance", "lower"
        return self.gate.statistic, direction

    @property
    def _key(self) -> GateKey:
        name, statistic = str(self.target), self._regression_statistic[0]
        return GateKey(name, statistic, *self._slice, self.gate.max_regression)

    @property
    def _is_reset(self) -> bool:
        return self.run.record.new_baseline and not self.gate.baseline

    @property
    def _cure(self) -> str:
        if self.gate.baseline:
            return "To hold it against another run, change the gate's baseline."
        return "To make a full run the baseline, give it --new-baseline."

    def _has(self, limit: str) -> bool:
        return getattr(self.gate, limit) is not None

    def _has_other_settings(self, earlier: StoredRun) -> bool:
        name = self.target.metric
        in_both = all(name in run.summary["metrics"] for run in (self.run, earlier))
        return in_both and not self.run.is_comparable(name, earlier, name)

    def _why_not(self, earlier: StoredRun) -> str:
        differs = self._has_other_settings(earlier)
        how = "measured it with other settings" if differs else "did not measure it"
        return f"{earlier.folder.root} {how}."

    def _outcome(
        self,
        kind: str,
        where: SliceKey | None,
        value: float | None,
        passed: bool,
        text: str,
        **facts: Any,
    ) -> Outcome:
        statistic = facts.pop("statistic", self.gate.statistic)
        in_slice = f" for {where[0]}={where[1]}" if where else ""
        return {
            "metric": str(self.target),
            "statistic": statistic,
            "slice": where and {"column": where[0], "value": where[1]},
            kind: getattr(self.gate, kind),
            "value": value,
            **facts,
            "passed": passed,
            "message": f"{self.target} {statistic}{in_slice} {text}",
        }
