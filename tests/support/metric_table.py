"""The tables in docs/metrics.md. `python -m tests.support.metric_table` writes them again."""

import re

from steelyard.metrics import catalogue
from tests.support.data import ROOT

PAGE = ROOT / "docs/metrics.md"

_TABLE = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(group):
    """What all rows share is said once, above them. Metrics with equal facts share a row."""
    lines = {}
    for metric in catalogue.built_in():
        if metric.group == group:
            about = "" if group == "pairwise" else re.sub(r"\d-gram", "n-gram", metric.description)
            inputs = metric.inputs_in_words.replace("baseline_model_response, response", "both")
            facts = (about, inputs, metric.scale_in_words or "open")
            lines.setdefault(facts, []).append(f"`{metric.name}`")
    titles = ["Metric", "What it measures", "Inputs", "Scale"]
    columns = list(
        zip(titles, *([", ".join(names), *own] for own, names in lines.items()), strict=True)
    )
    shared = " ".join(
        f"{title}: {own[0]}."
        for title, *own in columns
        if len(set(own)) == 1 and own[0] not in ("", "open")
    )
    used = [column for column in columns if len(set(column[1:])) > 1]
    header, *rows = (f"| {' | '.join(line)} |\n" for line in zip(*used, strict=True))
    return "".join([f"{shared}\n\n" * bool(shared), header, "|---" * len(used), "|\n", *rows])


def with_current_tables(page):
    return _TABLE.sub(lambda found: found[1] + table(found[2]) + found[3], page)


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
