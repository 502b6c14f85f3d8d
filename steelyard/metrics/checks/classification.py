"""A response as a class label. The summary makes precision, recall and F1 from the details."""

import unicodedata
from typing import Any

from steelyard.core.scores import Score
from steelyard.core.values import Row, as_text, is_blank
from steelyard.metrics.base import Metric, RowMetric, Traits


class Classification(RowMetric):
    ignore_case: bool = False
    """Whether to fold case, and full-width and half-width forms too."""

    @property
    def traits(self) -> Traits:
        return Traits(
            "Whether the response is the right label; precision, recall and F1 for each label.",
            kind="classification",
        )

    def score_row(self, row: Row) -> Score:
        label = self._label("response", row["response"])
        given = row["reference"] if isinstance(row["reference"], list) else [row["reference"]]
        right = [self._label("reference", one) for one in given if not is_blank(one)]
        expected = label if label in right else right[0]
        return Score(float(label == expected), {"label": label, "expected": expected})

    def _label(self, field: str, value: Any) -> str:
        text = as_text(field, value).strip()
        if self.ignore_case:
            return unicodedata.normalize("NFKC", text).casefold()
        return unicodedata.normalize("NFC", text)


METRICS: dict[str, type[Metric]] = {"classification": Classification}
