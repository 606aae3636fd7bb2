"""Python 3.12 or later, with pinned packages, for peers that refuse Debian 12's 3.11."""

import functools
import shutil
import subprocess
import sys

from support.debian import fetched
from support.pins import install_pins

CONDA_PYTHON = "python=3.12.15"


def is_new_enough(program):
    probe = [program, "-c", "import sys, venv; sys.exit(sys.version_info < (3, 12))"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def from_conda(name, *packages):
    """The folder of programs of an environment that has these packages of conda-forge."""

    def install(folder):
        assert shutil.which("micromamba"), f"this test needs micromamba, to install {name}"
        options = ["--quiet", "--yes", "--no-pyc", "--override-channels", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", *options, "--prefix", folder / "env", *packages], check=True)

    return fetched(name, " ".join(packages), install) / "env/bin"


@functools.cache
def interpreter():
    for program in (sys.executable, shutil.which("python3.12"), shutil.which("python3.13")):
        if program and is_new_enough(program):
            return program
    return from_conda("python", CONDA_PYTHON) / "python3"


def python_with(pins):
    """The interpreter of a virtual environment that has exactly the packages of a requirements file."""

    def install(folder):
        subprocess.run([interpreter(), "-m", "venv", "--without-pip", folder], check=True)
        install_pins(folder / "bin/python", pins)

    return fetched(pins.parent.name, (pins.read_text(), str(interpreter())), install) / "bin/python"
