"""One task, unchanged, with each kind of agent. The agents are real, and the model is a script."""

import dataclasses
import json

import pytest
from support.a2a import sdk_agent, sdk_packages, write_boxed
from support.agents import installing_environment, plan, shell, tool_names, use
from support.graphs import step, write_graph
from support.images import write_busybox_root
from support.model_server import HANG, KEY, Call, ModelServer, Reply, failure
from support.program import PROJECT, Rollcage
from support.samples import assert_exact, export
from support.served import write_served
from support.tasks import check, write_task
from support.tokenizer import Tokens
from support.world_tasks import BORROWED, Town

pytestmark = pytest.mark.peers

PACKAGED = ["claude-code", "codex"]
NOTE = shell("echo Middlemarch > /tmp/note.txt")


@pytest.fixture(scope="module")
def rollcage(tmp_path_factory):
    """One home for all, so that each agent is installed once."""
    program = Rollcage(tmp_path_factory.mktemp("agents"))
    program.env |= installing_environment()
    program("image", "import", "busybox", write_busybox_root(program.folder / "busybox"))
    yield program
    program.remove_scratch()


@pytest.fixture
def model():
    with ModelServer() as started:
        yield started


@pytest.fixture
def errand(tmp_path):
    """Half of its reward is earned in the world, and half in the sandbox."""
    files = {
        "instruction.md": "Borrow Middlemarch, and write its title in /tmp/note.txt.\n",
        "tests/test.sh": check("grep -qx Middlemarch /tmp/note.txt"),
    }
    return Town(tmp_path / "town").task(BORROWED, files=files)


def play(rollcage, model, task, agent, *flags, **options):
    named = [agent] if agent.startswith("model:") else [agent, "--model", "small"]
    return rollcage.run_one(task, "--agent", *named, "--base-url", model.url, *flags, timeout=600, **options)


@pytest.mark.parametrize("agent", ["model:small", *PACKAGED, "a2a-sdk"])
def test_one_task_passes_unchanged(rollcage, model, errand, agent):
    if agent == "a2a-sdk":
        write_boxed("a2a", sdk_packages(), errand.parents[1] / "agents" / agent)
    model.script(plan(use("library_borrow", id=1), NOTE, answer="Borrowed."))
    model.tokens = Tokens("sglang" if agent == "codex" else "vllm")
    outcome = play(rollcage, model, errand, agent, "--input-price", "1", "--output-price", "10", "--tokens")
    [row] = export(rollcage, outcome["episode"])

    assert (outcome["reward"], outcome["stop"]) == (1, "done")
    assert (outcome["usage"]["turns"], outcome["usage"]["input_tokens"]) == (3, 300)
    assert outcome["usage"]["cost"] == pytest.approx(3 * (100 * 1 + 10 * 10) / 1e6)
    assert {(request.path, request.body["model"]) for request in model.requests} == {
        ("/v1/chat/completions", "small")
    }
    assert "Middlemarch" in rollcage.events(outcome, "tool_result")[0]["text"]
    assert rollcage.events(outcome, "message")[-1]["text"] == "Borrowed."
    assert_exact(row["samples"], model.requests)
    assert [len(sample["turns"]) for sample in row["samples"]] == [3]


def test_the_same_task_passes_with_an_a2a_agent_that_runs_elsewhere(rollcage, model, errand, tmp_path):
    talk = [
        step("agent", instruction="Borrow a book."),
        step("prompt", agent="agent", message="Middlemarch."),
    ]
    slow = step("prompt", agent="agent", message="And now?", timeout_sec=2)
    with sdk_agent(model, tmp_path) as agent:
        model.script(Reply("Which?"), Reply("Noted."), HANG)
        talked = rollcage.run_one(
            write_graph(tmp_path / "talk", step("sandbox"), *talk, slow), "--agent", agent
        )
        asked = [message["content"] for message in model.requests[-1].body["messages"]]
        model.script(plan(use("library_borrow", id=1), NOTE, answer="Borrowed."))
        outcomes = rollcage.run(errand, "--agent", agent, "-n", 2)
        model.script(failure(503))
        outage = rollcage.run_one(errand, "--agent", agent, status=1)

    assert [(one["reward"], one["usage"]["input_tokens"]) for one in outcomes] == [(1, 300)] * 2
    assert [result["name"] for result in rollcage.events(outcomes[0], "tool_result")] == [
        "library_borrow",
        "bash",
    ]
    assert rollcage.events(outcomes[0], "message")[-1]["text"] == "Borrowed."
    assert asked == ["Borrow a book.", "Which?", "Middlemarch.", "Noted.", "And now?"]
    assert [message["text"] for message in rollcage.events(talked, "message")] == asked
    assert (talked["stop"], outage["fault"], outage["reward"]) == ("timeout", "model", None)


@pytest.mark.parametrize("agent", PACKAGED)
def test_on_busybox_without_the_key_and_until_the_budget_ends(rollcage, model, tmp_path, agent):
    look = shell(f"grep -ls {KEY[:-1]}[{KEY[-1]}] /proc/[0-9]*/environ; echo $OPENAI_API_KEY | tee /tmp/key")
    model.script(plan(*[look] * 9))
    task = write_task(tmp_path / "task", image="busybox", test=check("grep -q ^rollcage- /tmp/key"))
    outcome = play(rollcage, model, task, agent, "--max-turns", "2")

    assert (outcome["reward"], outcome["stop"], len(model.requests)) == (1, "max_turns", 2)
    assert "/environ" not in rollcage.events(outcome, "tool_result")[0]["text"]
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("agent", PACKAGED)
def test_a_second_prompt_goes_on_with_the_conversation(rollcage, model, tmp_path, agent):
    model.script(Reply("Noted."), Reply("It was 4711."))
    steps = [
        step("sandbox"),
        step("agent", instruction="Remember 4711."),
        step("prompt", agent="agent", message="What was it?"),
    ]
    outcome = play(rollcage, model, write_graph(tmp_path / "task", *steps), agent)

    asked = json.dumps(model.requests[-1].body["messages"])
    assert asked.index("Remember 4711.") < asked.index("Noted.") < asked.index("What was it?")
    assert rollcage.events(outcome, "message")[-1]["text"] == "It was 4711."


@pytest.mark.parametrize("agent", PACKAGED)
def test_an_outage_is_no_reward(rollcage, model, errand, agent):
    model.script(plan(NOTE), failure(503))
    outcome = play(rollcage, model, errand, agent, "--max-retries", "0", status=1)

    assert (outcome["status"], outcome["fault"], outcome["reward"]) == ("error", "model", None)


def test_a_subagent_of_claude_code_has_a_sample_of_its_own(rollcage, model, tmp_path):
    def delegate(request):
        [name] = {"Agent", "Task"} & set(tool_names(request))
        work = {"description": "Take a note", "prompt": "SUBTASK", "subagent_type": "general-purpose"}
        return Call(name, work | {"run_in_background": False})

    def reply(request):
        is_subagent = "SUBTASK" in json.dumps([m for m in request.body["messages"] if m["role"] == "user"])
        answer = plan(NOTE, answer="Noted.") if is_subagent else plan(delegate, shell("true"))
        return dataclasses.replace(answer(request), reasoning="Hm.")

    model.tokens = Tokens()
    model.script(reply)
    task = write_task(tmp_path / "task", test=check("grep -q Middlemarch /tmp/note.txt"))
    [row] = export(rollcage, play(rollcage, model, task, "claude-code", "--tokens")["episode"])

    assert_exact(row["samples"], model.requests)
    assert (row["reward"], [len(sample["turns"]) for sample in row["samples"]]) == (1, [3, 2])
    assert row["messages"][-1]["content"] == "Done."


def test_the_official_sdks_speak_each_api_streamed_and_not(rollcage, model, tmp_path):
    def double(request):
        last = request.body["messages"][-1]
        if last["role"] == "tool":
            return Reply(f"It is {last['content']}.")
        if last["content"] == "overflow":
            return failure(400, "This model's maximum context length is 8 tokens")
        if last["content"] == "slow":
            model.closing.wait(0.5)
        return Reply("Doubling.", [Call("double", {"n": 21})], "Hm.")

    model.script(double)
    task = write_task(tmp_path / "task", files={"instruction.md": "chat responses messages extras"})
    outcome = play(rollcage, model, task, f"command:{PROJECT}/tests/agents/sdks/agent.toml")
    seen = json.loads(rollcage.events(outcome, "message")[-1]["text"])
    talk = ["Hm.", "Doubling.", "It is 42.", 100]
    extras = seen.pop("extras")

    assert seen == {api: [talk, talk] for api in ("chat", "responses", "messages")}
    assert "maximum context length" in extras["errors"][0]["message"]
    assert extras["errors"][1]["code"] == "context_length_exceeded"
    assert "prompt is too long" in extras["errors"][2]["error"]["message"]
    assert (extras["models"], extras["slow"]) == ([["small"], ["small"]], talk)
    assert 400 < extras["count"] < 700
    # The SDK gave up on the slow call and sent it again, and the server was asked once.
    assert [request.body["messages"][-1]["content"] for request in model.requests].count("slow") == 1


@pytest.mark.parametrize("agent", PACKAGED)
def test_a_harbor_tasks_servers_and_skills_reach_the_agent(rollcage, model, tmp_path, agent):
    model.script(plan(use("new__count", by=5), use("local__count"), use("new__caller")))
    outcome = play(rollcage, model, write_served(tmp_path / "served"), agent)

    assert outcome["reward"] == 1
    assert "- tallying" in json.dumps(model.requests[0].body)
    assert "tally:8000 Bearer x" in rollcage.events(outcome, "tool_result")[-1]["text"]
