"""Benchmark files of any size, made from the texts of one JSONL file."""

import csv
import gzip
import itertools
import random
import re
import string
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

Pair = tuple[str, str]
Row = dict[str, str]

LINES_A_PAGE = 12


def read_pairs(source: Path) -> list[Pair]:
    """Each row's response and reference, or else its two longest texts, each on one line."""
    pairs = []
    for line in source.read_bytes().splitlines():
        row = msgspec.json.decode(line, type=dict) if line.strip() else {}
        texts = {k: " ".join(v.split()) for k, v in row.items() if isinstance(v, str) and v.strip()}
        if "response" in texts and "reference" in texts:
            pairs.append((texts["response"], texts["reference"]))
        elif longest := sorted(texts.values(), key=len)[-2:]:
            pairs.append((longest[0], longest[-1]))
    if not pairs:
        raise ValueError("it holds no text")
    return pairs


def sentences(pairs: list[Pair]) -> Iterator[Pair]:
    """Each text begins with a number of its own, so no cache of whole texts can help."""
    rng = random.Random(0)
    for number in itertools.count():
        response, reference = rng.choice(pairs)
        yield f"{2 * number} {response}", f"{2 * number + 1} {reference}"


def pages(pairs: list[Pair]) -> Iterator[Pair]:
    lines = sentences(pairs)
    while True:
        responses, references = zip(*itertools.islice(lines, LINES_A_PAGE), strict=True)
        yield "\n".join(responses), "\n".join(references)


def with_new_words(pairs: list[Pair]) -> Iterator[Pair]:
    """Each row's longer words take an ending of that row's, so few words ever come again."""
    rng = random.Random(1)
    for response, reference in sentences(pairs):
        ending = r"\g<0>" + "".join(rng.choices(string.ascii_lowercase, k=4))
        yield re.sub(r"\w{4,}", ending, response), re.sub(r"\w{4,}", ending, reference)


def rows(texts: Iterator[Pair], count: int) -> Iterator[Row]:
    for number, (response, reference) in zip(range(count), texts, strict=False):
        yield {"id": f"row-{number}", "response": response, "reference": reference}


def _groups(rows: Iterable[Row], size: int) -> Iterator[list[Row]]:
    rest = iter(rows)
    while group := list(itertools.islice(rest, size)):
        yield group


def _json_lines(rows: Iterable[Row]) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, _groups(rows, 1000))


def write_jsonl(path: Path, rows: Iterable[Row]) -> None:
    with path.open("wb") as file:
        file.writelines(_json_lines(rows))


def write_gzip(path: Path, rows: Iterable[Row]) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.writelines(_json_lines(rows))


def write_csv(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["id", "response", "reference"])
        writer.writeheader()
        writer.writerows(rows)


def write_parquet(path: Path, rows: Iterable[Row]) -> None:
    """With the row groups that pyarrow and pandas write by default: 1,048,576 rows each."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.concat_tables(map(pa.Table.from_pylist, _groups(rows, 10_000))), path)


def write_shards(folder: Path, rows: Iterable[Row], rows_a_shard: int) -> None:
    folder.mkdir()
    for number, group in enumerate(_groups(rows, rows_a_shard)):
        write_jsonl(folder / f"part-{number:05d}.jsonl", group)


WRITERS: dict[str, Callable[[Path, Iterable[Row]], None]] = {
    "jsonl": write_jsonl,
    "jsonl.gz": write_gzip,
    "csv": write_csv,
    "parquet": write_parquet,
}
