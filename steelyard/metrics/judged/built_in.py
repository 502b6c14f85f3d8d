"""The rubrics that come with the package: one data file each."""

import functools
from pathlib import Path
from typing import Any

from steelyard.core.documents import parse_document
from steelyard.metrics.judged.pairwise import Pairwise
from steelyard.metrics.judged.pointwise import Pointwise
from steelyard.metrics.judged.rubric import Rubric
from steelyard.metrics.judged.safety import Flag, Harm

_FOLDER = Path(__file__).parents[1] / "rubrics"
_KINDS: dict[str, type[Rubric[Any]]] = {
    "pointwise": Pointwise,
    "pairwise": Pairwise,
    "harm": Harm,
    "flag": Flag,
}
_SHARED_WITH_TWIN = (
    "metric_definition",
    "criteria",
    "input_variables",
    "optional_variables",
    "fallbacks",
)


@functools.cache
def rubric_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.yaml")))


def built_in_rubric(name: str) -> tuple[type[Rubric[Any]], dict[str, Any]]:
    """A rubric's class and settings. A pairwise one takes its criteria from its twin."""
    settings = dict(_document(name))
    if twin := settings.pop("twin_of", None):
        settings |= {k: v for k, v in _document(twin).items() if k in _SHARED_WITH_TWIN}
    return _KINDS[settings["type"]], settings | {"name": name, "type": name}


@functools.cache
def _document(name: str) -> dict[str, Any]:
    path = _FOLDER / f"{name}.yaml"
    return parse_document(path.read_bytes(), path.name)
