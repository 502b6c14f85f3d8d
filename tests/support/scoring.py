from steelyard.core.batch import Batch
from steelyard.core.inputs import Inputs


def batch_of(rows, **changes):
    return Batch(rows=list(rows), ids=list(range(len(rows))), **changes)


def inputs_of(rows, **changes):
    return Inputs(batch_of(rows, **changes))
