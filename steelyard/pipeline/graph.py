"""The Beam graph of a run.

It is linear, with no side inputs or tagged outputs, and only tallies cross a shuffle. Other shapes
hold every row in the local runner's memory, and on Dask they run a step twice or drop a branch.
"""

from typing import Any

import apache_beam as beam

from steelyard.core.batch import Batch
from steelyard.pipeline.work import Work
from steelyard.transforms.files import FinalizeFn, MergeFn, ReadChunksFn, WriteRowsFn
from steelyard.transforms.scoring import ScoreBatches


def build(pipeline: Any, work: Work) -> Any:
    terms, run, lineup = work.terms, work.finishing.run, work.finishing.lineup
    write = WriteRowsFn(terms, run, lineup, work.output_format, work.slices, work.cluster)
    _ = (
        pipeline
        | "Chunks" >> beam.Create(work.chunks).with_output_types(Any)
        | "ReadChunks" >> beam.ParDo(ReadChunksFn(terms, work.reader)).with_output_types(Batch)
        | "Score" >> ScoreBatches(lineup, terms)
        | "WriteRows" >> beam.ParDo(write)
        | "Summarize" >> beam.CombinePerKey(MergeFn())
        | "Finalize" >> beam.ParDo(FinalizeFn(terms, work.finishing))
    )
    return pipeline
