"""What one launch hands to a runner. It pickles, and needs no Beam until its graph is built."""

from collections.abc import Sequence
from dataclasses import dataclass

from steelyard.datasets.reading import Chunk, Reader
from steelyard.results.finalizer import Finalizer
from steelyard.scoring.config import SessionConfig


@dataclass(frozen=True)
class GraphSpec:
    chunks: list[tuple[Chunk, frozenset[int]]]
    """Each with the indexes of its parts that are done already."""
    reader: Reader
    config: SessionConfig
    output_format: str
    slices: Sequence[str]
    cluster: str | None
    finalizer: Finalizer
