"""Served runs, with a scripted model as the policy."""

import contextlib
import threading

import rollcage as package
from support.host import descendants, read_proc
from support.model_server import ModelServer, Reply, run
from support.server import Server
from support.tasks import write_task
from support.tokenizer import Tokens

# The reward is what the agent has written to /tmp/reward.
SELF_GRADED = "cat /tmp/reward > /logs/verifier/reward.txt || echo 0 > /logs/verifier/reward.txt"


class Service(Server):
    """A server of runs."""

    def __init__(self, rollcage, **options):
        super().__init__(rollcage, "--runs", "--quiet", **options)
        self.client = package.Client(self.url, token=self.token)

    def run(self, *targets, **options):
        return package.Run(*targets, client=self.client, **options)

    def train(self, target, *models, **options):
        servers = [model.url for model in models]
        return self.run(target, agent="model:policy", servers=servers, **{"tokens": True} | options)

    def restart(self):
        """Kills it, and gives another on the same port."""
        self.process.kill()
        self.process.wait()
        self.stop()
        return Service(self.rollcage, listen=self.url.removeprefix("http://"))


@contextlib.contextmanager
def policy(*steps, **options):
    with ModelServer(**options) as model:
        model.tokens = Tokens()
        model.script(*steps or [earn(1)])
        yield model


def write_tasks(folder, *names, **parts):
    """Tasks whose instruction is their name."""
    for name in names:
        write_task(folder / name, files={"instruction.md": name}, **{"test": SELF_GRADED} | parts)
    return folder


def turn(request):
    return sum(message["role"] == "assistant" for message in request.body["messages"])


def session(request):
    return request.headers["x-session-id"]


def earn(*rewards):
    """A policy whose episodes earn these in the order in which they begin, over and over, in two turns."""
    begun = []

    def answer(request):
        if turn(request) > 0:
            return Reply("Done.")
        begun.append(request)
        return run(f"echo {rewards[begun.index(request) % len(rewards)]} > /tmp/reward")

    return answer


class Gate:
    """Wraps a policy, and holds back the requests that `holds` picks until it is opened."""

    def __init__(self, inner, holds=lambda request: True, seconds=60):
        self.inner, self.holds, self.seconds = inner, holds, seconds
        self.held = []
        self.opened = threading.Event()

    def __call__(self, request):
        if not self.opened.is_set() and self.holds(request):
            self.held.append(request)
            self.opened.wait(self.seconds)
        return self.inner(request)

    def open(self):
        self.opened.set()


def rewards(group):
    return sorted(member.reward for member in group.episodes)


def inits(server):
    """PID 1 of each sandbox, and of each agent's side: those below the launchers' namespaces."""
    depth = len(read_proc(server.process.pid, "status").split("NSpid:")[1].splitlines()[0].split())
    found = []
    for pid, _ in descendants(server.process.pid):
        ids = read_proc(pid, "status").partition("NSpid:")[2].partition("\n")[0].split()
        if len(ids) > depth + 1 and ids[-1] == "1":
            found.append(pid)
    return found
