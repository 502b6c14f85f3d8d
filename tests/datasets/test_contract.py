"""What every source and format promises. A new one joins by an entry in `WRITERS`."""

import csv
import gzip
import json
import pickle
from typing import get_args

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from steelyard.core.job import Dataset, FileFormat
from steelyard.datasets.chunking import count_rows, make_chunks
from steelyard.datasets.formats.table import FORMATS
from steelyard.datasets.registry import open_source
from tests.support.datasets import previewed, read_chunks, saved
from tests.support.jobs import evaluate

ROWS = [
    {"response": f'東京, "{n % 3}"\n{n}', "reference": f'東京, "0"\n{n}', "kind": "ab"[n % 2]}
    for n in range(60)
]


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_table(path, rows, delimiter):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([rows[0], *map(dict.values, rows)])
    return path


def write_parquet(folder, rows):
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet", row_group_size=7)
    return folder / "a.parquet"


def write_shards(folder, rows):
    write_parquet(folder, rows[:25])
    write_table(folder / "b.csv", rows[25:30], ",")
    saved(folder / "c.jsonl", as_lines(rows[30:]))
    return folder


# Each stores the rows, given an empty folder, and returns their URI.
WRITERS = {
    "jsonl": lambda folder, rows: saved(folder / "a.jsonl", as_lines(rows)),
    "gzip": lambda folder, rows: saved(
        folder / "a.jsonl.gz", gzip.compress(as_lines(rows).encode(), mtime=0)
    ),
    "json": lambda folder, rows: saved(folder / "a.json", json.dumps(rows)),
    "csv": lambda folder, rows: write_table(folder / "a.csv", rows, ","),
    "tsv": lambda folder, rows: write_table(folder / "a.tsv", rows, "\t"),
    "parquet": write_parquet,
    "shards": write_shards,
}
# The rows that the first release takes for this sample.
SAMPLE, SAMPLED = {"sample": 6, "seed": 3}, [8, 15, 23, 34, 37, 38]


@pytest.fixture(params=WRITERS)
def store(request, tmp_path_factory):
    return lambda rows: str(WRITERS[request.param](tmp_path_factory.mktemp("rows"), rows))


def test_every_format_is_under_contract():
    assert set(get_args(FileFormat)) == set(FORMATS) <= set(WRITERS)


@pytest.mark.parametrize(
    ("settings", "numbers"), [({}, range(60)), ({"limit": 9}, range(9)), (SAMPLE, SAMPLED)]
)
def test_the_same_rows_give_the_same_scores_and_summary(store, tmp_path, settings, numbers):
    dataset = {"uris": store(ROWS), "slices": ["kind"], **settings}
    result = evaluate(None, tmp_path, ["exact_match"], job={"dataset": dataset})
    found = [(row["input"], row["scores"]["exact_match"]["value"]) for row in result.rows()]
    assert found == [(ROWS[n], n % 3 == 0) for n in numbers]
    assert len({row["id"] for row in result.rows()}) == len(numbers)
    rows = [ROWS[n] for n in numbers]
    in_memory = evaluate(rows, tmp_path / "memory", ["exact_match"], slices=["kind"])
    for key in ("metrics", "slices"):
        assert result.summary[key] == in_memory.summary[key]
    assert not result.summary.get("notes")


def test_chunks_hold_each_row_once_on_any_worker(store):
    dataset = Dataset.parse(store(ROWS))
    chunks = make_chunks(previewed(dataset), dataset, calls_models=True, has_ids=False).chunks
    assert sum(map(count_rows, chunks)) == len(ROWS)
    assert read_chunks(pickle.loads(pickle.dumps(chunks)), batch_rows=4).rows == ROWS


def test_the_fingerprint_follows_the_content_and_not_the_path(store):
    first, copy, other = (
        open_source(Dataset.parse(store(rows))).fingerprint for rows in (ROWS, ROWS, ROWS[::-1])
    )
    assert first == copy != other
