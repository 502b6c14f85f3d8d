"""What is measured. Each section gives the lines of a table."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed import datasets
from benchmarks.speed.bench import Bench
from benchmarks.speed.datasets import Pair


class Line(NamedTuple):
    measure: str
    result: str
    required: str = ""
    met: bool = True


def _jsonl(bench: Bench, texts: Iterator[Pair], rows: int) -> Path:
    path = bench.folder / "data.jsonl"
    datasets.write_jsonl(path, datasets.rows(texts, rows))
    return path


def _beside_loops(
    bench: Bench, title: str, texts: Iterator[Pair], rows: int, times_less: int
) -> Iterator[Line]:
    data = _jsonl(bench, texts, rows)
    first = bench.run(data, rows, first=True).cpu_seconds / rows
    ours, reference, rust = bench.medians(
        lambda: bench.run(data, rows).cpu_seconds / rows,
        lambda: bench.loop("reference", data, rows // 100),
        lambda: bench.loop("rust", data, rows // 20),
    )
    bench.check_scores()
    yield Line(f"{rows:,} {title}: CPU a row", f"{ours * 1e6:,.1f} µs")
    for name, theirs, least in [
        ("rouge-score and sacrebleu", reference, times_less),
        ("rouge-score-rs and bleuscore", rust, 1),
    ]:
        result = f"{theirs / ours:.1f} times less ({theirs / first:.1f} on a first run)"
        met = theirs / first >= least
        yield Line(f"- beside {name}, {theirs * 1e6:,.0f} µs", result, f"{least} times", met)


def sentences(bench: Bench, pairs: list[Pair]) -> Iterator[Line]:
    return _beside_loops(bench, "one-sentence rows", datasets.sentences(pairs), 500_000, 12)


def pages(bench: Bench, pairs: list[Pair]) -> Iterator[Line]:
    return _beside_loops(bench, "twelve-line rows", datasets.pages(pairs), 60_000, 50)


def vocabulary(bench: Bench, pairs: list[Pair]) -> Iterator[Line]:
    return _beside_loops(bench, "rows of new words", datasets.with_new_words(pairs), 500_000, 12)


def _warm_up(bench: Bench, pairs: list[Pair]) -> None:
    """Compiling takes memory, which would flatter the larger run if it fell on the smaller."""
    bench.run(_jsonl(bench, datasets.sentences(pairs), 100_000), 100_000)


def _growth(bench: Bench, pairs: list[Pair], suffix: str, rows: int) -> Iterator[Line]:
    data, costs = bench.folder / f"data.{suffix}", []
    for count in (100_000, rows):
        datasets.WRITERS[suffix](data, datasets.rows(datasets.sentences(pairs), count))
        costs.append(bench.run(data, count))
    data.unlink()
    small, large = costs
    growth, busy = large.megabytes / small.megabytes, large.cpu_seconds / large.seconds
    yield Line(f"{rows:,} rows in one .{suffix} file", f"{large.seconds:.1f} s")
    yield Line(
        f"- peak memory, beside {small.megabytes:,.0f} MB for 100,000 rows",
        f"{large.megabytes:,.0f} MB, {growth:.2f} times",
        "1,200 MB, 1.25 times",
        large.megabytes < 1200 and growth <= 1.25,
    )
    required = ("1.5", busy >= 1.5) if suffix == "jsonl" else ()
    yield Line("- cores busy, with two workers", f"{busy:.2f}", *required)


def memory(bench: Bench, pairs: list[Pair]) -> Iterator[Line]:
    _warm_up(bench, pairs)
    for suffix in datasets.WRITERS:
        yield from _growth(bench, pairs, suffix, 1_000_000)


def ten_million(bench: Bench, pairs: list[Pair]) -> Iterator[Line]:
    _warm_up(bench, pairs)
    yield from _growth(bench, pairs, "jsonl", 10_000_000)


def shards(bench: Bench, pairs: list[Pair]) -> Iterator[Line]:
    _warm_up(bench, pairs)
    rows, folder = 100_000, bench.folder / "shards"
    whole = _jsonl(bench, datasets.sentences(pairs), rows)
    datasets.write_shards(folder, datasets.rows(datasets.sentences(pairs), rows), 10)
    one, many = bench.medians(
        lambda: bench.run(whole, rows).seconds, lambda: bench.run(folder, rows).seconds
    )
    yield Line(f"{rows:,} rows in 10,000 files, beside {one:.1f} s in one", f"{many:.1f} s")


def start(bench: Bench, pairs: list[Pair]) -> Iterator[Line]:
    data = _jsonl(bench, datasets.sentences(pairs), 100)
    job = bench.folder / "job.yaml"
    job.write_text(f"dataset: {data}\nmetrics: [bleu]\noutput: runs\nmetrix: []\n")
    small, helped, refused = bench.medians(
        lambda: bench.run(data, 100, workers=None, first=True).seconds,
        lambda: bench.command("--help").seconds,
        lambda: bench.command("run", job, exit_code=2).seconds,
    )
    yield Line("100 rows, as a first run", f"{small:.2f} s", "5 s", small <= 5)
    yield Line("`--help`", f"{helped:.2f} s", "0.5 s", helped <= 0.5)
    yield Line("An error in the job file", f"{refused:.2f} s", "0.5 s", refused <= 0.5)


SECTIONS: dict[str, Callable[[Bench, list[Pair]], Iterator[Line]]] = {
    section.__name__: section
    for section in (start, sentences, pages, vocabulary, memory, shards, ten_million)
}
