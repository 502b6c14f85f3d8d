"""From a dataset's URIs to batches of rows: sources, formats, chunks and samples."""
