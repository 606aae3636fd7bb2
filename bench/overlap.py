"""The audit's search for overlap, at two sizes. The peer of the larger is the smaller."""

import itertools
import json
import os
import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import BUILD, CLEAN_ENVIRONMENT, Target

SIZES = (10_000, 100_000)
MOST_GROWTH = 13
# One task in this many is a disguised copy of an item of the benchmark, which is a tenth of the tasks' size.
COPY_EVERY = 100

WORDS = ["".join(letters) for letters in itertools.product("bdfgklmnprst", "aeiou", repeat=3)][:50_000]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
PREAMBLE = "Read the problem with care, think it through one step at a time, and then write the function. "
LINES = (
    "    {a} = [{b} for {b} in {c} if {b} % {n} == {m}]",
    "    for {a} in range({n}, len({b})):\n        {c}[{a}] += {b}[{a} - {m}]",
    "    if {a} > {n}:\n        return {b}({c}, {m})",
    "    {a} = max({b}, {c} * {n} + {m})",
    "    while {a} and {b}[-1] < {n}:\n        {c}.append({a}.pop() // {m})",
)

Row = dict[str, str]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: int


def problem(seed: str, names: str = "") -> Row:
    """The same seed with other `names` gives a renamed copy."""
    dice = random.Random(seed)
    function, *variables = (word + names for word in dice.sample(WORDS, 6))
    prose = " ".join(dice.choices(WORDS, cum_weights=ZIPF, k=40))
    body = []
    for line in dice.choices(LINES, k=5):
        a, b, c = dice.sample(variables, 3)
        body.append(line.format(a=a, b=b, c=c, n=dice.randrange(100), m=dice.randrange(10)))
    cases = [f"assert {function}({dice.sample(range(99), 4)}) == {dice.randrange(999)}" for _ in range(4)]
    return {
        "prompt": f'{PREAMBLE}\ndef {function}({variables[0]}):\n    """{prose}"""\n',
        "solution": "\n".join(body),
        "test": "\n".join(cases),
    }


def distinct(number: int) -> Row:
    return problem(f"task {number}")


def alike(number: int) -> Row:
    """Ten problems, each renamed over and over."""
    return problem(f"task {number % 10}", f"_{number}")


def audit(folder: Path, make: Callable[[int], Row], size: int) -> Cost:
    copies = {number: f"item-{number // COPY_EVERY}" for number in range(COPY_EVERY - 1, size, COPY_EVERY)}
    with open(folder / "rows.jsonl", "w") as rows:
        for number in range(size):
            row = problem(copies[number], "_new") if number in copies else make(number)
            print(json.dumps(row), file=rows)
    with open(folder / "benchmark.jsonl", "w") as items:
        for number in range(size // 10):
            print(json.dumps({"id": f"item-{number}"} | problem(f"item-{number}")), file=items)

    arguments = ["audit", "set", "--data", "rows.jsonl", "--against", "benchmark.jsonl", "--json"]
    env = CLEAN_ENVIRONMENT | {"ROLLCAGE_HOME": str(folder / "home")}
    with open(folder / "reports.jsonl", "w") as output:
        process = subprocess.Popen([BUILD / "rollcage", *arguments], cwd=folder, env=env, stdout=output)
        _, _, usage = os.wait4(process.pid, 0)

    found = {}
    duplicates = 0
    with open(folder / "reports.jsonl") as reports:
        for number, line in enumerate(reports):
            for finding in json.loads(line)["findings"]:
                duplicates += finding["probe"] == "duplicates"
                if finding["probe"] == "contamination":
                    found[number] = finding["match"].split()[0]
    if found != copies or duplicates != (size - len(copies) - 10 if make is alike else 0):
        raise SystemExit(f"found {len(found)} of {len(copies)} copies, and {duplicates} duplicates")

    cost = Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
    print(
        f"  {make.__name__:10}{size:>9,} tasks {cost.seconds:>7.2f} s {cost.peak / 1024:>7,.0f} MiB",
        flush=True,
    )
    return cost


def run(folder: Path, _parallel: int) -> list[Target]:
    (folder / "set").mkdir()
    (folder / "set" / "task.toml").write_text("[dataset]\n")
    (folder / "set" / "instruction.md").write_text("Complete this:\n\n{{prompt}}\n")
    targets = []
    print("Overlap, in processor time and peak memory")
    for make in (distinct, alike):
        small, large = (audit(folder, make, size) for size in SIZES)
        claim = f"ten times as many {make.__name__} tasks"
        targets += [
            Target(f"time for {claim}", large.seconds / small.seconds, most=MOST_GROWTH),
            Target(f"memory for {claim}", large.peak / small.peak, most=MOST_GROWTH),
        ]
    return targets
