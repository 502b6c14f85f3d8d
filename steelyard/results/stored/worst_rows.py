"""The query for each metric's worst-scoring rows."""

from collections.abc import Mapping

from steelyard.core.batch import Part
from steelyard.core.values import Row
from steelyard.results.aggregation.tally import WORST_ROWS, Tally, oriented, worst_of_batch
from steelyard.results.stored.manifest import part_name
from steelyard.results.stored.run import RowAddress, StoredRun, metric_values

FETCHED_BYTES = 128 << 20

Addresses = Mapping[str, list[RowAddress]]
"""For each metric, the worst first."""


def worst_rows(run: StoredRun, tally: Tally | None = None) -> dict[str, list[Row]]:
    """Each metric's worst rows. The run's tally knows where they are, which saves reading all."""
    addresses = _search(run) if tally is None else _from_tally(run, tally)
    depth = _affordable_depth(run, addresses)
    rows = run.rows_at(at for own in addresses.values() for at in own[:depth])
    return {name: [rows[at] for at in own[:depth]] for name, own in addresses.items()}


def _from_tally(run: StoredRun, tally: Tally) -> Addresses:
    parts = {part_name(part): index for index, part in enumerate(run.parts)}
    worst = {name: details.worst for name, details in tally.details.items()}
    return {
        name: [RowAddress(parts[own.part.name], own.row) for own in worst.get(name, ())]
        for name in run.summary["metrics"]
    }


def _search(run: StoredRun) -> Addresses:
    worst: dict[str, list[tuple[float, RowAddress]]] = {n: [] for n in run.summary["metrics"]}
    for part, rows in enumerate(run.rows_by_part()):
        for name, metric in run.summary["metrics"].items() if rows else ():
            own = worst_of_batch(oriented(metric_values(rows, name), metric["direction"]), Part())
            found = [(row.oriented_value, RowAddress(part, row.row)) for row in own]
            worst[name] = sorted(worst[name] + found)[:WORST_ROWS]
    return {name: [address for _, address in own] for name, own in worst.items()}


def _affordable_depth(run: StoredRun, addresses: Addresses) -> int:
    """How many rows of each metric lie in `FETCHED_BYTES` of parts. The very worst always do."""
    for depth in range(WORST_ROWS, 1, -1):
        needed = {at.part for own in addresses.values() for at in own[:depth]}
        if sum(run.parts[part].size for part in needed) <= FETCHED_BYTES:
            return depth
    return 1
