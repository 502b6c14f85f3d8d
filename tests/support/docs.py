"""The manual's pages and their examples."""

import re
from pathlib import Path

from tests.support.data import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def write_named_files(name):
    """Into the current folder. A block is a file if the sentence before it ends by naming one."""
    for file, text in re.findall(r"`(\w+\.\w+)`[\w ]*:\n\n```\w*\n(.*?)```", page(name), re.DOTALL):
        Path(file).write_text(text, encoding="utf-8")
