"""What one launch hands to a runner. It pickles, and needs no Beam until its graph is built."""

from collections.abc import Sequence
from dataclasses import dataclass

from steelyard.models.session import Terms
from steelyard.results.finishing import Finishing
from steelyard.storage.reading import Chunk, Reader


@dataclass(frozen=True)
class Work:
    chunks: list[tuple[Chunk, frozenset[int]]]
    """Each with the indexes of its parts that are done already."""
    reader: Reader
    terms: Terms
    output_format: str
    slices: Sequence[str]
    cluster: str | None
    finishing: Finishing
