"""A job, checked against its data and cut into work. Nothing is written or called."""

from dataclasses import dataclass
from functools import cached_property

from steelyard.core.batch import Batch
from steelyard.core.job import Job
from steelyard.core.notes import Note, Notes
from steelyard.core.settings import digest
from steelyard.datasets.chunking import Chunking, cut
from steelyard.datasets.formats.source import InputFile
from steelyard.datasets.listing import list_files
from steelyard.datasets.reading import Reader
from steelyard.datasets.survey import Survey, survey
from steelyard.metrics.learned.base import LearnedMetric
from steelyard.metrics.python_function import PythonMetric
from steelyard.pipeline.columns import DatasetColumns, expected_columns, settle
from steelyard.results.aggregation.tally import Tally
from steelyard.results.experiments import Experiment
from steelyard.results.gates.outcomes import check_gates
from steelyard.scoring.suite import MetricSuite


@dataclass(frozen=True)
class CheckedJob:
    """What is known without reading a row: enough to recognise a run."""

    job: Job
    suite: MetricSuite
    files: list[InputFile]
    experiment: Experiment | None
    notes: list[Note]

    @cached_property
    def parts_of_identity(self) -> dict[str, str]:
        """By content, not by path: a scheduler's retry may check the job out somewhere else."""
        job = self.job
        rest = {"name", "gates", "max_failure_rate", "output_format", "reuse"}
        return {
            "input": digest([[file.name, file.size, file.version] for file in self.files]),
            "dataset settings": digest(
                job.dataset.model_dump(exclude={"uris"}, exclude_defaults=True)
            ),
            "metrics or models": digest(self.suite.identity()),
            "settings": digest(job.model_dump(include=rest, exclude_defaults=True)),
        }

    @property
    def fingerprint(self) -> str:
        return "-".join(part[:12] for part in self.parts_of_identity.values())


@dataclass(frozen=True)
class Plan:
    checked: CheckedJob
    survey: Survey
    chunking: Chunking
    reader: Reader
    aliases: list[str]
    """A sentence for each column that is read under a field's other name."""
    notes: list[Note]
    """On the whole job, those of `checked` among them."""

    @property
    def layout(self) -> str:
        """Equal where the same rows fall into the same parts."""
        chunks = [
            [chunk.index, chunk.keep, [[s.file.name, s.start, s.end] for s in chunk.spans]]
            for chunk in self.chunking.chunks
        ]
        return digest([chunks, vars(self.reader)])


def check(job: Job) -> CheckedJob:
    with Notes().collecting() as notes:
        suite = MetricSuite.of(job)
        traits = {metric.name: metric.traits for metric in suite.metrics}
        check_gates(job.gates, traits, job.dataset.slices, named=job.name is not None)
        files, experiment = list_files(job.dataset), Experiment.of(job, suite)
    return CheckedJob(job, suite, files, experiment, notes.on_whole_job())


def plan(checked: CheckedJob) -> Plan:
    dataset, suite = checked.job.dataset, checked.suite
    with Notes().collecting() as notes:
        look = survey(checked.files, expected_columns(dataset, suite))
        columns = settle(dataset, suite, DatasetColumns(look.sample, look.further_rows))
        if dataset.slices and not (dataset.limit or dataset.sample):
            # Refuses a column of too many values, if the sample shows that, before any payment.
            Tally().merge(Tally.of(Batch(look.sample, []), {}, dataset.slices, None))
        may_be_slow = any(isinstance(m, PythonMetric | LearnedMetric) for m in suite.metrics)
        chunking = cut(look, dataset, bool(suite.models), columns.id is not None, may_be_slow)
    reader = Reader(columns.mapping, columns.id, chunking.batch_rows)
    return Plan(
        checked, look, chunking, reader, columns.aliases, checked.notes + notes.on_whole_job()
    )
