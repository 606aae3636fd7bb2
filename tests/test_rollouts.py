"""Served runs: groups, their order, advantages, versions, pauses and servers."""

import asyncio
import json
import threading
import time

import pytest
from jsonschema import Draft202012Validator
from support.model_server import HANG, Call, Reply, failure, run
from support.program import json_lines
from support.rollouts import Gate, earn, policy, rewards, session, turn, write_tasks
from support.runs import instruction
from support.sdk import examples, run_python
from support.server import eventually
from support.world_tasks import Town

import rollcage as package

PROGRAM = """
task=$(cat)
body='{"logit_bias":{"1":99},"temperature":0,"messages":[{"role":"user","content":"'$task'"}]}'
for call in 1 2; do
    curl -sf "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" -d "$body"
done
[ $task = waits ] || sleep 60
echo 1 > /tmp/reward
"""


@pytest.fixture
def tasks(tmp_path):
    return write_tasks(tmp_path / "tasks", "a", "b")


def test_groups_come_as_they_finish_with_advantages_and_the_sampled_ids(service, rollcage, tasks):
    gate = Gate(earn(0, 1, 1, 0.5), lambda request: instruction(request) == "a")
    with policy(gate) as model, service.train(tasks, model, group_size=4, version=7) as training:
        assert [(task.name, task.instruction) for task in training.tasks()] == [("a", "a"), ("b", "b")]
        keys = training.submit(["a", "b"])
        [first] = training.take()
        assert training.take(timeout=0) == []
        gate.open()
        [second] = training.take(5)
        assert 0 < training.info().slowest_start < 60

    assert [(g.key, g.task, g.position, g.status) for g in (first, second)] == [
        (keys[1], "b", 1, "ready"),
        (keys[0], "a", 2, "ready"),
    ]
    deviation = (sum((r - 0.625) ** 2 for r in (0, 1, 1, 0.5)) / 4) ** 0.5
    for member in first.episodes:
        last = [r for r in model.requests if session(r) == member.outcome.episode][-1]
        [sample] = member.samples
        assert member.advantage == pytest.approx((member.reward - 0.625) / deviation, rel=1e-4)
        assert sample.token_ids == last.ids[0] + last.ids[1]
        assert [t["policy_version"] for t in sample.turns] == [7, 7]
        assert [message["role"] for message in member.messages] == ["user", "assistant", "tool", "assistant"]
        assert (member.outcome.details["seed"], member.outcome.details["group"]) == (first.seed, first.key)
    assert (rewards(first), first.oldest_version, first.newest_version) == ([0, 0.5, 1, 1], 7, 7)
    assert {(r.headers["x-policy-version"], r.body["cache_salt"]) for r in model.requests} == {
        ("7", "policy-7")
    }

    assert "8 scored of 8" in rollcage("show", training.id).stdout
    rows = json_lines(rollcage("export", "jsonl", training.id).stdout)
    assert sorted(row["group"] for row in rows) == sorted(keys * 4)
    assert "served to a trainer" in rollcage("resume", training.id, status=2).stderr


def test_a_group_shares_its_worlds_seed_but_not_its_samplers(service, rollcage, tmp_path):
    folder = Town(tmp_path / "town").task()
    roll = Reply(calls=[Call("library_roll", {})])
    with (
        policy(lambda request: Reply("Done.") if turn(request) else roll) as model,
        service.train(folder, model, group_size=3, send_seed=True, drop_equal=True) as training,
    ):
        training.submit([{"task": "borrow", "seed": 1}, {"task": "borrow", "seed": 2, "evaluation": True}])
        groups = sorted(training, key=lambda group: group.seed)

    rolls = [{member.messages[2]["content"] for member in group.episodes} for group in groups]
    assert (len(rolls[0]), len(rolls[1]), rolls[0] == rolls[1]) == (1, 1, False)
    regraded = json_lines(rollcage("regrade", training.id, "--json").stdout)
    assert [line["change"] for line in regraded] == ["same"] * 6
    assert len({request.body["seed"] for request in model.requests}) == 6
    assert [(g.status, [m.advantage for m in g.episodes]) for g in groups] == [
        ("filtered", [0, 0, 0]),
        ("ready", [0, 0, 0]),
    ]


def test_a_trainer_that_restarts_loses_and_repeats_no_group(service, tasks):
    def begin(**more):
        return service.run(tasks, agent="nop", name="job", group_size=1, **more)

    wishes = [{"task": "a", "key": f"k{number}"} for number in range(6)]
    first = begin()
    first.submit(wishes[:5])
    saved = first.take(2)
    first.acknowledge()
    unsaved = first.take(2)

    second = begin()
    second.submit(wishes)
    rest = list(second)
    assert (second.id, rest[:2]) == (first.id, unsaved)
    assert sorted(group.key for group in saved + rest) == [wish["key"] for wish in wishes]

    second.close()
    third = begin()
    third.position = 5
    assert (third.info().acknowledged, list(third)) == (2, rest[-1:])
    with pytest.raises(package.BadRequestError, match="no group has the position 7; the last is 6"):
        third.acknowledge(7)
    with pytest.raises(package.ConflictError, match="job was begun with other targets or flags"):
        begin(max_turns=3)


def test_a_slow_trainer_stops_new_groups_and_then_holds_up_submissions(service, tasks):
    with service.run(tasks, agent="nop", group_size=1, parallel=1, queue_size=2, ready_size=1) as training:
        training.submit("a")
        eventually(lambda: training.info().finished == 1)
        assert len(training.submit(["a"] * 5, timeout=0.05)) == 2
        assert (training.info().waiting, training.info().running) == (2, 0)

        feeder = threading.Thread(target=training.submit, args=(["b"] * 5,))
        feeder.start()
        assert [group.task for group in training.take(8, timeout=60)].count("b") == 5
        feeder.join()


def test_stale_groups_are_cancelled_in_flight_and_in_the_queue_but_evaluations_finish(service, tasks):
    gate = Gate(earn(1), lambda request: instruction(request) == "a" and turn(request) == 1)
    with policy(gate) as model, service.train(tasks, model, group_size=2, max_staleness=1) as training:
        training.submit([{"task": "b", "key": "queued"}, {"task": "a", "key": "flying"}])
        training.submit("a", key="test", evaluation=True)
        eventually(lambda: len(gate.held) == 4 and training.info().finished == 1)
        training.update(version=1)
        assert (training.take()[0].status, training.info().running) == ("ready", 2)

        training.position = 0
        training.update(version=2)
        assert [(g.key, g.status, g.episodes) for g in training.take(2)] == [
            ("queued", "stale", []),
            ("flying", "stale", []),
        ]
        gate.open()
        training.submit("b", key="new")
        assert {(g.key, g.status, g.oldest_version) for g in training} == {
            ("test", "ready", 0),
            ("new", "ready", 2),
        }

        training.update(version=0)
        training.position = 2
        assert {(g.key, g.status) for g in training} == {("test", "ready"), ("new", "stale")}


@pytest.mark.parametrize("calls", ["finish", "abort", "leave"])
def test_a_pause_holds_back_calls_and_each_turn_has_its_own_version(service, tasks, calls):
    gate = Gate(earn(1))
    with policy(gate) as model, service.train(tasks, model, group_size=1, max_retries=0) as training:
        training.submit("a")
        eventually(lambda: gate.held)
        pausing = threading.Thread(target=training.pause, args=(calls,))
        pausing.start()
        eventually(lambda: training.info().paused)
        pausing.join(0.1 if calls == "finish" else 60)
        assert pausing.is_alive() == (calls == "finish")
        gate.open()
        pausing.join()
        assert (training.take(timeout=0.2), len(model.requests)) == ([], 1)
        training.resume(1)
        [group] = training.take()

    versions = [span["policy_version"] for span in group.episodes[0].samples[0].turns]
    assert (versions, rewards(group), group.replaced) == ([1, 1] if calls == "abort" else [0, 1], [1], 0)


@pytest.mark.parametrize("agent", ["model:policy", "program"])
def test_the_agents_clock_leaves_out_model_waits_and_pauses_but_not_its_own_work(service, tmp_path, agent):
    folder = write_tasks(tmp_path / "timed", "waits", "works", toml="[agent]\ntimeout_sec = 3")
    if agent == "program":
        (tmp_path / "agent.toml").write_text(f"command = {json.dumps(['sh', '-c', PROGRAM])}\n")
        agent = f"command:{tmp_path / 'agent.toml'}"

    def answer(request):
        command = "echo 1 > /tmp/reward" if instruction(request) == "waits" else "sleep 60"
        return Reply("Done.") if turn(request) or "tools" not in request.body else run(command)

    gate = Gate(answer, lambda request: instruction(request) == "waits")
    with (
        policy(gate) as model,
        service.run(
            folder, agent=agent, model="policy", servers=[model.url], group_size=1, tokens=True
        ) as training,
    ):
        training.submit(["waits", "works"])
        eventually(lambda: gate.held)
        time.sleep(3.1)
        training.pause("leave")
        gate.open()
        time.sleep(3.1)
        training.resume()
        ended = {group.task: (group.episodes[0].outcome.stop, *rewards(group)) for group in training}

    assert ended == {"waits": ("done", 1), "works": ("timeout", 0)}
    assert not any(request.body.keys() & {"logit_bias", "temperature"} for request in model.requests)


def test_a_failed_episode_is_replaced_alone_and_a_task_that_keeps_failing_is_quarantined(service, tmp_path):
    folder = write_tasks(tmp_path / "tasks", "good")
    write_tasks(folder, "broken", test="exit 3")
    write_tasks(folder, "ungraded", test=None)
    with (
        policy(failure(500), earn(1)) as model,
        service.train(folder, model, group_size=3, max_retries=0, max_replacements=1) as training,
    ):
        training.submit("good")
        [group] = training.take()
        assert (rewards(group), group.replaced, len(set(map(session, model.requests)))) == ([1, 1, 1], 1, 4)

        ended = [(training.submit("broken", size=1), training.take()[0])[1] for _ in range(3)]
        assert [(g.status, g.episodes) for g in ended] == [
            ("failed", []),
            ("failed", []),
            ("quarantined", []),
        ]
        assert "an episode failed 2 times: the grader gave no verdict" in ended[0].reason
        training.submit("ungraded", size=1)
        assert training.take()[0].reason == "the task has no grader"

        training.close()
        assert training.info().quarantined == ["broken"]
        training.update(release=["broken"])
        training.submit("broken", size=1)
        assert (training.take()[0].status, training.info().quarantined) == ("failed", [])


def test_an_outage_or_missing_ids_fail_groups_but_quarantine_nothing(service, tasks):
    terms = {"group_size": 1, "max_replacements": 0, "quarantine_after": 1, "outage_seconds": 0}
    with policy(failure(503, "loading"), earn(1)) as model, service.train(tasks, model, **terms) as training:
        model.tokens = None
        reasons = [(training.submit("a"), training.take()[0].reason)[1] for _ in range(2)]
        training.submit("a", evaluation=True)
        [evaluation] = training.take()
        assert training.info().quarantined == []

    assert "no server answered in 0 s (outage_seconds): HTTP 503: loading" in reasons[0]
    assert "ids" in reasons[1]
    assert (rewards(evaluation), evaluation.episodes[0].samples) == ([1], [])


def test_stragglers_are_cut_and_cancelled_groups_come_back(service, rollcage, tasks):
    with (
        policy(HANG, earn(0, 1)) as model,
        service.train(tasks, model, group_size=2, oversample=1, advantage="centered", parallel=3) as training,
    ):
        training.submit("a")
        assert sorted(member.advantage for member in training.take()[0].episodes) == [-0.5, 0.5]
        assert "1 cancelled" in rollcage("show", training.id).stdout

        model.script(HANG)
        keys = training.submit(["a", "a", "a"])
        eventually(lambda: training.info().in_flight == 3)
        training.cancel(keys[2:])
        assert [(group.key, group.status) for group in training.take()] == [(keys[2], "cancelled")]
        training.cancel()
        assert sorted((group.key, group.status) for group in training) == sorted(
            (k, "cancelled") for k in keys[:2]
        )


def test_servers_are_balanced_and_an_episode_stays_on_one_until_it_fails(service, tasks):
    gates = [Gate(earn(1)), Gate(earn(1))]
    with policy(gates[0]) as one, policy(gates[1]) as two:
        training = service.train(tasks, one, two, group_size=6, max_retries=0)
        training.submit("a")
        eventually(lambda: [len(gate.held) for gate in gates] == [3, 3])
        assert [server["episodes"] for server in training.info().servers] == [3, 3]
        gates[1].open()
        eventually(lambda: len(two.requests) == 6)
        gates[0].open()
        assert rewards(training.take()[0]) == [1] * 6
        assert not set(map(session, one.requests)) & set(map(session, two.requests))

        one.script(lambda request: failure(503) if turn(request) else run("echo 1 > /tmp/reward"))
        training.submit("a")
        [group] = training.take()
        assert (rewards(group), group.replaced) == ([1] * 6, 0)

        asked = len(two.requests)
        one.script(earn(1))
        training.update(servers=[one.url])
        training.submit("a")
        assert (rewards(training.take()[0]), len(two.requests)) == ([1] * 6, asked)
        assert training.info().servers == [{"url": one.url, "episodes": 0, "healthy": True}]


def test_bad_requests_name_their_cause_and_store_nothing(service, server, rollcage, tasks):
    for options, cause in [
        ({"group_sise": 2}, "has no flag --group-sise"),
        ({"group_size": 0}, '"group_size"'),
        ({"repeats": 2}, "has the terms group_size and parallel"),
        ({"max_turns": "many"}, "--max-turns: expected a whole number"),
        ({"agent": "human"}, "one agent, and no human"),
        ({"agent": "model:m", "servers": ["gpu:8000"]}, '"servers"'),
        ({"agent": "model:m", "servers": ["http://user:secret@127.0.0.1:1"]}, "no password"),
        ({"agent": "nop", "keep_turns": True}, "--keep-turns needs the agent model:NAME"),
        ({"name": ""}, '"name" must have'),
    ]:
        with pytest.raises(package.BadRequestError, match=cause):
            service.run(tasks, **options)
    with pytest.raises(package.Error, match="no-such-bundle"):
        service.run("no-such-bundle")
    with pytest.raises(package.PermissionDeniedError, match="rollcage serve --runs"):
        package.Run(tasks, client=package.Client(server.url, token=server.token))
    assert (service("GET", "/v1/runs"), rollcage("runs", "--json").stdout) == ({"runs": []}, "")
    assert service("GET", "/v1/runs/none", status=404)["error"]["code"] == "not_found"
    assert "a trainer takes the turns" in rollcage("run", tasks, "--agent", "step", status=2).stderr

    with service.run(tasks, agent="nop") as training:
        with pytest.raises(package.NotFoundError, match='no task "c"; its first is "a"'):
            training.submit(["a", "c"])
        with pytest.raises(package.BadRequestError, match="agent of its own"):
            training.start()
        assert list(training) == []


def test_closing_or_stopping_ends_a_wait(service, tasks):
    async def wait_and_close():
        client = package.AsyncClient(service.url, token=service.token, retry_seconds=0)
        training = await package.AsyncRun(tasks, agent="nop", group_size=1, client=client)
        await training.submit("a")
        assert [group.task async for group in training] == ["a"]
        for end, error in [
            (training.close, "was closed"),
            (lambda: asyncio.to_thread(service.stop), "stopping"),
        ]:
            taking = asyncio.create_task(training.take(timeout=60))
            await asyncio.sleep(0.2)
            await end()
            with pytest.raises(package.Error, match=error):
                await taking

    asyncio.run(wait_and_close())


def test_answers_fit_the_openapi_document(service, tasks):
    paths = service("GET", "/v1/openapi.json")["paths"]

    def call(method, route, body=None, **values):
        responses = paths[route][method]["responses"]
        [(status, answer)] = [item for item in responses.items() if item[0] != "default"]
        reply = service(method.upper(), route.format(**values), body, status=int(status))
        Draft202012Validator(answer["content"]["application/json"]["schema"]).validate(reply)
        return reply

    with policy(earn(0, 1)) as model:
        wish = {"targets": [str(tasks)], "flags": ["agent=model:m", "tokens=true"], "servers": [model.url]}
        name = call("post", "/v1/runs", wish)["id"]
        call("get", "/v1/runs/{run}/tasks", run=name)
        call("post", "/v1/runs/{run}/groups", {"groups": [{"task": "a", "size": 2}]}, run=name)
        assert call("post", "/v1/runs/{run}/take", {"wait": 60}, run=name)["groups"]
    name = call("post", "/v1/runs", {"targets": [str(tasks)], "flags": ["agent=step"]})["id"]
    episode = {"run": name, "episode": call("post", "/v1/runs/{run}/episodes", {}, run=name)["id"]}
    step = {"calls": [{"name": "bash", "arguments": {"command": "true"}}]}
    call("post", "/v1/runs/{run}/episodes/{episode}/step", step, **episode)
    call("post", "/v1/runs/{run}/episodes/{episode}/fork", {}, **episode)
    call("delete", "/v1/runs/{run}/episodes/{episode}", **episode)
    assert len(call("get", "/v1/runs")["runs"]) == 2


def test_the_manuals_examples(rollcage):
    groups, steps = examples("rollouts.md", "python")
    with policy(Reply("Done.")) as model:
        assert run_python(rollcage, groups, env={"SERVERS": model.url}) == ["8 samples"] * 2
    assert run_python(rollcage, steps)[1:] == ["1.0", "0.0"]
