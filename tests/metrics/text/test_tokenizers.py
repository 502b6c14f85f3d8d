import pytest

from steelyard.metrics.text import tokenizers
from steelyard.metrics.text.sentences import one_on_a_line


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rained.", " Did it?", " Yes!"],
        ["Dr. Sato paid 3.5 dollars in the U.S. store.", " J. Doe left."],
        ['He said "Stop."', " So did I.", " Then we left."],
        ["雨です。", "「本当？」", "はい!", "３．５倍です．", "以上"],
        ["यह घर है।", " वह नहीं"],
    ],
)
def test_sentence_ends(sentences):
    assert one_on_a_line("".join(sentences)).removesuffix("\n").split("\n") == sentences


def test_the_stems_that_are_kept_are_bounded(monkeypatch):
    monkeypatch.setattr(tokenizers._Stems, "MOST", 10)
    stems = tokenizers._Stems(tokenizers.WORDS)
    assert [stems[f"x{n}cats"] for n in range(25)] == [f"x{n}cat" for n in range(25)]
    assert stems["x" * 100 + "cats"] == "x" * 100 + "cat"
    assert len(stems) <= 10
    assert max(map(len, stems)) <= tokenizers.LONGEST_STEM_KEPT
