"""How well a judge's scores agree with labels. What is undefined is None."""

from typing import Any

import numpy as np

from steelyard.stats.exact import Floats


def by_category(scores: Floats, labels: Floats) -> dict[str, Any]:
    """Accuracy, Cohen's kappa and the confusion table, which has a line for each label."""
    values, places = np.unique(np.concatenate([labels, scores]), return_inverse=True)
    counts = np.zeros((len(values), len(values)), np.int64)
    np.add.at(counts, tuple(np.split(places, 2)), 1)
    by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0) / len(labels))
    gaps = np.subtract.outer(values, values)

    def kappa(costs: Floats) -> float | None:
        expected = (costs * by_chance).sum()
        return float(1 - (costs * counts).sum() / expected) if expected else None

    return {
        "accuracy": float(counts.trace() / len(labels)),
        "kappa": kappa(np.abs(np.sign(gaps))),
        "weighted_kappa": kappa(gaps**2),
        "confusion": {"values": values.tolist(), "counts": counts.tolist()},
    }


def by_rank(scores: Floats, labels: Floats) -> dict[str, float | None]:
    """Correlations, and where the labels take two values, the AUC for the higher one."""
    from scipy import stats

    found: dict[str, float | None] = dict.fromkeys(["spearman", "kendall", "pearson"])
    if np.ptp(scores) and np.ptp(labels):
        ranks = stats.rankdata([scores, labels], axis=1)
        found["spearman"] = float(np.corrcoef(ranks)[0, 1])
        found["kendall"] = float(stats.kendalltau(scores, labels).statistic)
        found["pearson"] = float(np.corrcoef(scores, labels)[0, 1])
    if len(np.unique(labels)) == 2:
        higher = labels == labels.max()
        wins = stats.mannwhitneyu(scores[higher], scores[~higher], method="asymptotic").statistic
        found["auc"] = float(wins / higher.sum() / (~higher).sum())
    return found
