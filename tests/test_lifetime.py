"""Nothing outlives its owner, and nothing grows with the length of a run."""

import json
import os
import random
import signal
import time
from pathlib import Path

import pytest
from support.host import cgroup_folders, descendants, is_running, named, peak_memory, wait_for
from support.program import SANITIZED, bash
from support.tasks import PASS

LINGER = "setsid sleep 300 > /dev/null 2>&1 &"


def leftovers(rollcage):
    return [path.name for path in rollcage.scratch.glob("sandboxes-*")]


@pytest.mark.parametrize("seed", range(4))
def test_kill_9_leaves_nothing_running_and_the_next_start_sweeps(rollcage, task, seed):
    with rollcage.start("run", task(solve=f"{LINGER} sleep 0.05"), "-n", 10000, "-j", 8, "--json") as run:
        wait_for(lambda: named(descendants(run.pid), "sleep"))
        time.sleep(random.Random(seed).uniform(0, 0.2))
        run.send_signal(signal.SIGSTOP)
        processes = descendants(run.pid)
        cgroups = {folder.parent for pid, _ in processes for folder in cgroup_folders(pid)}
        run.kill()
    wait_for(lambda: not any(map(is_running, processes)))
    assert leftovers(rollcage)

    assert rollcage.run_one(task())["reward"] == 1
    assert not leftovers(rollcage)
    wait_for(lambda: not any(folder.exists() for folder in cgroups))


def test_killing_one_run_does_not_touch_another(rollcage, task):
    with rollcage.start("run", task(solve="sleep 300; true"), "--json") as survivor:
        [sleeper] = wait_for(lambda: named(descendants(survivor.pid), "sleep"))
        with rollcage.start("run", task(solve="sleep 300")) as victim:
            wait_for(lambda: named(descendants(victim.pid), "sleep"))
            victim.kill()
        rollcage.run_one(task())
        os.kill(sleeper, signal.SIGKILL)
        outcome = json.loads(survivor.communicate(timeout=60)[0])
    assert (outcome["reward"], outcome["stop"]) == (1, "done")


def test_a_finished_run_leaves_no_process_cgroup_or_file(rollcage, task):
    solve = f"{LINGER} mkdir -p $(printf 'deep/%.0s' {{1..200}}) closed/in; "
    solve += "chmod 0 closed; tail -f /dev/null; true"
    with rollcage.start("run", task(solve=solve)) as run:
        [waiter] = wait_for(lambda: named(descendants(run.pid), "tail"))
        processes, cgroups = descendants(run.pid), cgroup_folders(waiter)
        os.kill(waiter, signal.SIGKILL)
        assert run.wait(timeout=60) == 0
    assert not any(map(is_running, processes))
    assert not any(folder.parent.exists() for folder in cgroups)
    assert not leftovers(rollcage)


@pytest.mark.parametrize("victim", ["launcher", "guest", "agent's init"])
def test_a_lost_sandbox_is_an_error_and_the_run_goes_on(rollcage, task, victim):
    tasks = task("a", solve="sleep 300").parent
    task("b")
    with rollcage.start("run", tasks, "-j", 1, "--json") as run:
        wait_for(lambda: named(descendants(run.pid), "sleep"))
        inits = named(descendants(run.pid), "rollcage-init")
        [sleeper] = named(descendants(run.pid), "sleep")
        above = [pid for pid in inits if sleeper in dict(descendants(pid))]
        agents = [pid for pid, _ in descendants(above[1]) if pid in inits]
        os.kill({"launcher": above[0], "guest": above[1], "agent's init": agents[0]}[victim], signal.SIGKILL)
        lost, later = map(json.loads, run.communicate(timeout=60)[0].splitlines())
    assert (run.returncode, lost["status"], lost["reward"], lost["fault"]) == (1, "error", None, "infra")
    assert "sandbox was lost" in lost["error"]
    assert later["reward"] == 1


def test_an_agent_cannot_end_its_sandbox_by_limiting_pid_1(rollcage, task):
    wide = "import ctypes; print(ctypes.CDLL(None).prlimit(ctypes.c_long(2**32 + 1), 0, bytes(16), None))"
    own = "sleep 9 & prlimit --pid $! --nofile=7:7; prlimit --pid $! --nofile --noheadings --output HARD"
    calls = ["prlimit --pid 1 --cpu=0:0", f"python3 -c '{wide}'", own, "prlimit --pid 1 --cpu"]
    _, results = rollcage.play(task(), *calls)
    assert [result["exit_status"] for result in results] == [1, 0, 0, 0]
    assert ([result["text"].strip() for result in results[1:3]], "unlimited" in results[3]["text"]) == (
        ["-1", "7"],
        True,
    )


def test_memory_and_descriptors_do_not_grow_with_episodes(rollcage, task):
    samples = []
    with rollcage.start("run", task(test=PASS), "-n", 100000, "-j", 4, "--json") as run:
        for episodes in (300, 1200):
            assert all(json.loads(run.stdout.readline())["reward"] == 1 for _ in range(episodes))
            samples.append((peak_memory(run.pid), len(list(Path(f"/proc/{run.pid}/fd").iterdir()))))
        run.kill()
    (early_memory, early_descriptors), (late_memory, late_descriptors) = samples
    assert late_descriptors < early_descriptors + 30
    assert SANITIZED or late_memory < early_memory + 2048


def test_endless_output_takes_no_more_memory_than_is_kept(rollcage, task):
    script = rollcage.script("head -c 500M /dev/zero | tr '\\0' y", bash("tail -f /dev/null"))
    with rollcage.start("run", task(), "--agent", script) as run:
        wait_for(lambda: named(descendants(run.pid), "tail"))
        peak = peak_memory(run.pid)
        run.kill()
    assert peak < (400 if SANITIZED else 48) * 1024
