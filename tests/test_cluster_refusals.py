"""What a run on a cluster refuses before it needs Ray."""

import json
import socket
import sys
import tomllib

import pytest
from support.docs import fenced
from support.program import PROJECT, json_lines
from support.rollouts import Service
from support.server import TOKEN

import rollcage as package

# Nothing connects to it: each of these ends before that.
CLUSTER = ("--cluster", "127.0.0.1:9")


@pytest.fixture
def bare_python(tmp_path):
    """It has no packages but those on its PYTHONPATH."""
    path = tmp_path / "python"
    path.write_text(f'#!/bin/sh\nexec {sys.executable} -S -B "$@"\n')
    path.chmod(0o755)
    return str(path)


def test_a_missing_extra_is_named(rollcage, bare_python):
    extras = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras["ray"]
    for env, missing in [
        ({"ROLLCAGE_PYTHON": "/nowhere/python"}, "there is no /nowhere/python"),
        ({"ROLLCAGE_PYTHON": bare_python}, "No module named 'rollcage'"),
        ({"ROLLCAGE_PYTHON": bare_python, "PYTHONPATH": str(PROJECT / "python")}, "No module named 'ray'"),
    ]:
        said = rollcage("run", "hello", *CLUSTER, env=env, status=1).stderr
        assert "pip install 'rollcage[ray]'" in said
        assert missing in said
    assert json_lines(rollcage("runs", "--json").stdout) == []

    service = Service(rollcage, env={"ROLLCAGE_TOKEN": TOKEN, "ROLLCAGE_PYTHON": bare_python})
    with service, pytest.raises(package.ServerError, match=r"rollcage\[ray\]"):
        service.run("hello", cluster=CLUSTER[1])


def test_bad_input_is_found_before_any_node_is_asked_for(rollcage, task):
    rollcage.env["ROLLCAGE_PYTHON"] = "/nowhere/python"
    for arguments, settings, message in [
        ([task(toml="[agent]\ntimeout_sec = 'long'")], "", "timeout_sec"),
        (["hello", "--keep"], "", "--keep needs a store that the nodes share; set store.objects"),
        (["hello", "--agent", "script:/dev/stdin"], "", "cannot be copied to a cluster"),
        (["hello", "--sandbox", "unknown"], "", "unknown"),
        (["hello"], "min_nodes = 3\nmax_nodes = 2", "cluster.min_nodes is more than cluster.max_nodes"),
        (["hello"], "resources = {CPU = -1}", "config.toml:2"),
    ]:
        rollcage.configure(f"[cluster]\n{settings}")
        assert message in rollcage("run", *arguments, *CLUSTER, status=2).stderr


def test_the_manuals_settings_name_a_cluster_and_none_plays_here(rollcage):
    rollcage.configure(fenced("cluster.md", "toml"))
    assert "rollcage[ray]" in rollcage("run", "hello", env={"ROLLCAGE_PYTHON": "/nowhere"}, status=1).stderr
    rollcage.configure(f'[cluster]\naddress = "{CLUSTER[1]}"')
    assert rollcage.run_one("hello", "--cluster", "none")["reward"] == 1


def test_only_a_server_of_runs_is_a_node_and_only_with_its_token(server, service):
    service("POST", "/v1/shares", headers={"Authorization": None}, status=401)
    assert "--runs" in server("POST", "/v1/shares", status=403)["error"]["message"]


def test_a_node_refuses_another_version_and_drops_a_driver_that_talks_nonsense(service):
    host, port = service.url.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port)), 60) as link, link.makefile("rb") as answers:

        def call(name, **body):
            link.sendall(json.dumps({"call": 0, "name": name, "body": body}).encode() + b"\n")
            return json.loads(next(line for line in answers if line.startswith(b"{")))["error"]["message"]

        link.sendall(f"POST /v1/shares HTTP/1.1\r\nHost: {host}\r\nX-API-KEY: {TOKEN}\r\n\r\n".encode())
        assert answers.readline().startswith(b"HTTP/1.1 101 ")
        assert call("play") == 'a node takes no "play" now'
        assert call("open", version="0.0.0", run="x").endswith("and the driver 0.0.0")
        link.sendall(b"nonsense\n")
        assert answers.read().strip() == b""
    assert service("GET", "/v1/runs") == {"runs": []}
