"""A disk with a Debian root that can run pytest, made of copies of what is installed on this machine."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from packaging.requirements import Requirement

from support.debian import fetched
from support.program import IS_ROOT
from support.tasks import write_files

DEBIAN_PACKAGES = "busybox-static ca-certificates iproute2 mawk mount netbase procps python3 tzdata uidmap"
PYTHON_PACKAGES = ("aiohttp", "hypothesis", "pytest", "urllib3")
UNUSED = tuple(f"/usr/share/{name}/" for name in ("doc", "info", "locale", "man"))
# No package lists these, since they are made when one is installed.
GENERATED = ("/etc/ld.so.cache", "/etc/ssl/certs/ca-certificates.crt", "/etc/alternatives")
FOLDERS = "dev home/alice mnt proc project root run sys tmp usr/lib/ssl usr/local/bin var/tmp"
# As Debian has them, whatever this machine's owner has changed.
LINKS = {name: f"usr/{name}" for name in ("bin", "lib", "lib64", "sbin")}
LINKS["usr/lib/ssl/openssl.cnf"] = "/etc/ssl/openssl.cnf"
ACCOUNTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\nalice:x:1000:1000::/home/alice:/bin/bash\n",
    "etc/group": "root:x:0:\nalice:x:1000:\n",
    "etc/subuid": "alice:100000:65536\n",
    "etc/subgid": "alice:100000:65536\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/resolv.conf": "",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


def with_dependencies(names):
    """These installed packages, the essential ones, and all that they depend on."""
    fields = "${Package}\t${Essential}\t${Pre-Depends},${Depends}\n"
    listing = subprocess.check_output(["dpkg-query", "-W", "-f", fields], text=True)
    rows = [line.split("\t") for line in listing.splitlines()]
    needs = {name: re.findall(r"(?:^|[,|])\s*([\w.+-]+)", others) for name, _, others in rows}
    assert needs.keys() >= set(names), f"not installed: {set(names) - needs.keys()}"
    found, waiting = set(), [*names, *(name for name, essential, _ in rows if essential == "yes")]
    for name in waiting:
        if name in needs and name not in found:
            found.add(name)
            waiting += needs[name]
    return sorted(found)


def files_of(packages):
    listed = subprocess.check_output(["dpkg-query", "-L", *packages], text=True).splitlines()
    paths = [path for path in listed if path.startswith(("/bin/", "/etc/", "/lib", "/sbin/", "/usr/"))]
    paths += [importlib.util.cache_from_source(path) for path in paths if path.endswith(".py")]
    # dpkg still lists much of /usr under /bin and /lib.
    paths = {path if path.startswith(("/etc", "/usr")) else f"/usr{path}" for path in paths}
    alternatives = [link for link in Path("/usr/bin").iterdir() if link.is_symlink()]
    paths |= {str(link) for link in alternatives if os.path.realpath(link) in paths}
    paths |= {*GENERATED, *map(str, Path("/etc/alternatives").iterdir())}
    return sorted(path for path in paths if not path.startswith(UNUSED) and os.access(path, os.R_OK))


def copy_files(names, source, target):
    """With their modes, and with their times, by which Python knows that its byte-code is current."""
    target.mkdir(parents=True, exist_ok=True)
    script = 'tar -C "$0" -c --no-recursion --null -T - | tar -C "$1" -xp --no-same-owner'
    command = ["bash", "-o", "pipefail", "-c", script, source, target]
    subprocess.run(command, input="\0".join(names), text=True, check=True)


def python_files():
    found, waiting = {}, list(PYTHON_PACKAGES)
    for name in waiting:
        package = importlib.metadata.distribution(name)
        if found.setdefault(package.name, package) is package:
            needs = map(Requirement, package.requires or [])
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    files = [file for package in found.values() for file in package.files]
    return sorted(str(file) for file in files if ".." not in file.parts and file.locate().exists())


def make_disk(root, disk, size):
    as_root = [] if IS_ROOT else ["unshare", "--map-root-user"]
    options = ["-q", "-t", "ext4", "-O", "^has_journal", "-d", root]
    subprocess.run([*as_root, "/sbin/mke2fs", *options, disk, size], check=True, stdout=subprocess.DEVNULL)


def debian_disk(*more_packages):
    system, python = files_of(with_dependencies([*DEBIAN_PACKAGES.split(), *more_packages])), python_files()

    def build(folder):
        root = folder / "root"
        copy_files([path[1:] for path in system], "/", root)
        site = root / "usr/local/lib/python{}.{}/dist-packages".format(*sys.version_info)
        copy_files(python, sysconfig.get_path("purelib"), site)
        write_files(root, ACCOUNTS)
        for name in FOLDERS.split():
            (root / name).mkdir(parents=True, exist_ok=True)
        for name, target in LINKS.items():
            (root / name).unlink(missing_ok=True)
            (root / name).symlink_to(target)
        make_disk(root, folder / "disk", "8G")
        shutil.rmtree(root)

    return fetched("guest", (system, python, FOLDERS, LINKS, ACCOUNTS), build) / "disk"
