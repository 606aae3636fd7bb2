"""`rollcage show` for runs and episodes that another process is still playing."""

import contextlib
import hashlib
import json
import os
import signal
import socket
import struct
import threading

from support.graphs import BOX, step, write_graph
from support.model_server import HANG, ModelServer, Reply, run
from support.program import PROJECT, json_lines
from support.rollouts import policy, write_tasks
from support.runs import MODEL_ENV, model_flags, run_id, wait_until


@contextlib.contextmanager
def playing(rollcage, *arguments):
    """Gives the process and its run's id."""
    with rollcage.start("run", *arguments, "--json", env=MODEL_ENV) as process:
        try:
            yield process, run_id(next(line for line in process.stderr if line.startswith("rollcage: run ")))
        finally:
            process.kill()


def show(rollcage, name):
    return json_lines(rollcage("show", name, "--json", "--live").stdout)


def address(rollcage, run):
    home = rollcage.home.stat()
    digest = hashlib.sha256(struct.pack("QQ", home.st_dev, home.st_ino) + run.encode() + b"\0")
    return f"\0rollcage-live-1-{digest.hexdigest()}"


def ask(name, request):
    """The reply's line, or nothing if the run hangs up."""
    with socket.socket(socket.AF_UNIX) as channel, contextlib.suppress(ConnectionError):
        channel.settimeout(30)
        channel.connect(name)
        channel.sendall(request)
        with channel.makefile("rb") as reply:
            return reply.readline()
    return b""


def test_two_agents_are_seen_as_they_work_and_end_with_the_same_events(rollcage, tmp_path):
    agents = [step("agent", name, instruction=f"Be {name}.", needs=["box"]) for name in ("left", "right")]
    folder = write_graph(tmp_path / "pair\x1b[2J", step("sandbox", "box"), *agents)
    go_on = threading.Event()

    def reply(request):
        if request.body["messages"][-1]["role"] == "user":
            return run("echo so far")
        go_on.wait(60)
        return Reply("Done.")

    with ModelServer() as model:
        model.script(reply)
        with playing(rollcage, folder, *model_flags(model)) as (process, run_name):
            wait_until(lambda: len(model.requests) == 4)
            [line] = show(rollcage, run_name)
            assert rollcage("show", run_name, "--json").stdout == ""
            [item] = line["live"].pop("episodes")
            assert line == {"live": {"in_flight": 1, "sandboxes": 1}}
            assert [(one["id"], one["type"], one["needs"]) for one in item["steps"]] == [
                ("left", "agent", ["box"]),
                ("right", "agent", ["box"]),
            ]
            assert 0 < item["steps"][0]["seconds"] <= item["seconds"]
            assert item["sandboxes"] == [{"step": "box", "image": "host"}]

            [early] = show(rollcage, item["episode"][:10])
            results = {one["agent"]: one["data"]["text"] for one in early["events"] if one["role"] == "tool"}
            assert results == {"left": "so far\n", "right": "so far\n"}
            assert (early["outcome"], early["live"]["events"]) == (None, len(early["events"]))

            story, summary = (rollcage("show", name).stdout for name in (item["episode"], run_name))
            assert "status    still running\n" in story
            assert "left: result of bash, exit status 0\n    so far\n" in story
            assert f"still running: 1 episode in flight, with 1 sandbox\n  {item['episode']} " in summary
            assert "rollcage resume" not in summary
            assert "\x1b" not in story + summary
            assert "still running" in rollcage("show", item["episode"], "--format", "atif", status=2).stderr

            # It is in one place or the other at every moment, and in the journal once it is not in flight.
            go_on.set()
            request = json.dumps({"episode": item["episode"], "first_event": 1000}).encode() + b"\n"
            with contextlib.suppress(ConnectionRefusedError):
                wait_until(lambda: not ask(address(rollcage, run_name), request).startswith(b"{"))
            [late] = show(rollcage, item["episode"])
            assert process.wait() == 0
    assert late["events"][: len(early["events"])] == early["events"]
    shared = ("episode", "task", "agent", "repeat", "attempt", "started")
    assert [late["outcome"][key] for key in shared] == [item[key] for key in shared]
    assert show(rollcage, run_name) == [late["outcome"]]


def test_a_command_agent_is_seen_in_pages_and_only_by_its_user(rollcage, task):
    asks = [{"messages": [{"role": "user", "content": word}]} for word in ("a", "b", "c", "d")]
    requests = [{"path": "/v1/chat/completions", "body": body} for body in asks]
    folder = task(files={"instruction.md": json.dumps(requests)})
    agent = ["--agent", f"command:{PROJECT}/tests/agents/client/agent.toml", "--model", "small"]
    with ModelServer() as model:
        model.script(Reply("x" * (4 << 20)), Reply("Two."), Reply("Three."), HANG)
        with playing(rollcage, folder, *agent, "--base-url", model.url) as (process, run_name):
            wait_until(lambda: len(model.requests) == 4)
            episode = show(rollcage, run_name)[0]["live"]["episodes"][0]["episode"]
            [early] = show(rollcage, episode)
            said = [one["data"]["text"][:4] for one in early["events"] if one["role"] == "agent"]
            assert said == ["xxxx", "Two.", "Thre"]

            name = address(rollcage, run_name)
            page = json.loads(ask(name, json.dumps({"episode": episode}).encode() + b"\n"))
            assert page["events"][-1]["data"]["text"].startswith("xxxx")
            assert [ask(name, bad) for bad in (b"{no\n", b"[" * 2000)] == [b"", b""]
            if os.geteuid() == 0:
                os.seteuid(60124)
                try:
                    assert ask(name, b"{}\n") == b""
                finally:
                    os.seteuid(0)
            process.send_signal(signal.SIGINT)
            process.wait()
        assert show(rollcage, episode)[0]["events"][: len(early["events"])] == early["events"]

        # A run goes on though it cannot listen.
        model.script(Reply("Done."))
        with socket.socket(socket.AF_UNIX) as squatter:
            squatter.bind(name)
            resumed = rollcage("resume", run_name, "--json", env=MODEL_ENV)
    assert "can be seen only once they end" in resumed.stderr
    assert [outcome["attempt"] for outcome in json_lines(resumed.stdout)] == [1]


def test_served_runs_show_their_policy_groups_and_stepped_episodes(service, rollcage, tmp_path):
    tasks = write_tasks(tmp_path / "t", "a")
    with policy(run("true"), HANG) as model, service.train(tasks, model, group_size=1) as served:
        served.resume(version=7)
        served.submit([{"task": "a", "key": "first"}])
        wait_until(lambda: len(model.requests) == 2)
        served.pause("leave")
        live = show(rollcage, served.id)[-1]["live"]
        assert (live["policy"], live["episodes"][0]["group"]) == ({"version": 7, "paused": True}, "first")
        events = show(rollcage, live["episodes"][0]["episode"])[0]["events"]
        [call] = [event["data"] for event in events if event["role"] == "agent"]
        assert "tool_calls" in call
        assert "tokens" not in call

    with service.run(write_graph(tmp_path / "s", BOX, step("agent", instruction="Go."))) as served:
        episode = served.start()
        episode.call("bash", {"command": "echo seen"})
        assert "    seen\n" in rollcage("show", episode.id).stdout
        episode.finish()
        assert [line["episode"] for line in show(rollcage, served.id)] == [episode.id]
