"""What the tests of runs on a cluster share."""

import contextlib
import json
import os

from support.graphs import step
from support.program import json_lines
from support.ray_cluster import ADDRESS
from support.rollouts import Service
from support.runs import MODEL_ENV, run_id, slots, write_dataset
from support.server import TOKEN

ON_CLUSTER = ("--cluster", ADDRESS)
PATIENCE = 180
AGENT = step("agent", instruction="Look around.")


def configure(rollcage, *, more="", **keys):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    rollcage.configure(f"{more}\n[cluster]\n{lines}")


def serve(rollcage):
    """Its socket is a file, which can be reached from outside the cluster's network."""
    listen = f"unix:{rollcage.env['RAY_TMPDIR']}/{os.urandom(4).hex()}"
    return Service(rollcage, listen=listen, env={"ROLLCAGE_TOKEN": TOKEN} | MODEL_ENV)


def lasting(outcome):
    passing = {"run", "episode", "started", "seconds", "node"}
    return {key: value for key, value in outcome.items() if key not in passing}


def lasting_by_slot(outcomes):
    return {(each["agent"], each["task"], each["repeat"]): lasting(each) for each in outcomes}


@contextlib.contextmanager
def running(rollcage, *arguments):
    with rollcage.start(*arguments, "--json", env=MODEL_ENV) as process:
        try:
            yield process
        finally:
            process.kill()


def outcomes_until(process, condition, seen):
    while not condition():
        line = process.stdout.readline()
        assert line, process.stderr.read()
        seen.append(json.loads(line))


def write_numbered(folder, count):
    """Tasks for so many episodes, in groups of 8. Each earns its number's last bit."""
    return write_dataset(folder, [{"id": f"r{number}", "reward": number % 2} for number in range(count // 8)])


def check_exactly_once(rollcage, process, seen, count, victim, hosts):
    """Reads the rest of a run, and gives the outcomes of the episodes that were played again."""
    seen += json_lines(process.stdout.read())
    log = process.stderr.read()
    assert process.wait() == 0, log
    assert slots(seen) == sorted((f"rows/r{number // 8}", number % 8, 0) for number in range(count))
    assert all(each["reward"] == int(each["task"].removeprefix("rows/r")) % 2 for each in seen)
    assert json_lines(rollcage("show", run_id(log), "--format", "json").stdout) == seen
    assert {each["node"] for each in seen} == {victim.host, *hosts}
    warning = f"it was played again, since the node {victim.host} was lost"
    again = [each for each in seen if warning in each["warnings"]]
    assert victim.host not in {each["node"] for each in again}
    return again


def hosts(groups):
    return {member.outcome.details["node"] for group in groups for member in group.episodes}
