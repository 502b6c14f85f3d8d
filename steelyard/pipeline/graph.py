"""The Beam graph of a run.

It is linear, with no side inputs or tagged outputs, and only tallies cross a shuffle. Other shapes
hold every row in the local runner's memory, and on Dask they run a step twice or drop a branch.
"""

from typing import Any

import apache_beam as beam

from steelyard.core.batch import Batch
from steelyard.pipeline.graph_spec import GraphSpec
from steelyard.transforms.files import FinalizeFn, MergeFn, ReadChunksFn, WriteRowsFn
from steelyard.transforms.scoring import ScoreBatches


def build(pipeline: Any, work: GraphSpec) -> Any:
    config, run, suite = work.config, work.finalizer.run, work.finalizer.suite
    write = WriteRowsFn(config, run, suite, work.output_format, work.slices, work.cluster)
    _ = (
        pipeline
        | "Chunks" >> beam.Create(work.chunks).with_output_types(Any)
        | "ReadChunks" >> beam.ParDo(ReadChunksFn(config, work.reader)).with_output_types(Batch)
        | "Score" >> ScoreBatches(suite, config)
        | "WriteRows" >> beam.ParDo(write)
        | "Summarize" >> beam.CombinePerKey(MergeFn())
        | "Finalize" >> beam.ParDo(FinalizeFn(config, work.finalizer))
    )
    return pipeline
