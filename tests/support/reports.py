"""Runs `rollcage audit`, and the commands that it prints."""

import shlex
from pathlib import Path

from support.program import json_lines


def audit(rollcage, *arguments, status=1, **options):
    """Each task's report, by its name."""
    result = rollcage("audit", *arguments, "--json", status=status, **options)
    return {report["task"]: report for report in json_lines(result.stdout)}


def audit_one(rollcage, *arguments, **options):
    [report] = audit(rollcage, *arguments, **options).values()
    return report


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def notes(report):
    return "\n".join(note["detail"] for note in report["notes"])


def only(*probes):
    return ["-n", 1, *(word for probe in probes for word in ("--probe", probe))]


def script_of(finding):
    return json_lines(Path(finding["script"]).read_text())


def replay(rollcage, finding, **options):
    """The outcome of a finding's command."""
    program, *words = shlex.split(finding["replay"])
    assert program == "rollcage"
    return json_lines(rollcage(*words, "--json", status=None, **options).stdout)[0]
