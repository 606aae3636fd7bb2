"""The audit of small tasks, as whole commands, beside a run of as many reference episodes."""

import json
import statistics
from pathlib import Path

from measure import BUILD, CLEAN_ENVIRONMENT, Command, Target, timed

ROUNDS = 5
MOST_SECONDS = 1.5

TASKS = {
    "hello: one file": ["hello"],
    "fix-script: code": ["demo", "--include", "fix-script"],
    "count-errors: separate grading": ["demo", "--include", "count-errors"],
    "change-of-address: a world": ["support-desk", "--include", "change-of-address"],
}


def median_seconds(command: Command, folder: Path) -> float:
    environment = CLEAN_ENVIRONMENT | {"HOME": str(folder)}
    return statistics.median(timed(command, environment, folder / "output") for _ in range(ROUNDS))


def run(folder: Path, _parallel: int) -> list[Target]:
    print(f"Audits, the median of {ROUNDS}")
    targets = []
    for name, target in TASKS.items():
        seconds = median_seconds([BUILD / "rollcage", "audit", *target, "--json"], folder)
        episodes = json.loads((folder / "output").read_text())["episodes"]
        plain = median_seconds([BUILD / "rollcage", "run", *target, "-n", str(episodes)], folder)
        print(f"  {name:34}{episodes:5} episodes {seconds:6.2f} s, {seconds / plain:4.1f}x a run of as many")
        targets.append(
            Target(f"the audit of {name}, against {MOST_SECONDS} s", MOST_SECONDS / seconds, least=1)
        )
    return targets
