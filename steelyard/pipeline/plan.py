"""A job, checked against its data and cut into work. Nothing is written or called."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from steelyard.core.batch import Batch
from steelyard.core.job import Job
from steelyard.core.settings import digest
from steelyard.metrics.learned.base import LearnedMetric
from steelyard.metrics.lineup import Lineup
from steelyard.metrics.python_function import PythonMetric
from steelyard.pipeline.columns import Seen, expected_columns, settle
from steelyard.results.experiments import Experiment
from steelyard.results.gates import check_gates
from steelyard.results.tally import Tally
from steelyard.storage.chunking import Chunking, cut
from steelyard.storage.formats.source import InputFile
from steelyard.storage.listing import list_files
from steelyard.storage.reading import Reader
from steelyard.storage.survey import Survey, survey

Note = Callable[[str], None]
"""Tells the user of a choice that was made for them."""


@dataclass(frozen=True)
class Checked:
    """What is known without reading a row: enough to recognise a run."""

    job: Job
    lineup: Lineup
    files: list[InputFile]
    experiment: Experiment | None = None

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
            "metrics or models": digest(self.lineup.identity()),
            "settings": digest(job.model_dump(include=rest, exclude_defaults=True)),
        }

    @property
    def fingerprint(self) -> str:
        return "-".join(part[:12] for part in self.parts_of_identity.values())


@dataclass(frozen=True)
class Plan:
    checked: Checked
    survey: Survey
    chunking: Chunking
    reader: Reader

    @property
    def layout(self) -> str:
        """Equal where the same rows fall into the same parts."""
        chunks = [
            [chunk.index, chunk.keep, [[s.file.name, s.start, s.end] for s in chunk.spans]]
            for chunk in self.chunking.chunks
        ]
        return digest([chunks, vars(self.reader)])


def check(job: Job, note: Note) -> Checked:
    lineup = Lineup.of(job)
    traits = {metric.name: metric.traits for metric in lineup.metrics}
    check_gates(job.gates, traits, job.dataset.slices, named=job.name is not None)
    return Checked(job, lineup, list_files(job.dataset, note), Experiment.of(job, lineup))


def plan(checked: Checked, note: Note) -> Plan:
    dataset, lineup = checked.job.dataset, checked.lineup
    look = survey(checked.files, expected_columns(dataset, lineup))
    columns = settle(dataset, lineup, Seen(look.sample, look.further_rows), note)
    if dataset.slices and not (dataset.limit or dataset.sample):
        # Refuses a column of too many values, if the sample shows that, before anything is paid.
        Tally().merge(Tally.of(Batch(look.sample, []), {}, dataset.slices, None))
    may_be_slow = any(isinstance(m, PythonMetric | LearnedMetric) for m in lineup.metrics)
    chunking = cut(look, dataset, bool(lineup.models), columns.id is not None, may_be_slow)
    return Plan(checked, look, chunking, Reader(columns.mapping, columns.id, chunking.batch_rows))
