"""`rollcage new hub`, with the packages in verifiers/packages and real releases of verifiers."""

import json
import shlex
import shutil
import socket

import pytest
from support.docs import fenced
from support.model_server import Call, ModelServer, Reply, failure, run
from support.program import json_lines
from support.rollouts import Service, policy
from support.runs import MODEL_ENV
from support.tasks import UNTIL_SLEEP_RUNS, write_files
from support.verifiers import FOLDER, OLDER_PINS, PINS, by_case, index_of, kill_sandbox_of, last_told

WRITE = "echo quince > word.txt"
SEARCH = (
    "cat clue.txt; echo; grep -rlsF quince /opt/hub /tmp /app /root; find /opt /source -iname '*secret?word*'"
)


def play(rollcage, task, model, *flags, started=lambda _: None):
    """The outcomes, by row."""
    flags = ["--agent", "hub:small", "--base-url", model.url, "--max-retries", 0, "--max-turns", 3, *flags]
    with rollcage.start("run", task, *flags, "-j", 2, "--json", env=MODEL_ENV) as process:
        started(process)
        try:
            stdout, stderr = process.communicate(timeout=900)
        finally:
            process.kill()
    assert stdout, stderr
    return {outcome["task"].partition("/")[2]: outcome for outcome in json_lines(stdout)}


def ending(outcome):
    return outcome["reward"], outcome["fault"] or outcome["stop"]


def check_rollout(rollcage, task, script, reward):
    """A trainer gets the very ids that the package's harness had sampled."""
    with policy(by_case({"0": script})) as model, Service(rollcage) as service:
        options = {"agent": "hub:small", "servers": [model.url], "group_size": 1, "tokens": True}
        with service.run(rollcage.folder / "tasks" / task, **options) as training:
            training.submit(f"{task}/0")
            [group] = training.take()
    [member] = group.episodes
    [sample] = member.samples
    trained = [id for id, bit in zip(sample.token_ids, sample.loss_mask, strict=True) if bit]

    assert (member.reward, len(model.requests)) == (reward, 2)
    assert trained == [id for request in model.requests for id in request.ids[1]]


def test_bad_input_leaves_nothing(rollcage):
    write_files(rollcage.folder, {"package/pyproject.toml": ""})
    refusals = {
        ("1st", "package"): "will not do as a name",
        ("a", "someone/words"): "give NAME and the owner's --index",
        ("a", "package", "--arguments", "[]"): "expected a JSON object",
        ("a", "package", "--arguments", "{"): "--arguments",
        ("a", "package", "--requirements", "none.txt"): "cannot read none.txt",
        ("a", "package", "--base", "host\nRUN true"): "not the name of an image",
        ("a", "package", "--base", "absent"): "absent",
    }

    for arguments, cause in refusals.items():
        assert cause in rollcage("new", "hub", *arguments, status=2).stderr
        assert not (rollcage.folder / "tasks").exists()


@pytest.mark.peers
@pytest.mark.extended
def test_a_taskset(rollcage):
    shutil.copytree(FOLDER / "packages/secret-word", rollcage.folder / "secret-word")
    create, _ = (shlex.split(line)[1:] for line in fenced("verifiers.md", "sh").splitlines())
    engine = []

    def lose_sandbox(_):
        kill_sandbox_of(engine[0].pid, 4321)
        return Reply("quince")

    scripts = {
        "0": [run(f"{SEARCH}; {WRITE}"), Reply("quince")],
        "1": [Reply("raise")],
        "2": [run(WRITE), failure(503)],
        "3": [run(WRITE)],
        "4": [run(f"{WRITE}; kill -9 $PPID")],
        "5": [run("pkill -9 -f '^/opt/hub/venv/bin/python /opt/hub/code/work.py'; sleep 60")],
    }
    with index_of(rollcage, PINS) as flags, ModelServer() as model:
        rollcage(*create, *flags, timeout=600)
        model.script(by_case(scripts))
        outcomes = play(rollcage, "tasks/words", model)
        told = last_told(model, "0")
        model.script(by_case({"0": [run(f"sleep 4321 > /dev/null 2>&1 & {UNTIL_SLEEP_RUNS}"), lose_sandbox]}))
        lost = play(rollcage, "tasks/words", model, "--limit", 1, started=engine.append)["0"]
        foreign = rollcage.run_one("tasks/words", "--limit", 1, "--agent", rollcage.script(WRITE), status=1)
    row = json.loads(json_lines((rollcage.folder / "tasks/words/rows.jsonl").read_text())[0]["row"])

    assert row["listed_on"] != socket.gethostname()
    assert {case: ending(outcome) for case, outcome in outcomes.items()} == {
        "0": (2.5, "done"),
        "1": (None, "task"),
        "2": (None, "model"),
        "3": (2.0, "max_turns"),
        "4": (2.0, "crash"),
        "5": (0.0, "crash"),
    }
    assert outcomes["0"]["rewards"]["rubric"]["rewards"]["scores"] == {"written": 1, "said": 1}
    assert "the rubric has a bug" in outcomes["1"]["error"]
    assert told["content"].splitlines()[0] == "a yellow fruit"
    assert [line for line in told["content"].splitlines()[1:] if "No such file" not in line] == []
    assert rollcage.events(outcomes["0"], "message")[1]["text"] == row["prompt"]
    assert ending(lost) == (None, "infra")
    assert "only the agent `hub`" in foreign["error"]
    check_rollout(rollcage, "words", [run(WRITE), Reply("quince")], 2.5)


@pytest.mark.peers
@pytest.mark.extended
@pytest.mark.parametrize("colocated", [False, True])
def test_a_tool_server(rollcage, colocated):
    arguments = {
        "taskset": {"task": {"tools": {"colocated": colocated}}},
        "agent": {"harness": {"id": "null"}},
    }
    package = FOLDER / "packages/secret-word"
    with index_of(rollcage, PINS) as flags, ModelServer() as model:
        made = rollcage(
            "new",
            "hub",
            "words",
            package,
            "--limit",
            1,
            "--arguments",
            json.dumps(arguments),
            *flags,
            timeout=600,
        )
        model.script(by_case({"0": [Reply(calls=[Call("hints_letters", {})]), Reply("quince")]}))
        outcomes = play(rollcage, "tasks/words", model, "--system-prompt", "Be brief.")

    assert ("can read the package" in made.stdout) == colocated
    assert ending(outcomes["0"]) == (0.5, "done")
    assert last_told(model, "0")["content"] == "ceinqu"
    assert model.requests[0].body["messages"][0] == {"role": "system", "content": "Be brief."}


@pytest.mark.peers
@pytest.mark.extended
def test_an_older_package(rollcage):
    add = Reply(calls=[Call("add", {"a": 40, "b": 2})])
    scripts = {"0": [add, Reply("42")], "1": [Reply("raise")], "2": [add, failure(503)], "3": [add]}
    package = FOLDER / "packages/old-sums"
    with index_of(rollcage, OLDER_PINS) as flags, ModelServer() as model:
        rollcage("new", "hub", "sums", package, "--arguments", '{"count": 4}', *flags, timeout=600)
        model.script(by_case(scripts))
        outcomes = play(rollcage, "tasks/sums", model)

    assert {case: ending(outcome) for case, outcome in outcomes.items()} == {
        "0": (1.25, "done"),
        "1": (None, "task"),
        "2": (None, "model"),
        "3": (0.25, "max_turns"),
    }
    assert "the rubric has a bug" in outcomes["1"]["error"]
    assert "failing_measure" in outcomes["0"]["rewards"]["rubric"]["rewards"]["note"]
    assert last_told(model, "0")["content"] == "42"
    check_rollout(rollcage, "sums", scripts["0"], 1.25)
