"""Compiling, caching and loading, seen from new processes."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import steelyard
from steelyard.metrics.text import code_cache

WORKER = """
import json, sys
from steelyard.core.batch import Batch, Inputs
from steelyard.metrics import text

rows = [{"response": "one two three four\\nfive six", "reference": "five six\\none two three four"}]
rows *= int(sys.argv[1])
inputs = Inputs(Batch(rows, list(range(len(rows)))))
scores = {
    type: text.METRICS[type](name=type, type=type).score(inputs).values[-1]
    for type in ("f1", "rouge_2", "rouge_l", "rouge_l_sum")
}
heavy = {"llvmlite", "numba", "nltk", "sacrebleu", "scipy"} & set(sys.modules)
print(json.dumps({"scores": scores, "imported": sorted(heavy), "file": text.__file__}))
"""
LARGE = 10_000


def work(rows, cache, folder=None):
    command = [sys.executable, "-B", "-c", WORKER, str(rows)]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    result = json.loads(done.stdout)
    assert result["scores"] == {"f1": 1, "rouge_2": 0.8, "rouge_l": 2 / 3, "rouge_l_sum": 1}
    return result


def test_a_small_job_compiles_nothing(tmp_path):
    assert work(100, tmp_path)["imported"] == []
    assert list(tmp_path.iterdir()) == []


def test_a_later_process_runs_the_cached_code_without_numba(kernel_cache):
    assert work(LARGE, kernel_cache)["imported"] == ["llvmlite"]


def test_a_read_only_install_with_nowhere_to_cache(tmp_path):
    install = tmp_path / "site"
    source = Path(steelyard.__file__).parent
    shutil.copytree(source, install / "steelyard", ignore=shutil.ignore_patterns("__pycache__"))
    installed = sorted(install.rglob("*"))
    for path in installed:
        path.chmod(0o555)
    # No folder can be made under a file, even by root, who ignores the modes.
    (tmp_path / "file").touch()
    result = work(LARGE, tmp_path / "file" / "cache", folder=install)
    assert Path(result["file"]).is_relative_to(install)
    assert "numba" in result["imported"]
    assert sorted(install.rglob("*")) == installed


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "steelyard"


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_a_damaged_file_is_built_again(cache, kept):
    code_cache.fetch("name", lambda: b"first")
    assert code_cache.fetch("name", lambda: b"second") == b"first"
    [file] = cache.iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    assert not code_cache.holds("name")
    assert code_cache.fetch("name", lambda: b"third") == b"third"
    assert code_cache.holds("name")


@pytest.mark.usefixtures("cache")
def test_workers_that_start_together_build_once():
    together, builds = threading.Barrier(3), []

    def build():
        builds.append(1)
        time.sleep(0.2)
        return b"code"

    def worker(_):
        together.wait()
        return code_cache.fetch("name", build)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(worker, range(3))) == [b"code"] * 3
    assert len(builds) == 1
