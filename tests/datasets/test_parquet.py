import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from steelyard.core.errors import JobError
from tests.support.datasets import read, saved


def written(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


def test_every_type_becomes_json(tmp_path):
    columns = {
        "text": pa.array(["東京"]).dictionary_encode(),
        "old_text": [b"plain"],
        "bytes": [b"\xff"],
        "gap": [float("nan")],
        "time": pa.array([10**18 + 1], pa.timestamp("ns")),
        "day": [datetime.date(2026, 1, 31)],
        "price": [Decimal("1.10")],
        "talk": [[{"role": "user", "content": "Hi"}]],
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    assert read(written(tmp_path / "a.parquet", columns)).rows == [
        {
            "text": "東京",
            "old_text": "plain",
            "bytes": "/w==",
            "gap": None,
            "time": "2001-09-09T01:46:40.000000001",
            "day": "2026-01-31",
            "price": "1.10",
            "talk": [{"role": "user", "content": "Hi"}],
            "map": {"a": 1},
        }
    ]


@pytest.mark.parametrize(
    "column",
    [pa.array([b"a", b"\xff", b"c"]).view(pa.string()), pa.array([0, 2**30, 0], pa.date32())],
)
def test_a_value_that_cannot_be_read_costs_only_its_row(tmp_path, column):
    result = read(written(tmp_path / "a.parquet", {"n": [1, 2, 3], "x": column}))
    assert [row.get("n") for row in result.rows] == [1, None, 3]
    assert result.failures["a.parquet:2"].message.startswith("a.parquet, row 2: holds a value")


def test_a_folder_as_spark_and_pandas_write_it(tmp_path):
    written(tmp_path / "part-0.snappy.parquet", {"n": pa.array([], pa.int64())})
    written(tmp_path / "part-1.parquet.gz", {"n": [1, 2]}, compression="gzip")
    saved(tmp_path / "part-2.parquet", b"")
    saved(tmp_path / "_SUCCESS", b"")
    assert read(tmp_path).rows == [{"n": 1}, {"n": 2}]


def test_a_cut_file_is_refused(tmp_path):
    path = written(tmp_path / "a.parquet", {"n": [1, 2]})
    with pytest.raises(JobError, match="cannot be read as Parquet"):
        read(saved(path, path.read_bytes()[:-9]))
