"""A response as a class label. The summary makes precision, recall and F1 from the details."""

import unicodedata
from typing import Any

from steelyard.core.inputs import Inputs, references_in
from steelyard.core.job import Names
from steelyard.core.scores import Score, Scores
from steelyard.core.texts import as_text, note_list_text
from steelyard.core.values import Row, is_blank
from steelyard.metrics.base import Metric, RowMetric, Traits
from steelyard.metrics.text.doubts import note_spellings


class Classification(RowMetric):
    ignore_case: bool = False
    """Whether to fold case, and full-width and half-width forms too."""
    labels: Names = []
    """The classes of the macro averages. By default, every label that was expected or given."""

    @property
    def traits(self) -> Traits:
        return Traits(
            "Whether the response is the right label; precision, recall and F1 for each label.",
            kind="classification",
        )

    @property
    def classes(self) -> list[str]:
        return [self._label("labels", label) for label in self.labels]

    def compute(self, inputs: Inputs) -> Scores:
        scores = super().compute(inputs)
        note_spellings(inputs, scores.values)
        return scores

    def score_row(self, row: Row) -> Score:
        label = self._label("response", row["response"])
        given = references_in(row["reference"])
        if isinstance(row["reference"], str):
            note_list_text("reference", row["reference"])
        right = [self._label("reference", one) for one in given if not is_blank(one)]
        expected = label if label in right else right[0]
        return Score(float(label == expected), {"label": label, "expected": expected})

    def _label(self, field: str, value: Any) -> str:
        text = as_text(field, value).strip()
        if self.ignore_case:
            return unicodedata.normalize("NFKC", text).casefold()
        return unicodedata.normalize("NFC", text)


METRICS: dict[str, type[Metric]] = {"classification": Classification}
