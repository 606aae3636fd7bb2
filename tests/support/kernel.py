"""Debian's own kernel, for tests that boot a virtual machine."""

import re
import subprocess

from support.debian import fetched, suite

PACKAGE = "linux-image-cloud-amd64"


def unpack(folder):
    needs = subprocess.check_output(["apt-cache", "depends", PACKAGE], text=True)
    subprocess.run(
        ["apt-get", "download", "-qq", re.search(r"Depends: (\S+)", needs)[1]], cwd=folder, check=True
    )
    [package] = folder.glob("*.deb")
    subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
    package.unlink()


def debian_kernel():
    """The folder where the cloud kernel's package is unpacked: boot/vmlinuz-*, and the modules beneath it."""
    return fetched("kernel", (PACKAGE, suite()), unpack)
