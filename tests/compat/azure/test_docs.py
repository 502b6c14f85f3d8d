import pytest

from tests.support.docs import blocks, write_named_files


def test_the_pages_examples(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.root)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "dummy")
    write_named_files("from-azure.md")
    names = {}
    exec("".join(blocks("from-azure.md", "python")), names)
    assert names["result"]["metrics"]["f1.f1_score"] == pytest.approx((2 / 3 + 6 / 7) / 2)
    assert (names["rates"]["safety.violence_scored"], len(server.calls)) == (2, 2 + 8)
