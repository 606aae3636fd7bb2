"""Runs a page's shell example, and compares what it prints with the page."""

import re
import subprocess

from support.docs import fenced
from support.program import BINARY


def check_example(rollcage, page, status):
    """In the page's output, … stands for any lines, and EPISODE for an id."""
    result = subprocess.run(
        ["bash", "-c", fenced(page, "sh")],
        env=rollcage.env | {"PATH": f"{BINARY.parent}:{rollcage.env['PATH']}"},
        cwd=rollcage.folder,
        capture_output=True,
        text=True,
    )
    expected = re.escape(fenced(page, "text")).replace("…", ".*").replace("EPISODE", r"\w{16}")
    assert re.fullmatch(expected, result.stdout, re.DOTALL), result.stdout + result.stderr
    assert result.returncode == status
