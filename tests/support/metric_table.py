"""The tables in docs/metrics.md. `python -m tests.support.metric_table` writes them again."""

import re

from steelyard.metrics import catalogue
from tests.support.data import ROOT

PAGE = ROOT / "docs/metrics.md"

_TABLE = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_OF_EVERY_RUBRIC = ("judge", "system_instruction")


def table(group):
    lines = [["Metric", "What it measures", "Inputs", "Scale", "Options"]]
    for metric in catalogue.built_in():
        if metric.group == group:
            options = ", ".join(f"`{k}`" for k in metric.parameters if k not in _OF_EVERY_RUBRIC)
            facts = [metric.description, metric.inputs_in_words, metric.scale_in_words, options]
            lines.append([f"`{metric.name}`", *facts])
    used = [column for column in zip(*lines, strict=True) if any(column[1:])]
    header, *rows = (f"| {' | '.join(line)} |\n" for line in zip(*used, strict=True))
    return "".join([header, "|---" * len(used), "|\n", *rows])


def with_current_tables(page):
    return _TABLE.sub(lambda found: found[1] + table(found[2]) + found[3], page)


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
