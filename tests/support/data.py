"""Public data sets with published results, which are kept outside the repository."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PUBLIC_DATA = Path(os.environ.get("STEELYARD_TEST_DATA", ROOT.parent / "shared" / "data"))


def public_file(name):
    """The path of a public data file. Skips the test where the data is absent."""
    path = PUBLIC_DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not in {PUBLIC_DATA}; set STEELYARD_TEST_DATA to its folder")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def public_rows(name):
    return read_jsonl(public_file(name))
