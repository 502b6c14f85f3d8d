"""How many rows a run's input held, before `limit`, `sample` or `until` chose among them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from steelyard.core.batch import Batch
from steelyard.core.notes import Notes
from steelyard.datasets.source import Preview
from steelyard.results.aggregation.slicing import MAX_SLICE_VALUES, slices_of

MOST_ROWS_COUNTED = 200_000
_MOST_BYTES_COUNTED = 256 << 20


@dataclass(frozen=True)
class Population:
    """The size of the input of a run that scored only some of it."""

    rows: int
    """An estimate, for a large input."""
    is_random: bool
    """Whether the scored rows are a random sample, whose slices then stand for the input's."""
    slices: dict[str, dict[str, int]] = field(default_factory=dict)
    """The rows of each value, for the columns that were counted to the input's end."""

    @classmethod
    def count(cls, preview: Preview, columns: Sequence[str], is_random: bool) -> Self:
        """Count a small input exactly, by these slice columns too. Estimate a large one."""
        rows = size = 0
        counts = {column: Counter[str]() for column in columns}
        for block in (block for split, _ in preview.source.split() for block in split.blocks()):
            if rows >= MOST_ROWS_COUNTED or size >= _MOST_BYTES_COUNTED:
                return cls(max(preview.total_rows, rows), is_random)
            rows, size = rows + len(block.rows), size + block.size
            batch = Batch(block.rows, [])
            for column, own in counts.items():
                with Notes().collecting():  # The run notes the rows that it scores.
                    labels, numbers, _ = slices_of(column, batch.column(column))
                own.update(dict(zip(labels, np.bincount(numbers).tolist(), strict=True)))
        kept = {name: dict(own) for name, own in counts.items() if len(own) <= MAX_SLICE_VALUES}
        return cls(rows, is_random, kept)
