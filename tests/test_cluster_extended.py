"""The tests on a real Ray cluster that CI has no time for."""

import json
import os
import resource
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.graphs import BOX, step, write_graph
from support.graphs import run as run_step
from support.host import read_proc
from support.program import PROJECT, json_lines
from support.ray_cluster import ADDRESS, Cluster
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
from support.rollouts import Gate, earn, rewards, turn, write_tasks
from support.runs import model_flags
from support.server import eventually
from support.tokenizer import Tokens

pytestmark = [pytest.mark.peers, pytest.mark.extended]


def test_ten_thousand_finish_once_while_one_node_is_killed_and_another_joins(rollcage, cluster, tmp_path):
    configure(rollcage, min_nodes=3)
    task, victim, seen = write_numbered(tmp_path / "rows", 10_000), cluster.living()[0], []
    with running(rollcage, "run", task, "-n", 8, *ON_CLUSTER) as process, ThreadPoolExecutor() as pool:
        outcomes_until(process, lambda: len(seen) == 1000, seen)
        joined = threading.Event()
        reading = pool.submit(outcomes_until, process, joined.is_set, seen)
        try:
            victim.kill()
            cluster.add()
        finally:
            joined.set()
        reading.result()
        hosts = [node.host for node in cluster.living()]
        assert check_exactly_once(rollcage, process, seen, 10_000, victim, hosts)


def test_a_run_does_without_nodes_that_lack_the_package_or_the_program(rollcage, cluster, tmp_path):
    tasks = write_tasks(tmp_path / "tasks", "wait")
    unfit = [*cluster.add(env={"PYTHONPATH": ""}), *cluster.add(env={"ROLLCAGE_BINARY": "/nowhere"})]
    gate = Gate(earn(1), seconds=PATIENCE)
    with cluster.model() as model, serve(rollcage) as service:
        model.tokens = Tokens()
        model.script(gate)
        with service.train(tasks, model, cluster=ADDRESS, node_parallel=1) as run:
            run.submit("wait")
            for cause in (f"{unfit[0].host}: it needs `pip install", f"{unfit[1].host}: cannot run /nowhere"):
                eventually(lambda cause=cause: any(cause in each for each in service.warnings()), PATIENCE)
            eventually(lambda: len(gate.held) == 3, PATIENCE)
            gate.open()
            assert run.take()[0].status == "ready"
    for node in unfit:
        node.kill()


def test_an_episode_that_loses_three_nodes_is_an_error_and_no_node_at_all_ends_the_run(
    rollcage, cluster, task
):
    configure(rollcage, max_nodes=1, node_parallel=1, wait_seconds=25)
    gate = Gate(earn(1), seconds=PATIENCE)
    with cluster.model() as model:
        model.script(gate)
        with running(rollcage, "run", task(), *model_flags(model), *ON_CLUSTER) as process:
            for count in (1, 2, 3):
                eventually(lambda count=count: len(gate.held) == count, PATIENCE)
                [server] = [pid for node in cluster.living() for pid in node.servers()]
                os.kill(server, signal.SIGKILL)
            [outcome] = json_lines(process.communicate(timeout=PATIENCE)[0])
        assert (process.returncode, outcome["fault"], outcome["reward"]) == (1, "infra", None)
        assert outcome["error"].startswith("3 nodes were lost")

        with running(rollcage, "run", task(), "-n", 5, *model_flags(model), *ON_CLUSTER) as process:
            eventually(lambda: len(gate.held) == 4, PATIENCE)
            for node in cluster.living():
                node.kill()
            output, log = process.communicate(timeout=PATIENCE)
        gate.open()
    assert process.returncode == 1
    assert "gave no node in 25 seconds" in log
    assert [each["reward"] for each in json_lines(output)] == [None]


def test_a_trainers_run_outlasts_the_whole_cluster(rollcage, cluster, tmp_path):
    tasks = write_tasks(tmp_path / "tasks", "wait")
    gate = Gate(earn(1), seconds=PATIENCE)
    with cluster.model() as model, serve(rollcage) as service:
        model.tokens = Tokens()
        model.script(gate)
        with service.train(tasks, model, cluster=ADDRESS, group_size=2, max_replacements=0) as run:
            run.submit("wait")
            eventually(lambda: len(gate.held) == 2, PATIENCE)
            cluster.restart()
            gate.open()
            [node] = cluster.add()
            [group] = run.take(timeout=PATIENCE)
    assert (rewards(group), hosts([group])) == ([1, 1], {node.host})


@pytest.mark.parametrize("shared_files", [False, True])
def test_tasks_in_copies_of_the_bundles_play_as_they_do_here(rollcage, cluster, tmp_path, shared_files):
    """Each needs parts of its bundle that lie outside its folder."""
    targets = []
    for name in ("accounts-payable", "support-desk", "whist", "workplace"):
        targets.append(
            min((shutil.copytree(PROJECT / "bundles" / name, tmp_path / name) / "tasks").iterdir())
        )
    configure(rollcage, shared_files=shared_files, copy_size=1 if shared_files else "64M")
    for target in targets:
        arguments = [target, "--limit", 2]
        there = rollcage.run(*arguments, *ON_CLUSTER, timeout=PATIENCE)
        assert all(each["status"] == "scored" and each["node"] for each in there)
        assert lasting_by_slot(there) == lasting_by_slot(rollcage.run(*arguments))


def test_a_trainers_group_shares_its_fork_and_leaves_no_turn_point(rollcage, cluster, tmp_path):
    """Each group has two episodes too many, which are cancelled after they have stored a turn."""
    draw = run_step("draw", "cat /proc/sys/kernel/random/uuid")
    grade = step("grade", check=[{"contains": "Done"}])
    write_graph(tmp_path / "forked", BOX, draw, step("fork"), AGENT, grade)
    configure(rollcage, more=f'[store]\nobjects = "{tmp_path}/store"', min_nodes=3)
    gate = Gate(earn(1), lambda request: turn(request) == 1 and len(gate.held) < 2, PATIENCE)
    with cluster.model() as model, serve(rollcage) as service:
        model.tokens = Tokens()
        model.script(gate)
        terms = {"group_size": 4, "oversample": 2, "node_parallel": 3, "checkpoint_seconds": 0}
        with service.train(tmp_path / "forked", model, cluster=ADDRESS, **terms) as run:
            run.submit("forked")
            [group] = run.take()
            assert (rewards(group), len(hosts([group]))) == ([1] * 4, 1)
            eventually(lambda: not any(node.turn_points() for node in cluster.living()))
        gate.open()
    assert not [path for path in (tmp_path / "store/resumes").rglob("*") if path.is_file()]


def test_a_trainers_groups_of_one_forked_task_use_several_nodes(rollcage, cluster, tmp_path):
    write_graph(tmp_path / "forked", BOX, step("fork"), AGENT, step("grade", check=[{"contains": "Done"}]))
    configure(rollcage, min_nodes=3)
    gate = Gate(earn(1), seconds=PATIENCE)
    with cluster.model() as model, serve(rollcage) as service:
        model.tokens = Tokens()
        model.script(gate)
        with service.train(tmp_path / "forked", model, cluster=ADDRESS, group_size=2, node_parallel=2) as run:
            for count in (2, 4, 6):
                run.submit("forked")
                eventually(lambda count=count: len(gate.held) == count, PATIENCE)
            gate.open()
            groups = run.take(3)
    assert [len(hosts([group])) for group in groups] == [1, 1, 1]
    assert len(hosts(groups)) == 3


def test_rays_own_autoscaler_starts_nodes_for_the_queue_and_ends_them(rollcage, tmp_path):
    """Its provider, which Ray has for tests, starts each node on this machine."""
    head_id = "f" * 51 + "0" * 5
    provider = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
    worker = {"CPU": 1, "object_store_memory": 100_000_000}
    config = {
        "cluster_name": "test",
        "provider": {"type": "external", "module": provider, "launch_multiple": True, "head_node_id": head_id}
        | {"use_node_id_as_ip": True, "disable_node_updaters": True, "disable_launch_config_check": True},
        **{f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{kind}_start_ray_commands": [] for kind in ("head", "worker")},
        "file_mounts": {},
        "cluster_synced_files": [],
        "max_workers": 3,
        "idle_timeout_minutes": 0.2,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 3},
        },
    }
    (tmp_path / "scaling.yaml").write_text(json.dumps(config))
    env = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    own = {"RAY_CLOUD_INSTANCE_ID": head_id, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id}
    tasks = write_tasks(tmp_path / "tasks", "wait")
    gate = Gate(earn(1), seconds=PATIENCE)
    flag = f"--autoscaling-config={tmp_path}/scaling.yaml"
    with Cluster(tmp_path / "ray", flag, env=env | own) as cluster, cluster.model() as model:
        configure(cluster.admit(rollcage), idle_seconds=1)
        model.tokens = Tokens()
        model.script(gate)

        def workers():
            return len(cluster.head.raylets()) - 1

        assert workers() == 0
        with serve(rollcage) as service, service.train(tasks, model, cluster=ADDRESS, node_parallel=8) as run:
            assert workers() == 1
            run.submit(["wait"] * 5)
            eventually(lambda: len(gate.held) == 24, PATIENCE)
            assert workers() == 3
            gate.open()
            assert [group.status for group in run.take(5)] == ["ready"] * 5
            eventually(lambda: workers() == 1, PATIENCE)


def test_a_node_that_fails_every_episode_does_not_draw_the_queue(rollcage, cluster, tmp_path):
    """It can open no file, so its episodes end at once and it always has room."""
    tasks = write_tasks(tmp_path / "tasks", "wait")
    configure(rollcage, min_nodes=2, max_nodes=2)
    gate = Gate(earn(1), seconds=PATIENCE)
    with cluster.model() as model, serve(rollcage) as service:
        model.tokens = Tokens()
        model.script(gate)
        with service.train(tasks, model, cluster=ADDRESS, node_parallel=2, group_size=1) as run:
            broken = cluster.node(run.info().nodes[0]["node"])
            [server] = broken.servers()
            limits = resource.prlimit(server, resource.RLIMIT_NOFILE)
            resource.prlimit(server, resource.RLIMIT_NOFILE, (0, limits[1]))
            began = time.monotonic()
            run.submit(["wait"] * 60)
            warning = f"node {broken.host} has failed 16 episodes in a row"
            eventually(lambda: any(warning in each for each in service.warnings()), PATIENCE)
            gate.open()
            groups = run.take(60)
            trials = (time.monotonic() - began) // 10
            outcomes = json_lines(rollcage("show", run.id, "--format", "json").stdout)
            failed = [each for each in outcomes if each["status"] != "scored"]
            assert {(each["node"], each["fault"]) for each in failed} == {(broken.host, "infra")}
            assert len(failed) <= 17 + trials
            assert sum(group.status == "ready" for group in groups) >= 60 - len(failed) // 2

            resource.prlimit(server, resource.RLIMIT_NOFILE, limits)

            def plays_again():
                run.submit(["wait"] * 4)
                return broken.host in hosts(run.take(4))

            eventually(plays_again, PATIENCE)


def test_a_node_gets_the_agents_tokens_and_not_that_of_the_drivers_server(rollcage, cluster, tmp_path):
    configure(rollcage, more='[secrets]\nROLLCAGE_TOKEN = "env:OWN"\nKEY = "env:GIVEN"', max_nodes=1)
    rollcage.env |= {"OWN": "the-servers-own", "GIVEN": "for-the-tasks", "ROLLCAGE_A2A_TOKEN": "made-up"}
    with serve(rollcage) as service, service.run("hello", cluster=ADDRESS) as run:
        [server] = cluster.node(run.info().nodes[0]["node"]).servers()
        variables = read_proc(server, "environ")
        assert {"GIVEN=for-the-tasks", "ROLLCAGE_A2A_TOKEN=made-up"} <= set(variables.split("\0"))
        assert "the-servers-own" not in variables
        assert run.start("hello").finish().status == "scored"
