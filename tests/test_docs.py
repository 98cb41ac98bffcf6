"""The manual's generated page and shell commands. Its Python examples run as doctests."""

import re
import shlex

import pytest

from docs.generate import GENERATED
from polars_nmae.cli.app import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = [
    found
    for page in PAGES
    for found in re.findall(
        r"^\$ (?:uv run )?polars-nmae (.*)\n((?:[^$`].*\n)*)",
        page.read_text(encoding="utf-8").replace("\\\n", ""),
        flags=re.MULTILINE,
    )
]


@pytest.mark.parametrize("path", GENERATED)
def test_generated_files_are_current(path):
    assert (ROOT / path).read_text(encoding="utf-8") == GENERATED[path]()


@pytest.mark.parametrize(("command", "shown"), COMMANDS, ids=range(len(COMMANDS)))
def test_commands_print_what_the_manual_shows(command, shown, like_a_checkout, capsys):
    code = main(shlex.split(command))
    printed = "".join(capsys.readouterr()).splitlines()
    assert code == (1 if "FAILED" in shown else 0)
    assert [line for line in shown.splitlines() if line != "..." and line not in printed] == []
