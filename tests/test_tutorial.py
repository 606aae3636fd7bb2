"""Follows the tutorials: writes their files, runs their commands, and checks the output that they show."""

import re
import shutil

from support.new import run_shell
from support.program import PROJECT
from support.tasks import write_files

# A file's block follows a sentence that ends with its path.
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def follow(rollcage, page, folder):
    """Returns how many commands it ran."""
    commands = 0
    for path, kind, text in BLOCK.findall((PROJECT / "docs" / page).read_text()):
        if kind != "console":
            assert path, f"this block is no file's:\n{text}"
            write_files(folder, {path: text})
            continue
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, shown = step.split("\n", 1)
            output = run_shell(rollcage, command, folder)
            # Three dots stand for what the page leaves out.
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.fullmatch(pattern, output, re.DOTALL), f"{command}\n{output}"
            commands += 1
    return commands


def test_the_tutorial(rollcage, tmp_path):
    folder = tmp_path / "empty"
    folder.mkdir()
    assert follow(rollcage, "tutorial.md", folder) == 6


def test_the_audits_tutorial(rollcage, tmp_path):
    shutil.copytree(PROJECT / "bundles/accounts-payable", tmp_path / "clone/bundles/accounts-payable")
    assert follow(rollcage, "audit-tutorial.md", tmp_path / "clone") == 7
