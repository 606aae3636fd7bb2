"""TRL's own trainers on our adapters. The cases are in tests/trl, and share one start of PyTorch."""

import subprocess

import pytest
from support.program import BINARY, PROJECT, json_lines
from support.torch_python import hub_variables, torch_python

CASES = PROJECT / "tests/trl"
CHORES = PROJECT / "examples/grpo/chores"


@pytest.mark.peers
def test_the_real_trainers(rollcage, tmp_path):
    own = {
        "PYTHONPATH": ":".join(map(str, [PROJECT / "python", PROJECT / "tests", CASES])),
        "ROLLCAGE_BINARY": str(BINARY),
        "HF_HOME": str(PROJECT / "build/fetched/models"),
        "OMP_NUM_THREADS": "1",
        "TRL_EXPERIMENTAL_SILENCE": "1",
    }
    options = [
        "-q",
        "--noconftest",
        "-p",
        "trl_parts",
        "--basetemp",
        tmp_path / "cases",
        "--disable-warnings",
    ]
    command = [torch_python(CASES / "requirements.txt"), "-m", "pytest", *options, *CASES.glob("*_cases.py")]
    ended = subprocess.run(
        command,
        env=rollcage.env | hub_variables() | own,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert ended.returncode == 0, ended.stdout[-20000:] + ended.stderr[-5000:]


@pytest.mark.slow
def test_each_kind_of_chore_in_the_example_is_sound(rollcage):
    audited = json_lines(rollcage("audit", CHORES, "--include", "*/held-out/*-1", "--json").stdout)
    assert [task["sound"] for task in audited] == [True] * 6
