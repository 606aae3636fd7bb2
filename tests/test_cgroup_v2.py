"""Limits on cgroup v2 and Debian's own kernel, in a virtual machine, whatever this machine has."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.images import write_busybox_root
from support.kernel import debian_kernel
from support.program import BINARY, json_lines
from support.tasks import check, write_files, write_task

pytestmark = [pytest.mark.peers, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")]

# When it ends, the kernel panics and QEMU exits.
INIT = """#!/bin/sh
export PATH=/usr/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t cgroup2 cgroup2 /sys/fs/cgroup
insmod /overlay.ko
section() { echo; echo "== $1"; }
play() { ROLLCAGE_HOME=/tmp/$1 /rollcage run /tasks/$2 -j 1 --json 2> /dev/null; }
as_alice() { su alice -c "ROLLCAGE_HOME=/tmp/alice exec /rollcage run /tasks/$1 -j 1 --json 2> /dev/null"; }
section root; play root
cd /sys/fs/cgroup; mkdir delegated; chown -R alice delegated; cd /
section delegated; (echo 0 > /sys/fs/cgroup/delegated/cgroup.procs; exec su alice -c \
    "ROLLCAGE_HOME=/tmp/alice exec /rollcage run /tasks -j 1 --json 2> /dev/null")
section shared; as_alice memory
section crowd; busybox ip link set lo up
ROLLCAGE_HOME=/tmp/root ROLLCAGE_TOKEN=t /rollcage serve --quiet > /tmp/url 2> /tmp/log &
until [ -s /tmp/url ]; do sleep 0.1; done
url=http://127.0.0.1:7655/v1/sandboxes
call() { busybox wget -qO- --header X-API-KEY:t ${2:+--post-data "$2"} $url$1; echo; }
first=$(call '' '{"memory": 33554432}' | busybox cut -d '"' -f 4)
call /$first/fork '{"count": 256}' > /dev/null; call '' '{}' > /dev/null
cat /sys/fs/cgroup/rollcage-*/resting/cgroup.procs | wc -l
call /$first/exec '{"command": "head -c 200000000 /dev/zero | tail"}'
call /$first/exec '{"command": "head -c 4000000 /dev/zero > /dev/shm/a"}' > /dev/null; call /$first/usage
section ranks; small=$(call '' '{"memory": 8388608}' | busybox cut -d '"' -f 4)
call /$small/exec '{"command": "for r in 499 500; do echo $r > /proc/self/oom_score_adj && echo $r; done"}'
for try in 1 2 3 4 5 6; do
    call /$small/exec '{"command": "for i in $(seq 300); do sleep 20 & done; wait", "timeout": 10}'
done > /dev/null
call /$small/usage
kill $! || cat /tmp/log; wait
section left; find /sys/fs/cgroup -name 'rollcage*'; cat /sys/fs/cgroup/delegated/cgroup.subtree_control
section end; sleep 1
"""

TASKS = {
    "cpu": (
        "cpus = 0.2",
        "time -f '%e %U %S' -o /logs/agent/time timeout 3 sh -c 'while :; do :; done'; true",
    ),
    "memory": ("memory_mb = 32", "head -c 200000000 /dev/zero | tail"),
    "next": ("memory_mb = 32", "head -c 4000000 /dev/zero | tail > /dev/null"),
    "processes": ("", "for i in $(seq 40); do sleep 100 & done"),
}


def write_machine(root, kernel):
    write_busybox_root(root)
    for name in ("usr/lib", "usr/lib64", "proc", "sys", "dev"):
        (root / name).mkdir(parents=True)
    (root / "bin").rename(root / "usr/bin")
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    [archives] = Path("/usr/lib").glob("*/libarchive.so.13")  # It loads on first use.
    needed = subprocess.check_output(["ldd", BINARY, archives], text=True)
    for library in {str(archives), *re.findall(r"(/\S+) \(0x", needed)}:
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    shutil.copy(BINARY, root / "rollcage")
    shutil.copy(next(kernel.rglob("overlay.ko*")), root / "overlay.ko")
    write_files(root, {"init": INIT})
    (root / "init").chmod(0o755)
    for name, (limit, solve) in TASKS.items():
        scripts = {
            "solution/solve.sh": f"#!/bin/sh\ntouch done; {solve}\n",
            "tests/test.sh": f"#!/bin/sh\n{check('[ -e done ]')}\n"
            + "tail -n 1 /logs/agent/time | awk '{ print ($2 + $3) / $1 }' | grep . > share && cp share "
            + "/logs/verifier/reward.txt\n",
        }
        write_task(root / "tasks" / name, environment=limit, toml="[rollcage]\nprocesses = 16", files=scripts)


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    kernel = debian_kernel()
    folder = tmp_path_factory.mktemp("machine")
    write_machine(folder / "root", kernel)
    subprocess.run(
        ["/sbin/mke2fs", "-q", "-t", "ext4", "-d", folder / "root", folder / "disk", "400M"], check=True
    )
    command = [
        *(
            "qemu-system-x86_64",
            "-accel",
            "tcg",
            "-m",
            "1024",
            "-nodefaults",
            "-display",
            "none",
            "-no-reboot",
        ),
        *("-serial", "stdio", "-kernel", next(kernel.glob("boot/vmlinuz-*"))),
        *("-drive", f"file={folder / 'disk'},format=raw,if=none,id=disk,cache=unsafe"),
        *("-device", "nvme,drive=disk,serial=disk"),
        "-append",
        "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 loglevel=0 panic=-1 devtmpfs.mount=1",
    ]
    console = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=400)
    found = dict(re.findall(r"^== (\w+)\n(.*?)(?=^== |\Z)", console, re.MULTILINE | re.DOTALL))
    assert "end" in found, console
    return found


@pytest.mark.parametrize("who", ["root", "delegated"])
def test_limits_hold_on_cgroup_v2(sections, who):
    cpu, memory, following, processes = json_lines(sections[who])
    assert [outcome["warnings"] for outcome in (cpu, memory, following, processes)] == [[]] * 4
    assert 0 < cpu["reward"] < 0.3
    assert (memory["reward"], memory["stop"]) == (1, "out_of_memory")
    assert (following["reward"], following["stop"]) == (1, "done")
    assert (processes["reward"], processes["stop"]) == (1, "crash")


def test_without_delegation_the_watchdog_stops_a_hog(sections):
    [outcome] = json_lines(sections["shared"])
    assert (outcome["reward"], outcome["stop"]) == (1, "out_of_memory")
    assert "watchdog" in outcome["warnings"][0]


def test_the_cgroups_are_left_as_they_were_found(sections):
    assert sections["left"].strip() == ""


def test_a_sandbox_that_lent_its_cgroup_is_limited_again(sections):
    resting, hog, usage = json_lines(sections["crowd"])
    assert (resting, hog["limit"]) == (1, "memory")
    assert 4_000_000 <= usage["memory"] < 8_000_000


def test_small_commands_are_killed_before_pid_1_and_cannot_rank_below_it(sections):
    lowered, usage = json_lines(sections["ranks"])
    assert lowered["stdout"] == "500\n"
    assert usage["memory"] <= 8 << 20
