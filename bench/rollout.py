"""The rollout service beside lock-step batches, and with thousands of episodes in flight."""

import resource
import statistics
import time
from pathlib import Path

import rollcage
from measure import Target
from scripted_model import TURNS, Model, scripted_model
from server import TOKEN, Server, serving

GROUP_SIZE = 8
IN_FLIGHT = 96
CROWDS = (96, 960, 4800)
MEDIAN_SECONDS = 0.5
WARM_SECONDS = 15
WINDOW_SECONDS = 60
LEAST_SHARE = 0.85

TASK = {
    "task.toml": '[environment]\ndocker_image = "host"\nnetwork_mode = "no-network"\n',
    "instruction.md": "Write 1 to /app/reward.\n",
    "tests/test.sh": "#!/bin/sh\ncat /app/reward > /logs/verifier/reward.txt\n",
}


def open_run(server: Server, task: Path, model: Model, parallel: int) -> rollcage.Run:
    """No episode is replaced, so any failure shows."""
    return rollcage.Run(
        task,
        client=rollcage.Client(f"http://{server.address}", token=TOKEN),
        agent="model:scripted",
        servers=[model.url],
        tokens=True,
        group_size=GROUP_SIZE,
        parallel=parallel,
        max_replacements=0,
        quarantine_after=0,
    )


def take(run: rollcage.Run, count: int) -> None:
    for group in run.take(count):
        if group.status != "ready" or {member.reward for member in group.episodes} != {1}:
            raise SystemExit(f"a group did not pass: {group.reason or group}")
    run.acknowledge()


def share_of_bound(server: Server, task: Path, *, lock_step: bool) -> float:
    """The groups a second, over those that the latencies drawn in the same window would allow."""
    batch = IN_FLIGHT // GROUP_SIZE
    with scripted_model(MEDIAN_SECONDS) as model, open_run(server, task, model, IN_FLIGHT) as run:

        def play(seconds: float) -> int:
            taken, end = 0, time.perf_counter() + seconds
            while time.perf_counter() < end:
                count = batch if lock_step else 1
                run.submit([task.name] * count)
                take(run, count)
                taken += count
            return taken

        if not lock_step:
            run.submit([task.name] * batch * 8)
            play(WARM_SECONDS)
        start = time.perf_counter()
        taken = play(WINDOW_SECONDS)
        rate = taken / (time.perf_counter() - start)
        latency = statistics.fmean(seconds for begun, seconds in list(model.calls) if begun >= start)
    bound = IN_FLIGHT / (GROUP_SIZE * TURNS * latency)
    name = "lock-step batches" if lock_step else "as they finish"
    print(f"  {name:20}{rate:>6.2f} groups a second, {rate / bound:.1%} of the {bound:.2f} allowed")
    return rate / bound


def crowd(server: Server, task: Path, count: int) -> None:
    """The model answers no episode until all have their sandbox and are waiting for it."""
    with scripted_model(MEDIAN_SECONDS, count) as model, open_run(server, task, model, count) as run:
        start = time.perf_counter()
        run.submit([task.name] * (count // GROUP_SIZE))
        while not model.gathered.wait(1):
            for group in run.take(timeout=0):
                raise SystemExit(f"an episode did not start: {group.reason}")
        gathered, info, memory = time.perf_counter(), run.info(), server.memory("VmRSS")
        model.release.set()
        take(run, count // GROUP_SIZE)
    print(
        f"  {info.in_flight:>5,} in flight after {gathered - start:5.2f} s; the slowest start took "
        f"{info.slowest_start:5.2f} s; the server had {memory / 2**20:.0f} MiB; "
        f"all passed {time.perf_counter() - gathered:.1f} s later"
    )


def run(folder: Path, _: int) -> list[Target]:
    task = folder / "task"
    for name, content in TASK.items():
        (task / name).parent.mkdir(parents=True, exist_ok=True)
        (task / name).write_text(content)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    print(f"\nRollouts: {IN_FLIGHT} in flight, groups of {GROUP_SIZE}, {TURNS} turns of {MEDIAN_SECONDS} s")
    with serving(folder, "--runs", "--quiet") as server:
        share = share_of_bound(server, task, lock_step=False)
        lock_step = share_of_bound(server, task, lock_step=True)
        for count in CROWDS:
            crowd(server, task, count)
    return [
        Target("groups a second, over what the latencies allow", share, least=LEAST_SHARE),
        Target("groups a second, over lock-step's", share / lock_step, least=1),
    ]
