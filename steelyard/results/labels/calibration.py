"""Metrics held against people's labels, as one JSON value. docs/rows.md describes its keys."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from steelyard.core.errors import JobError, StoreError, alternatives
from steelyard.core.values import as_label
from steelyard.metrics.base import Traits
from steelyard.results.aggregation.slicing import cluster_hashes
from steelyard.results.display import counted, distinct_labels, number
from steelyard.results.excerpts import excerpt
from steelyard.results.labels.sheets import read_sheet, repeated_id
from steelyard.results.labels.store import Labels, label_value, save_calibration, saved_labels
from steelyard.results.report import rewrite_report
from steelyard.results.stored.rows import metric_values
from steelyard.results.stored.run import RowAddress, StoredRun, input_batch
from steelyard.stats import agreement
from steelyard.stats.corrected import ClusterTotals, Judged, Labelled, corrected_mean
from steelyard.stats.exact import Floats, Integers
from steelyard.stats.intervals import CONFIDENCE
from steelyard.storage.location import Location

FORMAT = 1
RANDOM_SAMPLE = (
    "The corrected mean and its interval hold only if the labelled rows are a random sample of "
    "the run's rows."
)
_FEW_LABELS = 50
_FEW_TO_BE_A_COPY = 20
_MOST_CATEGORIES = 21
_MOST_COLUMNS_KEPT = 1000
_UNLIKELY_Z = 3
_DISAGREEMENTS_LISTED = 10

Path = str | os.PathLike[str]


class _Sample(NamedTuple):
    """The rows that have a score and at least one label."""

    addresses: list[RowAddress]
    scores: Floats
    labels: Floats
    """A column for each person, with NaN where they gave none."""
    clusters: Integers | None
    totals: ClusterTotals | None
    unscored: int

    @property
    def means(self) -> Floats:
        return np.asarray(np.nanmean(self.labels, axis=1))

    @property
    def each_label(self) -> Labelled:
        rows, people = np.nonzero(~np.isnan(self.labels))
        return Labelled(self.scores[rows], self.labels[rows, people])


def calibrate(
    path: Path,
    metrics: Sequence[str],
    column: str | None = None,
    sheets: Sequence[Path] = (),
    encoding: str = "utf-8",
    keep: bool = True,
) -> dict[str, Any]:
    """The labels are in a column of the input, in a sheet for each person, or kept with the run."""
    run = StoredRun.open(path)
    if column and sheets:
        raise JobError("Give --labels or --labels-file, not both.")
    for metric in metrics or [""]:
        if metric not in run.summary["metrics"]:
            options = alternatives(metric, run.summary["metrics"], "metrics")
            raise JobError(f"--metric: {run.folder.root} has no metric '{metric}'. {options}")
    files = list(dict.fromkeys(map(Location.parse, sheets)))
    names = distinct_labels([str(file) for file in files]) if files else []
    people = [read_sheet(run, *own, encoding) for own in zip(files, names, strict=True)]
    samples, found = {}, {}
    for metric in metrics:
        # Two judges of one question share its labels.
        own = (
            []
            if column
            else people
            or next(filter(None, (saved_labels(run, m) for m in (metric, *metrics))), [])
        )
        if not (column or own):
            raise JobError(f"The run has no labels for '{metric}'. Give --labels-file or --labels.")
        samples[metric] = _read(run, metric, column, own)
        found[metric] = _calibrated(
            run, metric, samples[metric], column, [one.person for one in own]
        )
    last = found[metrics[-1]]
    if keep and not column:
        try:
            for metric, result in found.items():
                for labels in people:
                    labels.save(run, metric)
                save_calibration(run, result)
            rewrite_report(path)
        except StoreError as error:
            last["warnings"].append(f"The labels could not be kept with the run. {error}")
    return (
        last
        if len(found) == 1
        else last | {"metrics": found, "comparisons": _judges_compared(run, samples)}
    )


def _read(run: StoredRun, metric: str, column: str | None, people: Sequence[Labels]) -> _Sample:
    record = run.record
    is_pair = record.metrics[metric].traits.kind == "pairwise"
    totals = ClusterTotals() if record.cluster else None
    columns: set[str] = set()
    seen: Counter[str] = Counter()
    addresses, kept, unscored = [], [], 0
    for part, rows in enumerate(run.rows_by_part()):
        batch, scores = input_batch(rows), metric_values(rows, metric)
        ids = [as_label(own) for own in batch.ids]
        given = {own.person: [*map(own.by_id.get, ids)] for own in people} or {
            "--labels": batch.column(str(column))
        }
        labels = np.full((len(rows), len(given)), np.nan)
        for person, (source, values) in enumerate(given.items()):
            for row in (at for at, value in enumerate(values) if value is not None):
                place = f"{source}: row '{ids[row]}' has {{}} in '{column or 'label'}'"
                labels[row, person] = label_value(values[row], is_pair, place)
        scored, labelled = ~np.isnan(scores), ~np.isnan(labels).all(axis=1)
        seen.update(itertools.compress(ids, labelled) if people else ())
        clusters = np.zeros(len(rows), np.int64)
        if record.cluster and totals:
            clusters = cluster_hashes(batch, record.cluster)
            totals.add(scores[scored], clusters[scored])
        both = scored & labelled
        addresses += [RowAddress(part, row) for row in np.flatnonzero(both).tolist()]
        kept.append((scores[both], labels[both], clusters[both]))
        unscored += int((labelled & ~scored).sum())
        if len(columns) < _MOST_COLUMNS_KEPT:
            columns |= batch.keys
    for own, count in seen.most_common(1):
        if count > 1:
            raise repeated_id(run, own)
    if column and not addresses and not unscored:
        options = alternatives(column, sorted(columns - {column}), "other columns")
        raise JobError(
            f"--labels: no row of {run.folder.root} has a value for '{column}'. {options}"
        )
    if len(addresses) < 2:
        raise JobError(
            f"Calibrating needs rows with both a label in '{column or 'label'}' and a score for "
            f"'{metric}', and the run has {len(addresses)}. Label a random sample of "
            f"{_FEW_LABELS} or more."
        )
    scores, labels, clusters = map(np.concatenate, zip(*kept, strict=True))
    return _Sample(addresses, scores, labels, clusters if totals else None, totals, unscored)


def _calibrated(
    run: StoredRun, metric: str, sample: _Sample, column: str | None, people: Sequence[str]
) -> dict[str, Any]:
    own, traits, each = (
        run.summary["metrics"][metric],
        run.record.metrics[metric].traits,
        sample.each_label,
    )
    if own["mean"] is None or own["std"] is None:
        raise JobError(f"The scores of '{metric}' are too large to calibrate.")
    same_scale = _is_on_the_scale(each, traits)
    scale = (0, 1) if each.is_pass_fail else traits.scale if same_scale else None
    judged = Judged(own["scored"], own["mean"], own["std"], sample.totals)
    by_row = Labelled(sample.scores, sample.means, sample.clusters)
    mean, interval = corrected_mean(by_row, judged, scale)
    warnings = list(_warnings(by_row, judged, own["failed"], same_scale))
    if (
        column
        and "generation" in run.summary
        and run.summary["usage"].get("reused", 0) < run.summary["rows"]
    ):
        warnings.append(
            f"This run generated its responses afresh, so the labels in '{column}' may be about "
            "other responses. Label this run's own, with `steelyard label`."
        )
    columns = zip(people, sample.labels.T, strict=False)
    for (one, a), (other, b) in itertools.combinations(columns, 2):
        if np.array_equal(a, b, equal_nan=True) and len(a) >= _FEW_TO_BE_A_COPY:
            warnings.append(f"{one} and {other} have the same labels, but count as two people.")
    found = {
        "format": FORMAT,
        "run_dir": str(run.folder.root),
        "metric": metric,
        "labels": column or ", ".join(people),
        "cluster": run.record.cluster,
        "scored": own["scored"],
        "labelled": len(sample.scores),
        "labelled_but_failed": sample.unscored,
        "judge_mean": own["mean"],
        "label_mean": float(by_row.labels.mean()),
        "corrected_mean": mean,
        "ci": interval,
        "bias": own["mean"] - mean if same_scale else None,
        "agreement": _agreement(each, same_scale and _is_in_categories(each, traits)),
        "disagreements": _disagreements(run, metric, sample, same_scale),
        "assumption": RANDOM_SAMPLE,
        "warnings": warnings,
    }
    return found | ({"people": _between_people(sample, people, traits)} if people[1:] else {})


def _agreement(sample: Labelled, in_categories: bool) -> dict[str, Any]:
    found = agreement.by_category(sample.scores, sample.labels) if in_categories else {}
    return found | agreement.by_rank(sample.scores, sample.labels)


def _between_people(sample: _Sample, people: Sequence[str], traits: Traits) -> dict[str, Any]:
    """How people agree with each other, over every two labels of one row: the judge's ceiling."""
    pairs = np.vstack(
        [sample.labels[:, own] for own in itertools.combinations(range(len(people)), 2)]
    )
    shared = Labelled(*pairs[~np.isnan(pairs).any(axis=1)].T)
    return {
        "labelled": dict(zip(people, (~np.isnan(sample.labels)).sum(axis=0).tolist(), strict=True)),
        "pairs": len(shared.labels),
        "agreement": _agreement(shared, _is_in_categories(shared, traits))
        if len(shared.labels) > 1
        else {},
    }


def _disagreements(
    run: StoredRun, metric: str, sample: _Sample, same_scale: bool
) -> list[dict[str, Any]]:
    scores, labels = sample.scores, sample.means
    gaps = np.abs(scores - labels if same_scale else _shares(scores) - _shares(labels))
    listed = [at for at in np.argsort(-gaps, kind="stable")[:_DISAGREEMENTS_LISTED] if gaps[at]]
    rows = run.rows_at(sample.addresses[at] for at in listed)
    return [
        {
            "id": (row := rows[sample.addresses[at]])["id"],
            **excerpt(run.record, metric, row),
            "score": float(scores[at]),
            "label": float(labels[at]),
        }
        for at in listed
    ]


def _shares(values: Floats) -> Floats:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def _judges_compared(run: StoredRun, samples: dict[str, _Sample]) -> list[dict[str, Any]]:
    """For every two metrics, on the rows that both scored: whose ranks follow the labels better."""
    found = []
    pairs = list(itertools.combinations(samples, 2))
    for names in pairs:
        one, other = (samples[name] for name in names)
        places = {address: at for at, address in enumerate(other.addresses)}
        rows = [at for at, address in enumerate(one.addresses) if address in places]
        sign = 1 if len({run.summary["metrics"][name]["direction"] for name in names}) == 1 else -1
        scores = one.scores[rows], sign * other.scores[[places[one.addresses[at]] for at in rows]]
        clusters = None if one.clusters is None else one.clusters[rows]
        difference, ends, p_value = agreement.rank_difference(*scores, one.means[rows], clusters)
        p_value = p_value and min(p_value * len(pairs), 1)
        found.append(
            {
                "metrics": list(names),
                "rows": len(rows),
                "better": names[difference < 0] if difference else None,
                "difference": difference,
                "ci": ends,
                "p_value": p_value,
                "significant": p_value is not None and p_value < 1 - CONFIDENCE,
            }
        )
    return found


def _is_on_the_scale(sample: Labelled, traits: Traits) -> bool:
    """Whether labels and scores share a scale. Labels of only 0 and 1 mean fail and pass."""
    if sample.is_pass_fail:
        low, high = traits.scale or (sample.scores.min(), sample.scores.max())
        return bool(low >= 0 and high <= 1)
    low, high = traits.scale or (-math.inf, math.inf)
    return bool(low <= sample.labels.min() and sample.labels.max() <= high)


def _is_in_categories(sample: Labelled, traits: Traits) -> bool:
    values = np.union1d(sample.scores, sample.labels)
    step = 0.5 if traits.kind == "pairwise" else 1
    return len(values) <= _MOST_CATEGORIES and not (values % step).any()


def _warnings(sample: Labelled, judged: Judged, failed: int, same_scale: bool) -> Iterator[str]:
    rows, mean = len(sample.scores), float(sample.scores.mean())
    by_chance = _UNLIKELY_Z * judged.std * math.sqrt(max(1 / rows - 1 / judged.rows, 0))
    if sample.clusters is None and abs(mean - judged.mean) > by_chance > 0:
        yield (
            f"The labelled rows do not look like a random sample: the metric's mean is "
            f"{number(mean)} on them and {number(judged.mean)} on all rows."
        )
    if rows < _FEW_LABELS:
        yield f"With fewer than {_FEW_LABELS} labelled rows, the interval may be too narrow."
    if failed:
        yield f"The metric failed on {counted(failed, 'row')}, which these figures leave out."
    if not same_scale:
        yield "The labels are not on the metric's scale. The corrected mean is on the labels'."
