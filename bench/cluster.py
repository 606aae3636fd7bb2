"""What a node, a group and an episode in flight cost on a real Ray cluster, all on this machine."""

import contextlib
import ctypes
import importlib
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import rollcage
from measure import BUILD, Target
from rollout import GROUP_SIZE, TASK, take
from scripted_model import IDS_PER_MESSAGE, PROMPT_IDS, TURNS, Model, scripted_model

FEW_NODES, MANY_NODES, WORKING_NODES = 1, 7, 3
IDLE_SECONDS = 30
GROUPS = 100
LONG_MESSAGE = 2000
FULL_RUN = 19_200  # Near the most that a run takes, and within a limit of 20,000 open files for the model.
MOST_OVERHEAD = 1.25
NEW_NETWORK = 0x40000000
MIB = 2**20

# It has no sandbox, so that one machine can hold as many as one driver can.
BARE_TASK = {
    "step": [{"type": "agent", "instruction": "Say so."}, {"type": "grade", "check": [{"contains": "x"}]}]
}


def read_proc(pid: int, name: str) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""


def children(pid: int) -> list[int]:
    threads = Path(f"/proc/{pid}/task").glob("*")
    return [
        int(child) for thread in threads for child in read_proc(pid, f"task/{thread.name}/children").split()
    ]


def tree(pid: int) -> list[int]:
    return [pid, *(each for child in children(pid) for each in tree(child))]


def named(root: int, word: str) -> list[int]:
    return [pid for pid in tree(root) if word in read_proc(pid, "cmdline").partition("\0-")[0]]


def cpu(pids: Iterable[int]) -> float:
    """The seconds of their living threads, to the nanosecond."""
    files = (
        read_proc(pid, f"task/{t.name}/schedstat")
        for pid in pids
        for t in Path(f"/proc/{pid}/task").glob("*")
    )
    return sum(int(text.split()[0]) for text in files if text) / 1e9


def cpu_with_children(pids: Iterable[int]) -> float:
    """In clock ticks' precision, with the processes that they have waited for."""
    fields = (read_proc(pid, "stat").rpartition(") ")[2].split()[11:15] for pid in pids)
    return sum(int(ticks) for some in fields for ticks in some) / os.sysconf("SC_CLK_TCK")


def memory(pids: Iterable[int]) -> int:
    """Resident, with what they share counted for each."""
    return sum(int(read_proc(pid, "statm").split()[1]) for pid in pids) * resource.getpagesize()


@contextlib.contextmanager
def entering(pid: int) -> Iterator[None]:
    """Moves this thread, and what it starts, to the network of a process."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as own, open(f"/proc/{pid}/ns/net") as other:
        if libc.setns(other.fileno(), NEW_NETWORK) < 0:
            raise SystemExit("cannot enter the cluster's network")
        try:
            yield
        finally:
            libc.setns(own.fileno(), NEW_NETWORK)


class Driver:
    """A `rollcage serve --runs` in the cluster's network, with a home of its own."""

    def __init__(self, ray: Any, folder: Path, nodes: int) -> None:
        self.home, self.nodes = folder / "home", nodes
        folder.mkdir()
        (folder / "config.toml").write_text(
            f"[cluster]\nmin_nodes = {nodes or 1}\nmax_nodes = {nodes or 1}\n"
        )
        own = {"ROLLCAGE_HOME": str(self.home), "ROLLCAGE_CONFIG": str(folder / "config.toml")}
        self.process = subprocess.Popen(
            [BUILD / "rollcage", "serve", "--listen", "127.0.0.1:0", "--runs", "--quiet"],
            env=ray.env | own | {"ROLLCAGE_TOKEN": "benchmark", "PATH": os.defpath},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=ray.network.enter,
            text=True,
        )
        self.pid = self.process.pid
        assert self.process.stdout
        self.client = rollcage.Client(self.process.stdout.readline().split()[-1], token="benchmark")

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()

    def open(self, task: Path, model: Model, parallel: int, **flags: Any) -> rollcage.Run:
        """With no nodes, it plays the run itself."""
        return rollcage.Run(
            task,
            client=self.client,
            cluster="127.0.1.1:6379" if self.nodes else None,
            agent="model:scripted",
            servers=[model.url],
            tokens=True,
            group_size=GROUP_SIZE,
            parallel=parallel,
            node_parallel=-(-parallel // (self.nodes or 1)),
            max_replacements=0,
            **flags,
        )

    def stored(self) -> int:
        return sum(path.stat().st_size for path in self.home.glob("catalog.db*"))


def servers(ray: Any) -> list[int]:
    return [pid for node in ray.nodes for pid in node.servers()]


def idle_costs(ray: Any, folder: Path, task: Path, nodes: int) -> dict[str, tuple[float, int]]:
    """For each part, the share of a core and the bytes that it takes while a run is open and has no work."""
    with (
        contextlib.closing(Driver(ray, folder / f"idle{nodes}", nodes)) as driver,
        scripted_model(0) as model,
    ):
        start = time.perf_counter()
        with driver.open(task, model, GROUP_SIZE):
            print(f"  a run opened on {nodes} in {time.perf_counter() - start:.1f} s")
            parts = {
                "the driver": [driver.pid],
                "its bridge": named(driver.pid, "python"),
                "Ray's head": tree(ray.head.process.pid),
                "actor and server": [
                    pid for node in ray.nodes for pid in named(node.process.pid, "ray::Node")
                ]
                + servers(ray),
            }
            time.sleep(5)
            before = {name: cpu(pids) for name, pids in parts.items()}
            time.sleep(IDLE_SECONDS)
            return {
                name: ((cpu(pids) - before[name]) / IDLE_SECONDS, memory(pids))
                for name, pids in parts.items()
            }


def node_costs(ray: Any, folder: Path, task: Path) -> None:
    ray.add(FEW_NODES)
    few = idle_costs(ray, folder, task, FEW_NODES)
    ray.add(MANY_NODES - FEW_NODES)
    many = idle_costs(ray, folder, task, MANY_NODES)
    for name in few:
        share, size = (
            (high - low) / (MANY_NODES - FEW_NODES) for high, low in zip(many[name], few[name], strict=True)
        )
        print(
            f"  {name:18}{few[name][1] / MIB:5.0f} MiB with {FEW_NODES}; "
            f"each more adds {size / MIB:6.2f} MiB and {share * 1e3:6.3f} ms a second"
        )
    for node in ray.nodes[WORKING_NODES:]:
        node.kill()


def group_cost(ray: Any, folder: Path, task: Path, nodes: int, length: int) -> float:
    """The processor seconds of all of Rollcage's processes and sandboxes, for one group."""
    driver = Driver(ray, folder / f"groups{nodes}-{length}", nodes)
    with (
        contextlib.closing(driver),
        scripted_model(0, length=length) as model,
        driver.open(task, model, 24) as run,
    ):

        def readings() -> list[float]:
            everything = [pid for root in (driver.pid, *servers(ray)) for pid in tree(root)]
            loop = int(read_proc(driver.pid, "schedstat").split()[0]) / 1e9
            return [
                cpu_with_children(everything),
                cpu([driver.pid]),
                loop,
                time.thread_time(),
                driver.stored(),
            ]

        def play(count: int) -> None:
            run.submit([task.name] * count)
            for _ in range(count):
                take(run, 1)

        play(GROUPS // 5)
        before = readings()
        play(GROUPS)
        whole, own, loop, trainer, stored = (
            (a - b) / GROUPS for a, b in zip(readings(), before, strict=True)
        )
    tokens = PROMPT_IDS + (2 * TURNS - 1) * length
    details = f"; driver {own * 1e3:.1f}, its loop {loop * 1e3:.1f}, trainer {trainer * 1e3:.1f}"
    where = f"{nodes} nodes" if nodes else "no cluster"
    print(
        f"  {tokens:>6,} tokens, {where:10}: {whole * 1e3:4.0f} ms in all"
        + (f"{details}; {stored / 1024:.0f} KiB of journal" if nodes else "")
    )
    return whole


def full_run(ray: Any, folder: Path) -> None:
    """The model answers nothing until all are in flight."""
    task = folder / "bare"
    task.mkdir()
    (task / "task.json").write_text(json.dumps(BARE_TASK))
    driver = Driver(ray, folder / "full", WORKING_NODES)
    with (
        contextlib.closing(driver),
        scripted_model(0, FULL_RUN) as model,
        driver.open(task, model, FULL_RUN, max_turns=1) as run,
    ):
        before = memory([driver.pid])
        run.submit([task.name] * (FULL_RUN // GROUP_SIZE))
        while not model.gathered.wait(1):
            for group in run.take(timeout=0):
                raise SystemExit(f"an episode did not start: {group.reason}")
        size, start = memory([driver.pid]) - before, time.perf_counter()
        run.pause("leave")
        run.resume(1)
        update = time.perf_counter() - start
        model.release.set()
        for _ in range(FULL_RUN // GROUP_SIZE // 100):
            if {group.status for group in run.take(100)} != {"ready"}:
                raise SystemExit("a group of the full run failed")
    print(
        f"  {FULL_RUN:,} in flight: {size / FULL_RUN / 1024:.0f} KiB each in the driver; "
        f"a pause and a new version took {update:.2f} s"
    )


def run(folder: Path, _: int) -> list[Target]:
    sys.path.append(str(BUILD.parent / "tests"))
    support = importlib.import_module("support.ray_cluster")
    task = folder / "task"
    for name, content in TASK.items():
        (task / name).parent.mkdir(parents=True, exist_ok=True)
        (task / name).write_text(content)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with support.Cluster(folder / "ray") as ray, entering(ray.network.holder.pid):
        print("\nCluster: idle nodes")
        node_costs(ray, folder, task)
        print(f"Groups of {GROUP_SIZE}, with {TURNS} turns")
        ratios = [
            group_cost(ray, folder, task, WORKING_NODES, length) / group_cost(ray, folder, task, 0, length)
            for length in (IDS_PER_MESSAGE, LONG_MESSAGE)
        ]
        full_run(ray, folder)
    return [
        Target("a group's processor time on a cluster, over one server's", max(ratios), most=MOST_OVERHEAD)
    ]
