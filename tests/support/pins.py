"""Installs exactly the packages of a requirements or lock file. uv takes a fifth of pip's processor time."""

import shutil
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


def modules_of(name, pins):
    """The node_modules of a folder that has a package.json and its lock file."""

    def install(folder):
        for file in ("package.json", "package-lock.json"):
            shutil.copy(pins / file, folder)
        options = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        subprocess.run(["npm", "ci", *options], cwd=folder, check=True)

    return fetched(name, (pins / "package-lock.json").read_text(), install) / "node_modules"
