"""Which source reads a dataset."""

from steelyard.core.job import Dataset
from steelyard.datasets.files import FileSource
from steelyard.datasets.listing import list_files
from steelyard.datasets.source import Source


def open_source(dataset: Dataset) -> Source:
    """The source of a dataset whose URIs are absolute."""
    return FileSource(list_files(dataset))
