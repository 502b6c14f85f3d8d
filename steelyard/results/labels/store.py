"""The labels that are kept with a run: a file for each metric and person."""

import contextlib
import math
import unicodedata
from dataclasses import dataclass
from typing import Any

from steelyard.core.errors import JobError
from steelyard.core.settings import digest
from steelyard.core.values import PASS_FAIL, as_label, is_blank
from steelyard.results.stored.run import StoredRun
from steelyard.storage.location import Location
from steelyard.storage.run_folder import read_json, write_json

_LARGEST_LABEL = 1e100
_CHOICES = {"candidate": 1.0, "tie": 0.5, "baseline": 0.0, "b": 1.0, "same": 0.5, "a": 0.0}


@dataclass(frozen=True)
class Labels:
    person: str
    by_id: dict[str, Any]
    """As they were given. An id is its text."""

    def save(self, run: StoredRun, metric: str) -> None:
        document = {"metric": metric, "person": self.person, "labels": self.by_id}
        write_json(_file(run, metric, self.person), document)

    @classmethod
    def load(cls, run: StoredRun, metric: str, person: str) -> "Labels":
        with contextlib.suppress(FileNotFoundError):
            return cls(person, read_json(_file(run, metric, person))["labels"])
        return cls(person, {})


def saved_labels(run: StoredRun, metric: str) -> list[Labels]:
    files = (entry.location for entry in run.folder.labels.children())
    documents = (read_json(file) for file in files if file.name.startswith(digest(metric)))
    found = [Labels(own["person"], own["labels"]) for own in documents if own["labels"]]
    return sorted(found, key=lambda own: own.person)


def _file(run: StoredRun, metric: str, person: str) -> Location:
    return run.folder.labels / f"{digest(metric)}-{digest(person)}.json"


def save_calibration(run: StoredRun, found: dict[str, Any]) -> None:
    kept = {key: found[key] for key in ("metric", "judge_mean", "labelled", "corrected_mean", "ci")}
    write_json(run.folder.labels / f"calibration-{digest(found['metric'])}.json", kept)


def saved_calibrations(run: StoredRun) -> dict[str, dict[str, Any]]:
    """The latest for each metric, unless a retry has changed its scores since."""
    found = {}
    for entry in run.folder.labels.children():
        with contextlib.suppress(JobError, KeyError):
            own = (
                read_json(entry.location) if entry.location.name.startswith("calibration-") else {}
            )
            if run.summary["metrics"][own["metric"]]["mean"] == own["judge_mean"]:
                found[own["metric"]] = own
    return found


def label_value(value: Any, is_pair: bool, place: str) -> float:
    """A label as a number, or NaN if it is blank. `place` starts the message for a bad one."""
    if is_blank(value):
        return math.nan
    text = unicodedata.normalize("NFKC", as_label(value)).strip().casefold()
    words = _CHOICES if is_pair else PASS_FAIL
    with contextlib.suppress(ValueError):
        if abs(label := words[text] if text in words else float(text)) < _LARGEST_LABEL:
            return label
    names = "CANDIDATE, BASELINE or TIE" if is_pair else "true or false"
    raise JobError(
        f"{place.replace('{}', repr(as_label(value)[:80]), 1)}. A label is a number, or {names}. "
        "Leave it empty where a row has none."
    )
