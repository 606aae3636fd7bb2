"""Python 3.12 with PyTorch for the CPU and Hugging Face's libraries, on which the trainers' tests build.

PyPI's torch brings gigabytes of CUDA libraries. conda-forge's build over OpenBLAS is a download of 150 MB.
"""

import os
import shutil
import subprocess
from pathlib import Path

from support.debian import fetched
from support.newer_python import CONDA_PYTHON
from support.pins import install_pins

CONDA_PACKAGES = (CONDA_PYTHON, "pytorch=2.13.0=cpu_generic*", "numpy=2.5.4", "libopenblas=0.3.34")
SHARED_PINS = Path(__file__).with_name("torch-requirements.txt")


def shared_interpreter():
    def install(folder):
        assert shutil.which("micromamba"), "this test needs micromamba, to install PyTorch for the CPU"
        options = ["--quiet", "--yes", "--no-pyc", "--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            ["micromamba", "create", *options, "--prefix", folder / "env", *CONDA_PACKAGES], check=True
        )
        install_pins(folder / "env/bin/python3", SHARED_PINS)

    return fetched("torch", (CONDA_PACKAGES, SHARED_PINS.read_text()), install) / "env/bin/python3"


def torch_python(pins):
    """An interpreter with the packages of a requirements file, which come before the shared ones."""
    shared = shared_interpreter()

    def install(folder):
        subprocess.run([shared, "-m", "venv", "--system-site-packages", "--without-pip", folder], check=True)
        install_pins(folder / "bin/python", pins)

    return fetched(pins.parent.name, (pins.read_text(), str(shared)), install) / "bin/python"


def hub_variables():
    """What a clean environment needs to download a model as this machine is set up to, with no token."""
    wanted = ("HF_HUB_", "SSL_CERT_")
    passed = {name: value for name, value in os.environ.items() if name.startswith(wanted)}
    return passed | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
