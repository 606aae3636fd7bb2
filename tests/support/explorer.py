"""`rollcage view`, and a home with runs for it to show."""

import json
from dataclasses import dataclass
from urllib.parse import urlencode

from support.model_server import Call, ModelServer, Reply, failure, run
from support.rollouts import SELF_GRADED, turn
from support.runs import MODEL_ENV, instruction, model_flags
from support.server import Server, eventually
from support.tasks import write_task


class Viewer(Server):
    command = "view"
    announces = r"(http://[^/]+)/#token=\S+\n"

    def ask(self, route, **query):
        """The explorer's answer, once its index has every stored episode."""

        def whole():
            answer = self("GET", f"/explorer/{route}?{urlencode(query)}")
            return answer.get("pending", 0) == 0 and answer

        return eventually(whole)

    def listed(self, **query):
        return self.ask("episodes", limit=500, **query)["episodes"]


# What a model does in each task, turn by turn. Its last reply repeats.
PLAYS = {
    "full": [
        run(r"echo 1 > /tmp/reward; printf '\033[31mCrimson\033[0m café kettle\n'"),
        Reply("Boiled it."),
    ],
    "half": [
        run("echo 0.5 > /tmp/reward; echo kettles"),
        Reply("It boiled.", reasoning="Perhaps a samovar."),
    ],
    "peek": [run("cat /tests/test.sh"), Reply("Nothing there.")],
    "loop": [Reply(calls=[Call("bash", {"command": "echo 100% o_o"})])],
    "lost": [failure(500, "the weights melted")],
}


def play(request):
    replies = PLAYS[instruction(request)]
    return replies[min(turn(request), len(replies) - 1)]


@dataclass
class Stock:
    """`first` has each task of PLAYS twice. In `second`, "half" earns 1 and "full" earns 0."""

    first: list
    second: list

    def one(self, task):
        return next(outcome for outcome in self.first if (outcome["task"], outcome["repeat"]) == (task, 0))


def stock(rollcage):
    folder = rollcage.folder / "kitchen"
    for name in PLAYS:
        write_task(folder / name, test=f"echo weighed; {SELF_GRADED}", files={"instruction.md": name})

    def swapped(request):
        reward = {"half": 1, "full": 0}.get(instruction(request))
        return play(request) if reward is None or turn(request) else run(f"echo {reward} > /tmp/reward")

    with ModelServer() as model:
        flags = ["kitchen", *model_flags(model), "-n", 2, "--max-turns", 3, "--seed", 1, "--keep-turns"]
        model.script(play)
        first = rollcage.run(*flags, env=MODEL_ENV, status=1)
        model.script(swapped)
        return Stock(first, rollcage.run(*flags, "--exclude", "lost", env=MODEL_ENV))


def fork(rollcage, outcome, at):
    """A new episode from a turn point of one of stock()'s. It takes one more turn and stops."""
    with ModelServer() as model:
        model.script(run("true"), Reply("Done."))
        flags = ["--include", outcome["task"], "--from", f"{outcome['episode']}@{at}", "--keep-turns"]
        return rollcage.run_one("kitchen", *flags, *model_flags(model), env=MODEL_ENV)


def shown(rollcage, outcome):
    return json.loads(rollcage("show", outcome["episode"], "--json").stdout)
