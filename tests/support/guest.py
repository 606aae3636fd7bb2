"""Runs scripts, and this project's own tests, on Debian's kernel in an emulated machine."""

import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from support.guest_disk import copy_files, debian_disk, make_disk
from support.images import write_busybox_root
from support.kernel import debian_kernel
from support.program import BINARY, PROJECT
from support.tasks import write_files

USERS = ("root", "alice")
MODULES = ("overlay", "tun", "veth")
# When it ends, the kernel panics and QEMU exits.
INIT = """#!/bin/sh
export PATH=/usr/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
for module in /*.ko; do insmod $module; done
busybox ip link set lo up
section() {{ echo; echo "== $1"; }}
{script}
section debian
mount -t ext4 -o noinit_itable /dev/nvme0n2 /debian
for folder in dev proc sys project; do mount --rbind /$folder /debian/$folder; done
cd /debian && pivot_root . mnt && exec /usr/bin/bash /project/tests/guest/run-pytest.sh
"""


def write_small_root(root, script):
    """What the machine boots: busybox, and the program as /rollcage."""
    write_busybox_root(root)
    for name in ("usr/lib", "usr/lib64", "proc", "sys", "dev", "debian"):
        (root / name).mkdir(parents=True)
    (root / "bin").rename(root / "usr/bin")
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for library in libraries():
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    shutil.copy(BINARY, root / "rollcage")
    for module in MODULES:
        shutil.copy(next(debian_kernel().rglob(f"{module}.ko*")), root / f"{module}.ko")
    write_files(root, {"init": INIT.format(script=script)})
    (root / "init").chmod(0o755)


def libraries():
    """The program loads most of them on first use, by name."""
    names = set(re.findall(rb"\0(lib[\w.+-]+\.so\.\d+)(?=\0)", BINARY.read_bytes()))
    late = [str(path) for name in names for path in Path("/usr/lib").glob(f"*-linux-gnu/{name.decode()}")]
    needed = subprocess.check_output(["ldd", BINARY, *late], text=True)
    return {*late, *re.findall(r"(/\S+) \(0x", needed)}


def library_packages():
    # dpkg knows each by only one of its two names, and fails for the other.
    paths = [top + library.removeprefix("/usr") for library in libraries() for top in ("", "/usr")]
    owners = subprocess.run(["dpkg-query", "-S", *paths], text=True, capture_output=True).stdout
    return sorted(set(re.findall(r"^([\w.+-]+):", owners, re.MULTILINE)))


def write_project(project, tests):
    names = ["pyproject.toml", "docs", "python", "tests"]
    files = [path for name in names for path in (PROJECT / name, *(PROJECT / name).rglob("*"))]
    copy_files([str(f.relative_to(PROJECT)) for f in files if "__pycache__" not in f.parts], PROJECT, project)
    (project / "build").mkdir()
    os.link(project.parent / "rollcage", project / "build/rollcage")
    write_files(project, {"build/arguments": "\n".join(tests)})
    # This leaves byte-code, which the emulated machine would take fifteen times as long to compile.
    collect = [sys.executable, "-m", "pytest", "--collect-only", "-q", *tests]
    options = {"cwd": project, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, "stdout": subprocess.DEVNULL}
    subprocess.run(collect, check=True, **options)


def emulator(disks):
    command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "3072", "-nodefaults", "-no-reboot"]
    # A nanosecond passes for each instruction, so the tests' time limits hold however slow the emulation is.
    command += ["-icount", "shift=0", "-display", "none", "-serial", "stdio", "-device", "nvme,serial=disks"]
    for number, disk in enumerate(disks, 1):
        command += ["-drive", f"file={disk},format=raw,if=none,id=disk{number},cache=unsafe,snapshot=on"]
        command += ["-device", f"nvme-ns,drive=disk{number},nsid={number}"]
    options = "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 loglevel=0 panic=-1 devtmpfs.mount=1"
    options += " mitigations=off cryptomgr.notests"
    return [*command, "-kernel", next(debian_kernel().glob("boot/vmlinuz-*")), "-append", options]


def run_guest(folder, *, tests, users, script="", packages=(), seconds):
    """Runs `script` on the small root, then pytest as each of `users` on the Debian one.

    Returns the console's text by section. Each user's is named `pytest-USER`. The small root is made in
    `folder`/root, where the caller may have put more files.
    """
    root = folder / "root"
    write_small_root(root, script)
    write_project(root / "project", tests)
    write_files(root, {"project/build/users": "\n".join(users)})
    make_disk(root, folder / "disk", "600M")
    command = emulator([folder / "disk", debian_disk(*library_packages(), *packages)])
    console = ""
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
    ) as machine:
        alarm = threading.Timer(seconds, machine.kill)
        alarm.start()
        try:
            for line in machine.stdout:
                print(line, end="", flush=True)
                console += line
        finally:
            alarm.cancel()
            machine.kill()
    sections = dict(re.findall(r"^== ([\w-]+)\n(.*?)(?=^== [\w-]+\n|\Z)", console, re.MULTILINE | re.DOTALL))
    assert "end" in sections, console
    return sections


def assert_passed(report):
    """That pytest passed, and had cgroups."""
    assert report.rstrip().endswith("exit status 0"), report
    assert "delegated cgroup" not in report
