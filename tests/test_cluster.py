"""Runs on a real Ray cluster of a head and three nodes. test_cluster_refusals.py has what needs no Ray."""

import os
import re
import shutil
import signal
import subprocess
import threading

import pytest
from support.docs import fenced
from support.explorer import Viewer
from support.graphs import BOX, step, write_graph
from support.graphs import run as run_step
from support.host import read_proc
from support.images import write_busybox_root
from support.model_server import Reply, run
from support.program import json_lines
from support.ray_cluster import ADDRESS
from support.ray_runs import (
    AGENT,
    ON_CLUSTER,
    PATIENCE,
    check_exactly_once,
    configure,
    hosts,
    lasting_by_slot,
    outcomes_until,
    running,
    serve,
    write_numbered,
)
from support.rollouts import SELF_GRADED, Gate, earn, rewards, turn, write_tasks
from support.runs import MODEL_ENV, model_flags, write_dataset, write_rows
from support.server import TOKEN, eventually
from support.tasks import write_files, write_task
from support.tokenizer import Tokens

pytestmark = pytest.mark.peers

GRANTED = '[verifier.env]\nGRADE = "${GRADE}"'
BUILT = "cp /grade /logs/verifier/reward.txt"


def test_a_run_is_the_same_as_a_local_one(rollcage, cluster, tmp_path):
    """The settings alone move it. Nodes get its files, stored versions, images and variables."""
    tasks = tmp_path / "tasks"
    write_task(tasks / "granted", test="echo $GRADE > /logs/verifier/reward.txt", toml=GRANTED)
    write_task(tasks / "built", dockerfile="FROM busybox\nRUN echo 0.25 > /grade", test=BUILT)
    write_task(tasks / "broken", test="true")
    write_dataset(tasks / "rows", [{"id": "own", "reward": 0}])
    (tasks / "linked").symlink_to(write_task(tmp_path / "elsewhere", test=SELF_GRADED))
    write_rows(tmp_path, [{"id": "a", "reward": 0.5}, {"id": "b", "reward": 1}])
    write_graph(
        tasks / "forked", BOX, run_step("draw", "cat /proc/sys/kernel/random/uuid"), step("fork"), AGENT
    )
    in_bundle = write_graph(tmp_path / "bundle/tasks/town", step("world", world="town"), BOX, AGENT)
    write_files(tmp_path / "bundle", {"worlds/town/world.toml": "[apps.mail]"})
    stored = write_task(tmp_path / "stored", files={"tests/large": os.urandom(300_000)})
    rollcage("save", stored)
    shutil.rmtree(stored)

    shared = f'[store]\nobjects = "{tmp_path}/store"\n[sandbox]\nallow_env = ["GRADE"]'
    rollcage.configure(shared)
    rollcage("image", "import", "busybox", write_busybox_root(tmp_path / "busybox"))
    arguments = [
        tasks,
        in_bundle,
        "stored:1",
        "hello",
        "--data",
        tmp_path / "rows.jsonl",
        "-n",
        2,
        "--seed",
        5,
    ]
    arguments += ["--agent", "nop", "--agent", rollcage.script("echo 0.75 > /tmp/reward")]
    configure(rollcage, more=shared, address=ADDRESS, min_nodes=3)
    there = rollcage.run(*arguments, env={"GRADE": "0.125"}, status=1, timeout=PATIENCE)
    here = rollcage.run(*arguments, "--cluster", "none", env={"GRADE": "0.125"}, status=1)

    assert len(there) == len(here)
    assert lasting_by_slot(there) == lasting_by_slot(here)
    assert {each["reward"] for each in there} == {None, 0, 0.125, 0.25, 0.5, 0.75, 1}
    assert {each["node"] for each in there} == {node.host for node in cluster.living()}
    assert not any("node" in each for each in here)

    forks = [each for each in there if each["task"] == "forked"]
    draws = {
        event["value"]["output"]
        for each in forks
        for event in rollcage.events(each, "step")
        if event["id"] == "draw"
    }
    assert (len(forks), len(draws)) == (4, 1)
    rollcage.enter = None
    with Viewer(rollcage) as viewer:
        listed = viewer.listed(run=there[0]["run"])
    assert {each["episode"] for each in listed} == {each["episode"] for each in there}


def test_each_episode_finishes_once_while_one_node_is_killed_and_another_joins(rollcage, cluster, tmp_path):
    """The model holds the run still, with every node full, until the new one is full too."""
    configure(rollcage, min_nodes=3, node_parallel=4)
    task, victim, seen = write_numbered(tmp_path / "rows", 200), cluster.living()[0], []
    gate = Gate(lambda request: Reply("Done."), lambda request: model.requests.index(request) >= 48, PATIENCE)
    with cluster.model() as model:
        model.script(gate)
        with running(rollcage, "run", task, "-n", 8, *model_flags(model), *ON_CLUSTER) as process:
            outcomes_until(process, lambda: len(seen) == 48, seen)
            eventually(lambda: len(gate.held) == 12, PATIENCE)
            victim.kill()
            cluster.add()
            eventually(lambda: len(gate.held) == 16, PATIENCE)
            gate.open()
            hosts = [node.host for node in cluster.living()]
            assert len(check_exactly_once(rollcage, process, seen, 200, victim, hosts)) == 4


def test_a_checkpoint_made_on_one_node_resumes_on_another(rollcage, cluster, tmp_path):
    task = write_task(tmp_path / "task", test=SELF_GRADED)
    configure(rollcage, more=f'[store]\nobjects = "{tmp_path}/store"', min_nodes=2)
    turns = [run("echo 0.5 > /tmp/draft"), run("cp /tmp/draft /tmp/reward"), Reply("Done.")]
    gate = Gate(lambda request: turns[turn(request)], lambda request: turn(request) == 1)
    with cluster.model() as model:
        model.script(gate)
        flags = [*model_flags(model), "--checkpoint-seconds", 0, "--keep", *ON_CLUSTER]
        with running(rollcage, "run", task, *flags) as process:
            eventually(lambda: gate.held or process.poll() is not None, PATIENCE)
            [first] = [node for node in cluster.living() if node.turn_points()]
            first.kill()
            gate.open()
            output, log = process.communicate(timeout=PATIENCE)

    [outcome] = json_lines(output)
    assert (process.returncode, outcome["reward"], outcome["attempt"]) == (0, 0.5, 0), log
    assert outcome["node"] != first.host
    assert [turn(request) for request in model.requests] == [0, 1, 1, 2]
    assert len(rollcage.events(outcome, "tool_result")) == 2
    assert not cluster.node(outcome["node"]).turn_points()
    kept = rollcage.run_one(task, "--agent", "nop", "--from", outcome["episode"])
    assert (kept["reward"], "node" in kept) == (0.5, False)


def test_a_run_is_stopped_killed_and_resumed(rollcage, cluster, tmp_path):
    """Each part plays two episodes and leaves two in flight. The last part is local."""
    task = write_task(tmp_path / "task", test=SELF_GRADED)
    configure(rollcage, max_nodes=1, node_parallel=2)
    allowed = threading.Semaphore(0)
    held = []

    def answer(request):
        if not allowed.acquire(blocking=False):
            held.append(request)
            model.closing.wait(PATIENCE)
        return Reply("Done.")

    def play_until(number, *arguments):
        seen = []
        held.clear()
        allowed.release(2)
        with running(rollcage, *arguments) as process:
            outcomes_until(process, lambda: len(seen) == 2, seen)
            eventually(lambda: len(held) == 2, PATIENCE)
            process.send_signal(number)
            return seen + json_lines(process.stdout.read()), process.wait(PATIENCE)

    with cluster.model() as model:
        model.script(answer)
        first, status = play_until(signal.SIGINT, "run", task, "-n", 8, *model_flags(model), *ON_CLUSTER)
        assert (status, [each["status"] for each in first]) == (130, ["scored"] * 2 + ["cancelled"] * 2)
        second, _ = play_until(signal.SIGKILL, "resume", first[0]["run"])
        allowed.release(4)
        last = json_lines(
            rollcage("resume", first[0]["run"], "--cluster", "none", "--json", env=MODEL_ENV).stdout
        )

    assert all(each["node"] for each in first + second)
    scored = [each for each in first + second + last if each["status"] == "scored"]
    assert sorted(each["repeat"] for each in scored) == list(range(8))
    assert sorted(each["attempt"] for each in scored) == [0] * 6 + [1] * 2


def test_a_trainer_gets_its_groups_from_the_nodes_that_have_their_images(rollcage, cluster, tmp_path):
    """It also pauses all of them, and a new version makes their episodes in flight stale."""
    names = {}
    for number, node in enumerate(cluster.living()):
        names[f"task{number}"] = node.host
        node.rollcage("image", "import", f"image{number}", write_busybox_root(tmp_path / f"root{number}"))
        write_tasks(tmp_path / "tasks", f"task{number}", image=f"image{number}")
    # Nodes may pull, so they accept the other tasks. The one registry is a closed port of their own network.
    rollcage.env["ROLLCAGE_OFFLINE"] = "0"
    configure(rollcage, more='[registry]\nmirror = "http://127.0.0.1:9"', min_nodes=3)
    gate = Gate(earn(0, 1), lambda request: request.headers["x-policy-version"] == "1")
    with cluster.model() as one, cluster.model() as other, serve(rollcage) as service:
        for model in (one, other):
            model.tokens = Tokens()
            model.script(gate)
        with service.train(
            tmp_path / "tasks", one, other, cluster=ADDRESS, group_size=4, max_staleness=0
        ) as run:
            for task, host in names.items():
                run.submit(task)
                [group] = run.take()
                assert (group.status, rewards(group), hosts([group])) == ("ready", [0, 0, 1, 1], {host})
                assert all(member.samples for member in group.episodes)
            assert len(one.requests) == len(other.requests) == 12

            run.update(version=1)
            run.submit(list(names))
            eventually(lambda: len(gate.held) == 12, PATIENCE)
            assert [node["episodes"] for node in run.info().nodes] == [4, 4, 4]
            run.pause("abort")
            gate.open()
            assert run.take(timeout=0.5) == []
            assert len(one.requests + other.requests) == 36
            run.resume(2)
            assert [(group.status, group.oldest_version) for group in run.take(3)] == [("ready", 2)] * 3

            late = Gate(earn(1), lambda request: turn(request) == 1)
            one.script(late)
            other.script(late)
            run.submit("task0")
            eventually(lambda: len(late.held) == 4, PATIENCE)
            run.update(version=3)
            assert [group.status for group in run.take()] == ["stale"]
            late.open()


def test_the_queue_asks_ray_for_nodes_and_gives_them_back(rollcage, cluster, tmp_path):
    """Meanwhile, a node refuses a stranger, and one that falls silent is started again."""
    tasks = write_tasks(tmp_path / "tasks", "wait")
    configure(rollcage, idle_seconds=0.5, silence_seconds=6)
    gate = Gate(earn(1))
    with cluster.model() as model, serve(rollcage) as service:
        model.tokens = Tokens()
        model.script(gate)
        with service.train(tasks, model, cluster=ADDRESS, node_parallel=2, group_size=2) as run:
            assert len(run.info().nodes) == 1
            run.submit(["wait"] * 5)
            eventually(lambda: len(gate.held) == 6, PATIENCE)
            eventually(lambda: re.search(r"rollcage-\w+.*: 2\+ pending", cluster.status()), PATIENCE)

            node = cluster.living()[0]
            [server] = node.servers()
            for headers in ({}, {"Authorization": f"Bearer {TOKEN}"}):
                assert node.ask("POST", "/v1/shares", headers) == 401
            os.kill(server, signal.SIGSTOP)
            gate.open()
            assert [rewards(group) for group in run.take(5)] == [[1, 1]] * 5
            eventually(
                lambda: len(run.info().nodes) == 1 == sum(len(n.servers()) for n in cluster.living()),
                PATIENCE,
            )
            assert not read_proc(server, "cmdline")
            eventually(lambda: "(no resource demands)" in cluster.status(), PATIENCE)
        assert any("was silent for 6 seconds" in event.get("message", "") for event in service.events())


def test_a_caller_takes_turns_on_the_nodes(rollcage, cluster, tmp_path):
    """A lost node's episode is an error, and Ray starts its server again."""
    tasks = write_tasks(tmp_path / "tasks", "earn")
    configure(rollcage, max_nodes=1)
    with serve(rollcage) as service, service.run(tasks, cluster=ADDRESS) as run:
        shutil.rmtree(tasks)
        parent = run.start("earn", seed=7)
        assert parent.instruction == "earn"
        assert parent.call("bash", {"command": "echo 0.5 > /tmp/reward; echo hi"}).text.strip() == "hi"
        kept, changed, cancelled = parent.fork(3)
        changed.call("bash", {"command": "echo 1 > /tmp/reward"})
        cancelled.cancel()
        ended = [kept.finish(), changed.finish(), cancelled.outcome]
        assert [outcome.reward for outcome in ended] == [0.5, 1, None]

        [server] = cluster.node(ended[0].details["node"]).servers()
        os.kill(server, signal.SIGKILL)
        lost = parent.finish()
        assert (lost.status, lost.fault, lost.reward) == ("error", "infra", None)
        assert run.start("earn").finish().reward == 0
        run.start("earn")
        assert run.info().in_flight == 1
    journaled = json_lines(rollcage("show", run.id, "--format", "json").stdout)
    assert [each["status"] for each in journaled] == [
        "cancelled",
        "scored",
        "scored",
        "error",
        "scored",
        "cancelled",
    ]
    assert journaled[1] == ended[0].details


def test_what_every_node_refuses_is_bad_input(rollcage, cluster, task):
    result = rollcage("run", task(image="nowhere"), *ON_CLUSTER, status=2, timeout=PATIENCE)
    assert re.search(r"rollcage: node [\d.]+: task task0: .*nowhere", result.stderr)
    assert json_lines(rollcage("runs", "--json").stdout) == []


def test_what_ray_cannot_give_is_named(rollcage, cluster, task):
    folder = task(files={"tests/large": "x" * 2000})
    for settings, address, message in [
        ("", "127.0.1.1:9", "cannot use Ray at 127.0.1.1:9: [Errno 111] Connection refused"),
        ("copy_size = 1000", ADDRESS, "the run's files pass 1000 bytes (cluster.copy_size)"),
        (
            "wait_seconds = 1\nresources = {rare = 1}",
            ADDRESS,
            "gave no node in 1 seconds (cluster.wait_seconds)",
        ),
    ]:
        rollcage.configure(f"[cluster]\n{settings}")
        assert message in rollcage("run", folder, "--cluster", address, status=1).stderr


def test_the_manuals_example(rollcage, cluster):
    """The package starts a server of its own, which finds the package's Python."""
    env = rollcage.env | MODEL_ENV | {"RAY_ADDRESS": ADDRESS}
    del env["ROLLCAGE_PYTHON"]
    configure(rollcage, max_nodes=1)
    with cluster.model() as model:
        model.tokens = Tokens()
        result = subprocess.run(
            [cluster.python, "-c", fenced("cluster.md", "python")],
            env=env | {"SERVERS": model.url},
            preexec_fn=rollcage.enter,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    assert re.fullmatch(r"(hello ready 127\.0\.1\.\d+\n){4}", result.stdout), result.stderr
