"""Which earlier run a regression gate is held against."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, Self

from steelyard.core.settings import digest
from steelyard.results.stored.history import PastRun, past_runs
from steelyard.results.stored.run import StoredRun
from steelyard.storage.location import Location
from steelyard.storage.run_folder import SHARED_FOLDER

_SAME_GATE = 3


class GateKey(NamedTuple):
    """What makes two runs' regression gates the same gate."""

    metric: str
    """As the summary's `gates` name it: with its variant, and its named value."""
    statistic: str
    column: str | None = None
    value: str | None = None
    """With a `column`, None stands for each of its values."""
    max_regression: float | None = None


class JobHistory:
    """The full runs of one job name, newest first, and the choice of a baseline among them.

    A baseline's folder may be deleted, so an empty file under `_steelyard/baselines` records that
    the job has had one for a metric's settings. Released runs left none, but their `gates` tell.
    """

    def __init__(self, runs: Callable[[], Iterable[PastRun]]) -> None:
        self._runs = cache(lambda: [run for run in runs() if not run.record.partial][::-1])
        self._finished: dict[str, StoredRun | None] = {}

    @classmethod
    def before(cls, run: StoredRun) -> Self:
        """The history that a run is held against. It is read only if needed."""
        name, created = run.record.name, run.record.created
        return cls(
            lambda: (
                past
                for past in (past_runs(run.folder.prefix) if name is not None else ())
                if past.record.name == name and past.record.created <= created
                if past.folder != run.folder
            )
        )

    def __iter__(self) -> Iterator[StoredRun]:
        for past in self._runs():
            if past.folder.id not in self._finished:
                self._finished[past.folder.id] = past.finished()
            if run := self._finished[past.folder.id]:
                yield run

    def last_passed(self) -> StoredRun | None:
        return next(filter(_may_serve, self), None)

    def baseline(self, gate: GateKey, like: StoredRun) -> StoredRun | None:
        """The latest run that passed this gate, of those that measured its metric as `like` did.

        Failing that, the latest that passed the most similar gate. A run with no regression gate
        on the metric serves only as the job's first baseline, until a run passes against it.
        Runs that chose their rows by the same `where` come first.
        """

        def serving() -> Iterator[StoredRun]:
            return filter(_may_serve, self._comparable(gate.metric, like))

        same_rows = (run for run in serving() if run.record.where == like.record.where)
        found = self._best_of(same_rows, gate, like)
        return found if found and _likeness(found, gate) else self._best_of(serving(), gate, like)

    def _best_of(
        self, runs: Iterable[StoredRun], gate: GateKey, like: StoredRun
    ) -> StoredRun | None:
        alike: dict[int, list[StoredRun]] = {}
        for run in runs:
            likeness = _likeness(run, gate)
            alike.setdefault(likeness, []).append(run)
            if likeness == _SAME_GATE or (likeness and run.record.new_baseline):
                break
        if not alike:
            return None
        if max(alike) or not self.has_had_baseline(gate.metric, like):
            return alike[max(alike)][0]
        marks = _marks(like, _metric_of(gate.metric, like))
        held = (_chosen_baseline(outcome) for run in self for outcome in _regressions(run))
        served = {uri.rpartition("/")[2] for uri in held if uri}
        return next((r for r in alike[0] if _mark_of(r) in marks or r.folder.id in served), None)

    def has_had_baseline(self, metric: str, like: StoredRun) -> bool:
        """Whether an earlier run with these settings was a baseline or was held against one."""
        name = _metric_of(metric, like)
        return bool(_marks(like, name) - {_mark_of(like)}) or any(
            _metric_of(outcome["metric"], run) == name and _shows_baseline(outcome, run)
            for run in self._comparable(metric, like)
            for outcome in _regressions(run)
        )

    def _comparable(self, metric: str, like: StoredRun) -> Iterator[StoredRun]:
        name = _metric_of(metric, like)
        if name not in like.summary["metrics"]:  # Generation and usage have no signature.
            return iter(self)
        measured = (run for run in self if name in run.summary["metrics"])
        return (run for run in measured if like.is_comparable(name, run, name))


def next_baselines(prefix: Location) -> set[str]:
    """The ids of the runs that a job under the prefix would next take as a baseline.

    A job's file is not at hand, so this answers for every gate and setting that its runs had.
    """
    runs, found = past_runs(prefix), []
    for name in {run.record.name for run in runs} - {None}:
        history = JobHistory(partial(list, [run for run in runs if run.record.name == name]))
        asked: dict[tuple[GateKey, str | None, bool], StoredRun] = {}
        for run in history:
            for gate in _gates_of(run):
                settings = _settings(run, _metric_of(gate.metric, run))
                # A filter may change every night, so only whether there is one counts here.
                asked.setdefault((gate, settings, bool(run.record.where)), run)
        found += [history.baseline(gate, like) for (gate, *_), like in asked.items()]
        # For a gate that the job has not had yet.
        found.append(history.last_passed())
    return {run.folder.id for run in found if run}


def mark_baselines(run: StoredRun) -> None:
    """Record that the job has a baseline: this run, or the one that it was held against."""
    if run.record.partial or run.record.name is None:
        return
    shown = (outcome for outcome in _regressions(run) if _shows_baseline(outcome, run))
    for metric, uri in {(own["metric"], _chosen_baseline(own)) for own in shown}:
        name, baseline = _metric_of(metric, run), StoredRun.open(uri) if uri else run
        if not _marks(run, name) or not _likeness(baseline, GateKey(metric, "")):
            (_marks_folder(run, name) / _mark_of(baseline)).write(b"")


def _regressions(run: StoredRun) -> list[dict[str, Any]]:
    return [outcome for outcome in run.summary["gates"] if "max_regression" in outcome]


def _chosen_baseline(outcome: Mapping[str, Any]) -> str | None:
    is_held = outcome.get("baseline_value") is not None and not outcome.get("pinned")
    return outcome["baseline"] if is_held else None


def _may_serve(run: StoredRun) -> bool:
    # A run that lacked only a baseline must count, or no run could ever be the first to pass.
    is_exact_enough = run.summary.get("sampling", {}).get("can_be_baseline", True)
    return (
        is_exact_enough
        and run.summary["status"] != "too_many_failures"
        and all(outcome["passed"] or outcome.get("first") for outcome in run.summary["gates"])
    )


def _shows_baseline(outcome: Mapping[str, Any], run: StoredRun) -> bool:
    """Whether the run was held against a baseline, or became one."""
    if outcome.get("first") or outcome.get("new_baseline"):
        return _may_serve(run)
    return outcome.get("baseline_value") is not None


def _likeness(run: StoredRun, gate: GateKey) -> int:
    """From 0, for a run with no regression gate on the metric, to `_SAME_GATE`."""
    name = _metric_of(gate.metric, run)
    on_metric = [own for own in _regressions(run) if _metric_of(own["metric"], run) == name]
    same = [
        own
        for own in on_metric
        if (own["metric"], own["statistic"]) == (gate.metric, gate.statistic)
        and (own["slice"] or {}).get("column") == gate.column
        and (gate.value is None or own["slice"]["value"] == gate.value)
    ]
    if gate.column and gate.value is None:
        slices = run.summary["slices"].get(gate.column, {})
        figures = {value: own["metrics"].get(name) for value, own in slices.items()}
        covered = {v for v, own in figures.items() if not own or own["scored"] or own["failed"]}
        same = same if covered <= {own["slice"]["value"] for own in same} else []
    limit = gate.max_regression or 0
    if any(own["max_regression"] <= limit and not own.get("pinned") for own in same):
        return _SAME_GATE
    return bool(on_metric) + bool(same)


def _gates_of(run: StoredRun) -> Iterator[GateKey]:
    for own in _regressions(run):
        column, value = ((own["slice"] or {}).get(key) for key in ("column", "value"))
        for one in {value, None}:
            yield GateKey(own["metric"], own["statistic"], column, one, own["max_regression"])


def _metric_of(target: str, run: StoredRun) -> str:
    """The metric of `name` or `name.value`."""
    names = (name for name in run.summary["metrics"] if f"{target}.".startswith(f"{name}."))
    return max(names, key=len, default=target)


def _settings(run: StoredRun, metric: str) -> str | None:
    own = run.record.metrics.get(metric)
    return (own.logic_hash or own.signature) if own else None


def _marks_folder(run: StoredRun, metric: str) -> Location:
    key = digest([run.record.name, metric, _settings(run, metric)])
    return run.folder.prefix / SHARED_FOLDER / "baselines" / key


def _marks(run: StoredRun, metric: str) -> set[str]:
    return {entry.location.name for entry in _marks_folder(run, metric).children()}


def _mark_of(run: StoredRun) -> str:
    """Not its id alone, which a new run may take once the folder is deleted."""
    return digest(run.record.created)
