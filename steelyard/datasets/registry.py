"""Which source reads a dataset."""

from steelyard.core.batch import REPEATED_ROW
from steelyard.core.errors import JobError
from steelyard.core.job import Dataset, Origin
from steelyard.core.notes import note
from steelyard.datasets.files import FileSource
from steelyard.datasets.filtering import Filtered
from steelyard.datasets.listing import list_files
from steelyard.datasets.runs import RunRows
from steelyard.datasets.source import Source
from steelyard.storage import bigquery
from steelyard.storage.location import Location, in_parallel
from steelyard.storage.run_folder import RunFolder


def open_source(dataset: Dataset) -> Source:
    """The source of a dataset whose URIs are absolute."""
    source = _source_at(dataset)
    if isinstance(source, RunRows) and source.cluster and not dataset.cluster:
        note(
            "lost_cluster",
            "The input's rows were not independent in their own run, so these intervals are too "
            f"narrow. Add --cluster {source.cluster.replace(REPEATED_ROW, 'input_id')}.",
        )
    if join := dataset.join:
        from steelyard.datasets.joining import Joined

        is_own = "encoding" in join.model_fields_set
        other = join if is_own else join.model_copy(update={"encoding": dataset.encoding})
        source = Joined(source, _source_at(other), join.key)
    return Filtered(source, dataset.where) if dataset.where else source


def _source_at(origin: Origin) -> Source:
    tables = [uri for uri in origin.uris if uri.startswith(bigquery.SCHEME)]
    folders = [RunFolder(Location.parse(uri)) for uri in origin.uris if uri not in tables]
    runs = [*filter(None, in_parallel(_as_run, folders))]
    if (tables or runs) and origin.uris[1:]:
        raise JobError("A BigQuery table or a run must be the dataset's only URI.")
    if tables or origin.query:
        from steelyard.datasets.bigquery import BigQuerySource

        table = bigquery.table_id(tables[0], "dataset") if tables else None
        return BigQuerySource(table, origin.query)
    if runs:
        if not runs[0].success.exists():
            raise JobError(f"The run {runs[0].root} has not finished, so it cannot be an input.")
        return RunRows(FileSource(list_files(Origin(uris=[str(runs[0].rows)]))), runs[0])
    return FileSource(list_files(origin))


def _as_run(run: RunFolder) -> RunFolder | None:
    entry = run.root.entry()
    return run if entry and entry.is_folder and run.record.exists() and run.job.exists() else None
