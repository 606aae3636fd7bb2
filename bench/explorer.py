"""The explorer's lists and filters over 100,000 episodes, beside searching an export of them."""

import json
import random
import statistics
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import world
from measure import BUILD, CLEAN_ENVIRONMENT, Command, Target, timed
from overlap import WORDS, ZIPF
from scripted_model import scripted_model
from server import Server, serving
from world_episodes import write_solution

TASKS, REPEATS, AGENTS = 12_500, 4, 2
EPISODES = TASKS * REPEATS * AGENTS
MOST_SECONDS = 0.2
TRIES = 5

TASK = """world = "desks"

[dataset]
file = "rows.jsonl"
id = "id"

[[check]]
name = "solved"
app = "billing"
sql = "SELECT status = 'solved' FROM tickets WHERE id = 987"
"""
GRADER = 'grader { name = "luck", run = function() return math.random() end }\n'
VOCABULARY = random.Random(1).sample(WORDS, len(WORDS))
NEEDLE = "zeppelin"
NEEDLE_EVERY = 500


def write_task(folder: Path) -> Path:
    task = folder / "tasks" / "refund"
    task.mkdir(parents=True)
    (task / "instruction.md").write_text("Refund the newest order in queue 7. {{story}}\n")
    (task / "task.toml").write_text(TASK)
    (task / "task.lua").write_text(GRADER)
    write_solution(task)
    dice = random.Random(1)
    with open(task / "rows.jsonl", "w") as rows:
        for number in range(TASKS):
            words = dice.choices(VOCABULARY, cum_weights=ZIPF, k=150) + [NEEDLE] * (
                number % NEEDLE_EVERY == 0
            )
            print(json.dumps({"id": f"case-{number}", "story": " ".join(words)}), file=rows)
    return task


def play(folder: Path, env: dict[str, str], parallel: int) -> str:
    """The oracle does the work. The model asks for a shell that it does not have, and is flagged."""
    world.write_world(folder)
    with scripted_model(0) as model:
        options = ["--agent", "oracle", "--agent", "model:policy", "--base-url", model.url]
        options += ["-n", str(REPEATS), "-j", str(parallel), "--json"]
        timed([BUILD / "rollcage", "run", write_task(folder), *options], env, folder / "outcomes")
    with open(folder / "outcomes") as outcomes:
        return str(json.loads(outcomes.readline())["run"])


def ask(server: Server, route: str, **query: object) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = server.call("GET", f"/explorer/{route}?{urlencode(query)}")
    return time.perf_counter() - start, answer


def build_index(server: Server) -> None:
    start = time.perf_counter()
    waits = []
    while True:
        seconds, answer = ask(server, "episodes")
        waits.append(seconds)
        if answer["pending"] == 0:
            break
        time.sleep(1)
    print(f"  indexed in {time.perf_counter() - start:.0f} s; a list took {max(waits) * 1e3:.0f} ms at most")


def questions(run: str, episode: str) -> list[tuple[str, str, dict[str, object], int | None]]:
    """Each has a name, a route, a query, and the total that it must give if that is known."""
    needles = EPISODES // NEEDLE_EVERY
    return [
        ("the runs", "runs", {}, 1),
        ("a run's figures", f"runs/{run}", {}, None),
        ("all episodes", "episodes", {}, EPISODES),
        ("their last page", "episodes", {"offset": EPISODES - 50}, EPISODES),
        ("by lowest reward", "episodes", {"order": "lowest"}, EPISODES),
        ("by time", "episodes", {"order": "slowest", "run": run}, EPISODES),
        ("one task", "episodes", {"task": '"refund/case-77"'}, REPEATS * AGENTS),
        ("part of a task's name", "episodes", {"task": "CASE"}, EPISODES),
        ("a range of rewards", "episodes", {"least": 0.2, "most": 0.8}, None),
        ("a stop", "episodes", {"stop": "done"}, EPISODES),
        ("a fault", "episodes", {"fault": "any"}, 0),
        ("a flag", "episodes", {"flag": "hidden-tool"}, EPISODES // AGENTS),
        ("a rare word", "episodes", {"search": NEEDLE}, needles),
        ("a word that all have", "episodes", {"search": "refund"}, EPISODES),
        ("a phrase that all have", "episodes", {"search": '"the newest order in queue"'}, EPISODES),
        ("a prefix", "episodes", {"search": "ref*"}, EPISODES),
        ("the commonest prefix", "episodes", {"search": f"{VOCABULARY[0][:3]}*"}, None),
        (
            "all of those",
            "episodes",
            {"search": "refund", "task": "case", "flag": "any", "least": 0},
            EPISODES // AGENTS,
        ),
        ("two agents compared", "comparison", {"a": run, "b": run, "agent_b": 1}, TASKS),
        ("an episode", f"episodes/{episode}", {}, None),
        ("its place in a list", f"episodes/{episode}/place", {"order": "lowest"}, EPISODES),
        ("its group", f"episodes/{episode}/relatives", {}, None),
    ]


def measure(server: Server, run: str) -> dict[str, float]:
    episode = ask(server, "episodes", offset=EPISODES // 2)[1]["episodes"][0]["episode"]
    slowest = {}
    for name, route, query, total in questions(run, episode):
        tries = [ask(server, route, **query) for _ in range(TRIES)]
        if total is not None and any(answer["total"] != total for _, answer in tries):
            raise SystemExit(f"{name}: {tries[0][1]['total']} were found, and not {total}")
        times = [seconds for seconds, _ in tries]
        slowest[name] = max(times)
        print(
            f"  {name:28}{statistics.median(times) * 1e3:7.1f} ms, {max(times) * 1e3:7.1f} at most",
            flush=True,
        )
    return slowest


def run(folder: Path, parallel: int) -> list[Target]:
    print(f"The explorer, with {EPISODES:,} episodes in one run")
    env = CLEAN_ENVIRONMENT | {"HOME": str(folder), "ROLLCAGE_HOME": str(folder / "home")}
    run_id = play(folder, env, parallel)
    with serving(folder) as server:
        build_index(server)
        slowest = measure(server, run_id)
    for name in ("catalog.db", "explorer-1.db"):
        print(f"  {name:28}{(folder / 'home' / name).stat().st_size / 2**20:7.0f} MiB")

    pipeline: Command = ["sh", "-c", f'"$0" export atif {run_id} | grep -c {NEEDLE}', BUILD / "rollcage"]
    peer = timed(pipeline, env)
    print(f"  {'export | grep':28}{peer * 1e3:7.0f} ms")
    return [
        Target(f"the slowest answer, against {MOST_SECONDS} s", max(slowest.values()) / MOST_SECONDS, most=1),
        Target("a search, against grep on an export", peer / slowest["a rare word"], least=1),
    ]
