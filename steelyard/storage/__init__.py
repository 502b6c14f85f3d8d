"""File formats, chunks and the run's folder, over fsspec."""
