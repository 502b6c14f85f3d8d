"""The paired comparison of two runs, as one JSON value. docs/results.md describes its keys."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from steelyard.core.errors import JobError, alternatives
from steelyard.results.aggregation.slicing import NO_VALUE
from steelyard.results.comparison.changed_rows import ChangedRows
from steelyard.results.comparison.pairing import ComparedRun, Pairing
from steelyard.results.comparison.verdicts import Comparison, paired_tests
from steelyard.results.display import counted
from steelyard.results.usage import version_changes

FORMAT = 1


def compare_runs(
    baseline: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    metrics: Sequence[str] = (),
    slices: Sequence[str] = (),
    variants: tuple[str, str] | None = None,
) -> Comparison:
    """Compare two runs: by default on every metric that both have, and every slice of either."""
    before = ComparedRun.open(baseline, variants and variants[0])
    after = ComparedRun.open(candidate, variants and variants[1])
    names = _comparable(before, after, metrics)
    traits = {name: after.run.record.metrics[after.names[name]].traits for name in names}
    columns = list(dict.fromkeys(slices or after.run.record.slices + before.run.record.slices))
    pairing = Pairing((before, after), names, columns)
    changes = ChangedRows()
    found = paired_tests(pairing, traits, changes)
    if not found["rows"]["both"]:
        raise JobError(
            f"The runs have no id in common: {_id_example(before)}, and {_id_example(after)}. "
            "Set dataset.id to a column that names the same row in both."
        )
    for column in slices:
        if list(found["slices"][column]) == [NO_VALUE]:
            raise JobError(f"--slice: no row of either run has a value for '{column}'.")
    for name, rows in changes.read((before, after)).items():
        own = after.run.summary["metrics"][after.names[name]]
        found["metrics"][name] |= {"direction": own["direction"], "signature": own["signature"]}
        if "corpus" in own:
            earlier = before.run.summary["metrics"][before.names[name]]
            found["metrics"][name]["corpus"] = {
                "baseline": earlier["corpus"],
                "candidate": own["corpus"],
            }
        found["metrics"][name]["changed_most"] = rows
    return {
        "format": FORMAT,
        "baseline": _described(before),
        "candidate": _described(after),
        "cluster": pairing.cluster,
        **found,
        "warnings": list(_warnings(found, before, after, chosen=bool(metrics))),
    }


def _comparable(before: ComparedRun, after: ComparedRun, wanted: Sequence[str]) -> list[str]:
    shared = [name for name in after.names if name in before.names]
    if not shared:
        raise JobError(
            f"The runs have no metric in common. The baseline has {', '.join(before.names)}; "
            f"the candidate has {', '.join(after.names)}."
        )
    for name in wanted:
        if name not in shared:
            options = alternatives(name, shared, "metrics of both runs")
            raise JobError(f"--metric: the runs do not both have '{name}'. {options}")
    names = list(dict.fromkeys(wanted or shared))
    for name in names:
        if not after.run.is_comparable(after.names[name], before.run, before.names[name]):
            old, new = (
                own.run.record.metrics[own.names[name]].signature for own in (before, after)
            )
            raise JobError(
                f"'{name}' was measured in two ways, so its scores cannot be compared: the "
                f"baseline's signature is {old} and the candidate's is {new}. Run both with the "
                "same settings, or choose the other metrics with --metric."
            )
    return names


def _described(side: ComparedRun) -> dict[str, Any]:
    return {
        "run_dir": str(side.run.folder.root),
        "name": side.run.record.name,
        "created": side.run.record.created,
        "variant": side.variant,
        "status": side.run.summary["status"],
        "rows": side.run.summary["rows"],
    }


def _id_example(side: ComparedRun) -> str:
    rows = (row["id"] for row in side.run.rows())
    return f"{side.run.folder.id} {next((f'starts with {own!r}' for own in rows), 'has no rows')}"


def _warnings(
    found: Comparison, before: ComparedRun, after: ComparedRun, chosen: bool
) -> Iterator[str]:
    for role, side, other in (("baseline", before, after), ("candidate", after, before)):
        if rows := found["rows"][f"only_{role}"]:
            yield f"Left out: {counted(rows, 'row')} that only the {role} has."
        if not chosen and (alone := [name for name in side.names if name not in other.names]):
            yield f"Left out: {', '.join(alone)}, which only the {role} measured."
    yield from version_changes(*(s.run.summary.get("model_versions", {}) for s in (before, after)))
    for name, own in found["metrics"].items():
        if own["lost"]:
            doubt = ", enough to undo its gain, so it is not called better" * own["gain_in_doubt"]
            rows = counted(own["lost"], "row")
            yield f"{name}: the candidate failed on {rows} that the baseline scored{doubt}."
        if own["recovered"]:
            rows = counted(own["recovered"], "row")
            yield f"{name}: the baseline failed on {rows} that the candidate scored."
