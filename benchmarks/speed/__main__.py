"""Measure the speed and memory of `steelyard run`, and print a Markdown table."""

import argparse
import itertools
import os
import platform
import tempfile
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.datasets import read_pairs
from benchmarks.speed.sections import SECTIONS, Line

EXAMPLE = Path(__file__).parents[2] / "examples/support/data/part-000.jsonl"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--source", type=Path, default=EXAMPLE, help="any JSONL file of text")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=SECTIONS,
        default=[name for name in SECTIONS if name != "ten_million"],
        help="default: all but ten_million, which needs 8 GB in the temporary folder",
    )
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median")
    parser.add_argument(
        "--against", type=Path, help="a checkout of another version, to run in turns"
    )
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1.")
    try:
        pairs = read_pairs(options.source)
    except (OSError, ValueError) as error:
        parser.error(f"--source {options.source}: {error}")

    print(
        f"{options.source.name}, Python {platform.python_version()}, "
        f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f} at the start\n"
    )
    print("| Measure | Result | Required |\n|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="steelyard-bench-") as folder:
        bench = Bench(Path(folder), options.repeats)
        if options.against:
            bench.earlier = bench.beside(options.against.resolve())
        for name in dict.fromkeys(options.only):
            for line in itertools.starmap(Line, SECTIONS[name](bench, pairs)):
                missed = "" if line.met else ": MISSED"
                print(f"| {line.measure} | {line.result} | {line.required}{missed} |", flush=True)


if __name__ == "__main__":
    main()
