import textwrap

import pytest

from steelyard.user_code.source_hash import source_hash
from steelyard.user_code.sources import Sources

FILES = {
    "m.py": '''
        """About the module."""
        import re, time
        import helpers
        from helpers import clean
        from starred import *

        LIMIT = 10
        STARTED = time.time()
        OTHER = re.compile("unused")
        RULES = []
        RULES.append("appended")

        def rule(function):
            RULES.append(function)

        @rule
        def registered(): return "by a decorator"

        def unrelated(): return "unrelated"

        def words(): return "named like a local"

        def score(response):
            import late
            words = clean(response).split()  # a comment
            return len(words) < LIMIT + helpers.weight() + late.BONUS + STAR + len(RULES)

        if __name__ == "__main__":
            print(unrelated(), "script")
    ''',
    "helpers.py": """
        BASE = "base"
        def clean(text): return text.strip()
        def weight(): return len(BASE)
        def spare(): return "spare"
    """,
    "late.py": "BONUS = 100\nUNUSED = 200",
    "starred.py": "STAR = 300\nMOON = 400",
}


def hash_of(folder, files, old="", new=""):
    assert any(old in text for text in files.values())
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(textwrap.dedent(text).replace(old, new), encoding="utf-8")
    return source_hash(Sources.collect("m", folder), "m", "score")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# a comment", "# 別のコメント\n\n"),
        ("About the module", "More"),
        ('"unrelated"', "math.pi\nimport math"),
        ("import re, time", "import os, re, time"),
        ("named like a local", "other"),
        ('"unused"', '"other"'),
        ('"script"', "1"),
        ('"spare"', "1"),
        ('"base"', "'base'"),
        ("200", "201"),
        ("400", "401"),
    ],
)
def test_edits_that_keep_the_hash(tmp_path, old, new):
    assert hash_of(tmp_path / "a", FILES) == hash_of(tmp_path / "b", FILES, old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (" < ", " <= "),
        ("LIMIT = 10", "LIMIT = 11"),
        ("strip", "lower"),
        ('"base"', '"bases"'),
        ("100", "101"),
        ("300", "301"),
        ("appended", "other"),
        ("by a decorator", "other"),
        ("import clean", "import spare as clean"),
    ],
)
def test_edits_that_change_the_hash(tmp_path, old, new):
    assert hash_of(tmp_path / "a", FILES) != hash_of(tmp_path / "b", FILES, old, new)


@pytest.mark.parametrize("lookup", ["globals()[kind]", "getattr(helpers, kind)", "eval(kind)"])
def test_a_helper_that_is_looked_up_by_name_counts(tmp_path, lookup):
    source = f"import helpers\nfrom helpers import spare\ndef score(kind): return {lookup}()"
    files = FILES | {"m.py": source}
    assert hash_of(tmp_path / "a", files) != hash_of(tmp_path / "b", files, '"spare"', "1")
