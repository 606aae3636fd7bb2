"""Whole episodes with a world and no sandbox, beside the Python MCP SDK merely answering their calls."""

import json
import os
from pathlib import Path

import world
from measure import BUILD, CLEAN_ENVIRONMENT, Command, Target, report, timed

EPISODES = 20_000
LEAST_RATE = 1_000

CALLS: list[world.Call] = [
    ("billing_list", {"queue": "queue-7"}),
    ("billing_get", {"id": 987}),
    ("sales_get", {"id": 12}),
    ("repairs_reply", {"id": 40, "body": "The customer has a refund.", "status": "pending"}),
    ("billing_reply", {"id": 987, "body": "We have refunded the order.", "status": "solved"}),
]
TASK = """world = "desks"

[[check]]
name = "solved"
app = "billing"
sql = "SELECT status = 'solved' FROM tickets WHERE id = 987"
"""
GRADER = """grader {
  name = "nothing_else",
  gate = true,
  weight = 0,
  run = function()
    return #world.diff() == 4
  end,
}
"""


def write_solution(task: Path) -> None:
    lines = [json.dumps({"tool": tool, "arguments": arguments}) + "\n" for tool, arguments in CALLS]
    (task / "solution.jsonl").write_text("".join(lines))


def write_task(folder: Path) -> Path:
    task = folder / "tasks" / "refund"
    task.mkdir(parents=True)
    (task / "instruction.md").write_text("Refund the newest order in queue 7, and tell the repair desk.\n")
    (task / "task.toml").write_text(TASK)
    (task / "task.lua").write_text(GRADER)
    write_solution(task)
    return task


def children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure_own(folder: Path, parallel: int) -> float:
    output = folder / "outcomes.jsonl"
    options = ["--agent", "oracle", "-n", str(EPISODES), "-j", str(parallel), "--json"]
    command: Command = [BUILD / "rollcage", "run", write_task(folder), *options]
    before = children_seconds()
    seconds = timed(command, CLEAN_ENVIRONMENT | {"HOME": str(folder)}, output)
    busy = children_seconds() - before
    if [json.loads(line)["reward"] for line in output.read_text().splitlines()] != [1] * EPISODES:
        raise SystemExit("an episode is missing, or failed")
    rate = report("Rollcage", EPISODES, EPISODES / seconds)
    print(f"  {'its CPU time for each':44}{busy / EPISODES * 1e3:9.3f} ms")
    return rate


def measure_peer(folder: Path, parallel: int) -> float:
    with world.peer(folder, "stateless") as port:
        endpoint = world.Endpoint("", port, "/mcp", world.ENVELOPE)
        endpoint.call(CALLS[0])
        count, rate = endpoint.load(lambda chance: chance.choice(CALLS), parallel)
    return report("Python's SDK 2, merely answering the calls", count // len(CALLS), rate / len(CALLS))


def run(folder: Path, parallel: int) -> list[Target]:
    print(f"Episodes of {len(CALLS)} calls in a world, graded and journaled")
    world.write_world(folder)
    before = measure_peer(folder, parallel)
    ours = measure_own(folder, parallel)
    after = measure_peer(folder, parallel)
    return [
        Target(f"episodes in a world, against {LEAST_RATE:,} a second", ours / LEAST_RATE, least=1),
        Target("episodes in a world, against the SDK's better rate", ours / max(before, after), least=1),
    ]
