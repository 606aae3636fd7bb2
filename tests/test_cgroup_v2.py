"""Limits on cgroup v2 and Debian's own kernel, in a virtual machine, whatever this machine has."""

import platform

import pytest
from support.guest import USERS, assert_passed, run_guest
from support.program import json_lines
from support.tasks import check, write_task

pytestmark = [pytest.mark.peers, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")]

# A sample of the suite that tests/test_guest.py runs whole.
SAMPLE = [
    "tests/test_doctor.py::test_a_working_host_passes_and_its_gaps_come_with_fixes",
    "tests/test_grading.py::test_a_separate_grader_gets_the_artifacts_and_nothing_else",
    "tests/test_isolation.py::test_every_namespace_is_the_sandboxs_own",
    "tests/test_isolation.py::test_the_kernels_settings_and_devices_are_out_of_reach",
    "tests/test_shell.py::test_the_folder_and_variables_persist",
]
SCRIPT = """
play() { ROLLCAGE_HOME=/tmp/$1 /rollcage run /tasks/$2 -j 1 --json 2> /dev/null; }
as_alice() { su alice -c "ROLLCAGE_HOME=/tmp/alice exec /rollcage run /tasks/$1 -j 1 --json 2> /dev/null"; }
section root; play root
cd /sys/fs/cgroup; mkdir delegated; chown -R alice delegated; cd /
section delegated; (echo 0 > /sys/fs/cgroup/delegated/cgroup.procs; exec su alice -c \
    "ROLLCAGE_HOME=/tmp/alice exec /rollcage run /tasks -j 1 --json 2> /dev/null")
section shared; as_alice memory
section crowd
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


def write_tasks(root):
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
    folder = tmp_path_factory.mktemp("machine")
    write_tasks(folder / "root")
    return run_guest(folder, script=SCRIPT, tests=SAMPLE, users=USERS, seconds=900)


@pytest.mark.parametrize("user", USERS)
def test_a_sample_of_the_native_suite_passes(sections, user):
    assert_passed(sections[f"pytest-{user}"])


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
