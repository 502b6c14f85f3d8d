"""Other work than six metrics on plain JSONL, each beside another version if one is given."""

import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed import datasets
from benchmarks.speed.bench import METRICS, Bench
from benchmarks.speed.datasets import Pair
from benchmarks.speed.meter import Cost

TOOLS = [
    "tool_call_valid",
    "tool_name_match",
    "tool_parameter_key_match",
    "tool_parameter_kv_match",
]
Measured = tuple[str, str]


def _job(bench: Bench, data: Path, metrics: list = METRICS, **dataset: object) -> list[object]:
    job = {"dataset": {"uris": str(data), **dataset}, "metrics": metrics, "output": "work"}
    (file := bench.folder / "job.json").write_text(json.dumps(job))
    return ["run", file, "--workers=2", "--run-id=last"]


def _measured(bench: Bench, title: str, words: list[object], is_run: bool = True) -> Measured:
    def cost(version: Bench) -> Cost:
        if is_run:
            shutil.rmtree(bench.folder / "work", ignore_errors=True)
        return version.command(*words)

    versions = list(dict.fromkeys([bench.earlier, bench]))
    rounds = [list(map(cost, versions)) for _ in range(bench.repeats)]
    middle = [
        sorted(own, key=lambda c: c.seconds)[len(own) // 2] for own in zip(*rounds, strict=True)
    ]
    texts = [
        f"{c.seconds:.1f} s, {c.cpu_seconds:.1f} s of CPU, {c.megabytes:,.0f} MB" for c in middle
    ]
    return title, "; the other version: ".join(reversed(texts))


def million(bench: Bench, pairs: list[Pair]) -> Iterator[Measured]:
    for suffix, write in reversed(datasets.WRITERS.items()):
        write(
            data := bench.folder / f"data.{suffix}", datasets.rows(datasets.sentences(pairs), 10**6)
        )
        yield _measured(bench, f"A million rows in one .{suffix} file", _job(bench, data))
    run = shutil.move(bench.folder / "work/last", bench.folder / "million")
    yield _measured(bench, "- a sample of 1,000", _job(bench, data, sample=1000))
    yield _measured(
        bench, "- the first 1,000, which takes no choosing", _job(bench, data, limit=1000)
    )
    longer = (
        (f"{one} more" if len(one) % 2 else one, other) for one, other in datasets.sentences(pairs)
    )
    datasets.write_jsonl(data, datasets.rows(longer, 10**6))
    shutil.rmtree(bench.folder / "work")
    bench.command(*_job(bench, data))
    words = ["compare", bench.folder / "work/last", run]
    yield _measured(bench, "- `compare`, with half of the responses changed", words, is_run=False)
    lowest = bench.command("rows", run, "--where=bleu>0.1", "--sort=rouge_1", "--limit=20")
    yield "- `rows`, the 20 lowest", f"{lowest.seconds:.1f} s, {lowest.megabytes:,.0f} MB"


def options(bench: Bench, pairs: list[Pair]) -> Iterator[Measured]:
    rng, data = random.Random(0), bench.folder / "data.jsonl"
    rows = datasets.rows(datasets.sentences(pairs), 200_000)
    datasets.write_jsonl(
        data, (row | {name: str(rng.randrange(1000)) for name in "abcde"} for row in rows)
    )
    yield _measured(bench, "200,000 rows", _job(bench, data))
    yield _measured(bench, "- by four columns of 1,000 values", _job(bench, data, slices=[*"abcd"]))
    yield _measured(bench, "- `rouge_l_sum` alone", _job(bench, data, ["rouge_l_sum"]))
    stemmed = {"type": "rouge_l_sum", "use_stemmer": True, "split_summaries": True}
    yield _measured(
        bench, "- with `use_stemmer` and `split_summaries`", _job(bench, data, [stemmed])
    )
    many = [{"name": f"m{n}", "type": f"rouge_{n % 4 + 1}"} for n in range(40)]
    wide = _job(bench, data, many, slices=[*"abcde"], limit=10_000)
    yield _measured(bench, "10,000 rows, 40 metrics, five such columns", wide)


def tools(bench: Bench, _pairs: list[Pair]) -> Iterator[Measured]:
    def message(seat: int) -> str:
        call = {"name": "book", "arguments": {"seat": seat, "city": "Kyoto", "meals": ["fish"]}}
        return json.dumps({"content": "", "tool_calls": [call]})

    rows = ({"response": message(n), "reference": message(n - n % 2)} for n in range(200_000))
    datasets.write_jsonl(data := bench.folder / "data.jsonl", rows)
    yield _measured(bench, "200,000 rows, the four tool-call metrics", _job(bench, data, TOOLS))
    yield _measured(bench, "- the first 20,000", _job(bench, data, TOOLS, limit=20_000))
