"""Follows docs/tutorial.md: writes its files, runs its commands, and checks the output that it shows."""

import re

from support.new import run_shell
from support.program import PROJECT
from support.tasks import write_files

# A file's block follows a sentence that ends with its path.
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def test_the_tutorial(rollcage, tmp_path):
    folder = tmp_path / "empty"
    folder.mkdir()
    commands = 0
    for path, kind, text in BLOCK.findall((PROJECT / "docs/tutorial.md").read_text()):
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
    assert commands == 6
