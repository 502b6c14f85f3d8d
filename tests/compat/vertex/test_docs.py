import pytest

from tests.support.docs import blocks


def test_the_pages_examples(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    names = {}
    exec("".join(blocks("from-vertex.md", "python")), names)
    assert names["result"].summary_metrics["rouge_1/mean"] == pytest.approx((1 + 6 / 7) / 2)
    assert (names["judged"].summary_metrics["direct/mean"], len(server.calls)) == (1, 16)
