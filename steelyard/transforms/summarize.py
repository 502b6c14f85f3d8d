"""`Summarize`: from scored rows to the statistics of a run's summary."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam

from steelyard.core.batch import REPEATED_ROW, FieldRules
from steelyard.core.errors import JobError, RunError
from steelyard.core.job import MetricChoice, Scoring
from steelyard.core.values import Row
from steelyard.metrics.base import with_computed
from steelyard.results.aggregation.summary import Summary, summarize
from steelyard.results.aggregation.tally import Tally
from steelyard.results.stored.batches import scored_batch
from steelyard.scoring.suite import MetricSuite
from steelyard.storage.run_folder import FORMAT
from steelyard.transforms.evaluate import BATCH_ROWS, Evaluate


class Summarize(beam.PTransform):
    """Gives one summary, with `rows`, `metrics` and `slices`, for each window that has rows.

    Args:
        metrics: By default, those of the `Evaluate` that the rows come from. Rows that were read
            back from storage need them, and the same other arguments as they were scored with.
        slices: Columns of the input, by whose values the rows are summarized too.
        cluster: A column of the input. Rows that share its value are not independent.
    """

    def __init__(
        self,
        metrics: Sequence[MetricChoice] | None = None,
        *,
        slices: str | Sequence[str] = (),
        cluster: str | None = None,
        columns: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self._settings = settings if metrics is None else {"metrics": metrics, **settings}
        self._slices = [slices] if isinstance(slices, str) else list(slices)
        self._cluster, self._columns = cluster, columns

    def expand(self, scored: Any) -> Any:
        source = _evaluate_before(scored)
        if source is None and "metrics" not in self._settings:
            raise JobError("These rows come from no Evaluate, so Summarize needs their metrics.")
        settings, columns = (source._settings, source._columns) if source else ({}, {})
        scoring = Scoring.parse(settings | self._settings)
        suite = MetricSuite.of(scoring)
        cluster = self._cluster or (REPEATED_ROW if scoring.repeats > 1 else None)
        counter = _Counter(
            suite,
            dict(self._columns or columns),
            self._slices,
            cluster,
            # A row's repeats may arrive apart, so they are counted as a cluster.
            replace(source._rules, repeats=1) if source else FieldRules(),
        )
        return (
            scored
            | "Gather" >> beam.BatchElements(BATCH_ROWS, BATCH_ROWS)
            | "Tally" >> beam.Map(counter.tally).with_output_types(Any)
            # A default for no rows needs a side input, for which Dask would score every row twice.
            | "Merge" >> beam.CombineGlobally(_MergeFn(suite)).without_defaults()
        )


def _evaluate_before(rows: Any) -> Evaluate | None:
    """The nearest one, through whatever filters and maps lie between."""
    while step := getattr(rows, "producer", None):
        enclosing = step
        while enclosing and not isinstance(enclosing.transform, Evaluate):
            enclosing = enclosing.parent
        if enclosing:
            found: Evaluate = enclosing.transform
            return found
        rows = next(iter(step.inputs), None)
    return None


@dataclass(frozen=True)
class _Counter:
    suite: MetricSuite
    columns: Mapping[str, str]
    slices: Sequence[str]
    cluster: str | None
    rules: FieldRules

    def tally(self, rows: list[Row]) -> Tally:
        suite = self.suite
        traits = {metric.name: metric.summarized for metric in suite.everything}
        batch = scored_batch(rows, traits, self.columns, self.rules)
        scores = dict(batch.scores)
        # A row does not carry the counts that a corpus score sums, and they are cheap to make.
        corpus = [metric for metric in suite.computed if metric.traits.kind == "corpus"]
        for name, again in with_computed(replace(batch, scores={}), corpus).scores.items():
            if again.failures.keys() - scores[name].failures.keys():
                raise RunError(f"The corpus score of '{name}' needs each row's `input` unchanged.")
            scores[name] = replace(scores[name], counts=again.failing(scores[name].failures).counts)
        return Tally.of(replace(batch, scores=scores), traits, self.slices, self.cluster)


class _MergeFn(beam.CombineFn):
    def __init__(self, suite: MetricSuite) -> None:
        self._suite = suite

    def create_accumulator(self) -> Tally:
        return Tally()

    def add_input(self, accumulator: Tally, tally: Tally) -> Tally:
        accumulator.merge(tally)
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[Tally]) -> Tally:
        merged = Tally()
        for accumulator in accumulators:
            merged.merge(accumulator)
        return merged

    def extract_output(self, accumulator: Tally) -> Summary:
        return {"format": FORMAT} | summarize(accumulator, self._suite.everything)
