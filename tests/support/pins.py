"""Installs exactly the packages of a requirements file. uv takes a fifth of pip's processor time for it."""

import subprocess
import sys

from support.debian import fetched


def install_pins(python, pins, *options):
    """Unless told to, it leaves each module to be compiled by its first import."""
    command = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-cache", "--no-config"]
    command += ["--python", python, "--no-deps", "--only-binary=:all:", "--requirement", pins]
    subprocess.run([*command, *options], check=True)


def packages_of(name, pins):
    """A folder for this interpreter's PYTHONPATH. It is compiled, since its users cannot keep byte-code."""

    def install(folder):
        install_pins(sys.executable, pins, "--target", folder, "--compile-bytecode")

    return fetched(name, (pins.read_text(), sys.version_info[:2]), install)
