"""A metric held against human labels, as one JSON value. docs/results.md describes its keys."""

import math
import os
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from steelyard.core.errors import JobError, alternatives
from steelyard.core.values import as_label, is_blank
from steelyard.metrics.base import Traits
from steelyard.results.aggregation.slicing import cluster_hashes
from steelyard.results.display import counted, number
from steelyard.results.stored.run import StoredRun, input_batch, metric_values
from steelyard.stats import agreement
from steelyard.stats.corrected import ClusterTotals, Judged, Labelled, corrected_mean

FORMAT = 1
RANDOM_SAMPLE = (
    "The corrected mean and its interval hold only if the labelled rows are a random sample of "
    "the run's rows."
)

_FEW_LABELS = 50
_MOST_CATEGORIES = 21
_MOST_COLUMNS_KEPT = 1000
_LARGEST_LABEL = 1e100
_UNLIKELY_Z = 3
_PASS_FAIL = {
    **dict.fromkeys(("true", "yes", "pass", "ok", "good", "はい", "合格", "○", "〇", "◯"), 1.0),
    **dict.fromkeys(("false", "no", "fail", "ng", "bad", "いいえ", "不合格", "×", "✕"), 0.0),
}
_CHOICES = {"candidate": 1.0, "tie": 0.5, "baseline": 0.0, "b": 1.0, "same": 0.5, "a": 0.0}


def calibrate_run(path: str | os.PathLike[str], metric: str, column: str) -> dict[str, Any]:
    """Hold a metric against the labels in an input column, which is empty where a row has none."""
    run = StoredRun.open(path)
    summary, record = run.summary, run.record
    if metric not in summary["metrics"]:
        options = alternatives(metric, summary["metrics"], "metrics")
        raise JobError(f"--metric: {run.folder.root} has no metric '{metric}'. {options}")
    own, traits = summary["metrics"][metric], record.metrics[metric].traits
    totals = ClusterTotals() if record.cluster else None
    sample, unscored = _read_labels(run, metric, column, totals)
    labelled = len(sample.labels)
    if labelled < 2 or own["mean"] is None or own["std"] is None:
        raise JobError(
            f"Calibrating needs rows with both a label in '{column}' and a score for '{metric}', "
            f"and the run has {labelled}. Label a random sample of {_FEW_LABELS} or more."
        )
    same_scale = _is_on_the_scale(sample, traits)
    scale = (0, 1) if sample.is_pass_fail else traits.scale if same_scale else None
    judged = Judged(own["scored"], own["mean"], own["std"], totals)
    mean, interval = corrected_mean(sample, judged, scale)
    found = agreement.by_rank(sample.scores, sample.labels)
    if same_scale and _is_in_categories(sample, traits):
        found = agreement.by_category(sample.scores, sample.labels) | found
    return {
        "format": FORMAT,
        "run_dir": str(run.folder.root),
        "metric": metric,
        "labels": column,
        "cluster": record.cluster,
        "scored": own["scored"],
        "labelled": labelled,
        "labelled_but_failed": unscored,
        "judge_mean": own["mean"],
        "label_mean": float(sample.labels.mean()),
        "corrected_mean": mean,
        "ci": interval,
        "bias": own["mean"] - mean if same_scale else None,
        "agreement": found,
        "assumption": RANDOM_SAMPLE,
        "warnings": list(_warnings(sample, judged, own["failed"], same_scale)),
    }


def _read_labels(
    run: StoredRun, metric: str, column: str, totals: ClusterTotals | None
) -> tuple[Labelled, int]:
    """The labelled rows that have a score, and the number of those that have none."""
    record = run.record
    is_pair = record.metrics[metric].traits.kind == "pairwise"
    columns: set[str] = set()
    kept = [(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))]
    unscored = 0
    for rows in run.rows_by_part():
        batch, scores = input_batch(rows), metric_values(rows, metric)
        given = zip(batch.ids, batch.column(column), strict=True)
        labels = np.array([_label(own, value, column, is_pair) for own, value in given])
        scored, labelled = ~np.isnan(scores), ~np.isnan(labels)
        clusters = np.zeros(len(rows), np.int64)
        if record.cluster and totals:
            clusters = cluster_hashes(batch, record.cluster)
            totals.add(scores[scored], clusters[scored])
        both = scored & labelled
        kept.append((scores[both], labels[both], clusters[both]))
        unscored += int((labelled & ~scored).sum())
        if len(columns) < _MOST_COLUMNS_KEPT:
            columns |= batch.keys
    scores, labels, clusters = map(np.concatenate, zip(*kept, strict=True))
    if not len(labels) and not unscored:
        options = alternatives(column, sorted(columns - {column}), "other columns")
        raise JobError(
            f"--labels: no row of {run.folder.root} has a value for '{column}'. {options}"
        )
    return Labelled(scores, labels, clusters if totals else None), unscored


def _label(row_id: Any, value: Any, column: str, is_pair: bool) -> float:
    """A row's label as a number, or NaN if it has none."""
    if is_blank(value):
        return math.nan
    text = unicodedata.normalize("NFKC", as_label(value)).strip().casefold()
    words = _CHOICES if is_pair else _PASS_FAIL
    try:
        label = words[text] if text in words else float(text)
    except ValueError:
        label = math.nan
    if not abs(label) < _LARGEST_LABEL:
        names = "CANDIDATE, BASELINE or TIE" if is_pair else "true or false"
        raise JobError(
            f"--labels: row '{as_label(row_id)}' has {as_label(value)[:80]!r} in '{column}'. "
            f"A label is a number, or {names}. Leave it empty where a row has none."
        )
    return label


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
