"""What a run looks like from the host: its processes, cgroups and memory."""

import shlex
import subprocess
import time
from pathlib import Path

from support.program import BINARY

CGROUP_ROOT = Path("/sys/fs/cgroup")


def wait_for(condition, seconds=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def read_proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def stat_fields(pid):
    """From the state on; empty once the process has gone."""
    return read_proc(pid, "stat").rpartition(")")[2].split()


def descendants(root):
    """Each as (pid, start time), which no later process can share."""
    table = {int(path.name): stat_fields(path.name) for path in Path("/proc").glob("[0-9]*")}
    found, parents = [], {root}
    while children := {pid for pid, fields in table.items() if fields and int(fields[1]) in parents}:
        found += [(pid, table[pid][19]) for pid in sorted(children)]
        parents = children
    return found


def is_running(process):
    pid, started = process
    fields = stat_fields(pid)
    return bool(fields) and fields[19] == started and fields[0] != "Z"


def named(processes, name):
    return [pid for pid, _ in processes if read_proc(pid, "comm") == name + "\n"]


def cgroup_folders(pid):
    """The folders of the cgroups that Rollcage made for this process."""
    lines = [line.split(":", 2) for line in read_proc(pid, "cgroup").splitlines() if "/rollcage-" in line]
    return [CGROUP_ROOT / controllers / path.lstrip("/") for _, controllers, path in lines]


def peak_memory(pid):
    """In KiB."""
    return int(read_proc(pid, "status").partition("VmHWM:")[2].split()[0])


def on_broken_host(rollcage, unshare, setup, *arguments):
    command = f"{setup} {shlex.join(map(str, [BINARY, *arguments]))}"
    return subprocess.run(
        ["unshare", *unshare, "sh", "-c", command],
        env=rollcage.env,
        capture_output=True,
        text=True,
        timeout=60,
    )
