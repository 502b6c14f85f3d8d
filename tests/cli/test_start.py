"""What keeps the first answers quick is what they do not import."""

import os

import pytest

from tests.support.command import command

HEAVY = {"apache_beam", "fsspec", "jinja2", "numpy", "openai", "pandas", "pyarrow", "rich"}


@pytest.mark.parametrize(("words", "exit_code"), [(["--help"], 0), (["run", "job.yaml"], 2)])
def test_help_and_a_wrong_key_import_nothing_heavy(tmp_path, words, exit_code):
    (tmp_path / "job.yaml").write_text("dataset: rows.jsonl\nmetrix: [bleu]\n")
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    said = command(*words, exit_code=exit_code, cwd=tmp_path, env=environment).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "typer" in imported
    assert imported & HEAVY == set()
