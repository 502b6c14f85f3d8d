"""The examples of docs/results.md."""

import re

import yaml

import steelyard
from tests.support.data import ROOT


def example(language):
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1]


def test_the_gates_pass_from_the_second_run_on(tmp_path):
    job, settings = ROOT / "examples/support/job-computed.yaml", yaml.safe_load(example("yaml"))
    runs = [steelyard.evaluate(job=job, output=tmp_path, progress=False, **settings) for _ in "12"]
    assert [run.exit_code for run in runs] == [4, 0]


def test_the_python_example_prints_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example("python"), {})
    assert capsys.readouterr().out == example("python").rpartition("# ")[2]
