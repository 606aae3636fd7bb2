"""An outside server that gives each step's reward and ends the agent's work, and `rollcage new gym`."""

import tomllib

import pytest
from support.gyms import kill_sandbox
from support.model_server import Call, ModelServer, Reply
from support.program import json_lines
from support.tasks import write_files

SERVER = """
import json, os, sys
for line in sys.stdin:
    message = json.loads(line)
    if "id" not in message:
        continue
    answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
    if message["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "act"}]}}
    if message["method"] == "tools/call":
        given = message["params"]["arguments"]
        exec(given.pop("code", ""))
        text = [{"type": "text", "text": str(message["params"]["_meta"].get("rollcage/seed"))}]
        meta = {"rollcage/" + name: value for name, value in given.items()}
        answer = {"result": {"content": text, "isError": "fails" in given, "_meta": meta}}
        if "refuses" in given:
            answer = {"error": {"code": given["refuses"], "message": "no"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""
GRADER = 'grader { name = "half", run = function() world.data("game") return 0.5 end }'


def act(**arguments):
    return {"tool": "act", "arguments": arguments}


@pytest.fixture
def game(tmp_path):
    def write(toml="referee = true"):
        files = {
            "apps/game/app.toml": f'[server]\ncommand = ["python3", "-S", "own-referee.py"]\n{toml}',
            "apps/game/own-referee.py": SERVER,
            "tasks/game/task.toml": "[world.apps.game]",
            "tasks/game/instruction.md": "Play.",
            "tasks/game/task.lua": GRADER,
        }
        return write_files(tmp_path / "bundle", files)

    return write


@pytest.mark.parametrize(
    ("ending", "stop"),
    [
        ({"terminated": True}, "done"),
        ({"truncated": True}, "max_turns"),
        ({"terminated": True, "truncated": True}, "done"),
        ({"terminated": True, "fails": True}, "crash"),
    ],
)
def test_a_referee_gets_the_seed_gives_rewards_and_ends_the_work(rollcage, game, ending, stop):
    calls = act(reward=-1), act(refuses=-32602), act(reward=0.1, **ending), act(reward=9)
    outcome, results = rollcage.play(game(), *calls)
    assert (outcome["stop"], outcome["reward"]) == (stop, 0.5)
    assert [result.get("reward") for result in results] == [-1.0, None, 0.1]
    assert results[0]["text"] == str(outcome["seed"])
    assert "result of act, reward -1" in rollcage("show", outcome["episode"]).stdout
    assert {"terminated", "truncated"} & results[2].keys() == ending.keys() - {"fails"}


def test_a_model_is_not_asked_again_after_the_end(rollcage, game):
    with ModelServer() as server:
        server.script(
            Reply(calls=[Call("act", {"reward": 1, "terminated": True}), Call("act", {"reward": 1})])
        )
        agent = ["--agent", "model:small", "--api", "openai", "--base-url", server.url]
        outcome = rollcage.run_one(game(), *agent, env={"OPENAI_API_KEY": "made-up"})
    assert (outcome["stop"], len(server.requests)) == ("done", 1)
    assert [result.get("reward") for result in rollcage.events(outcome, "tool_result")] == [1.0, None]


def test_any_other_server_has_no_say(rollcage, game):
    _, results = rollcage.play(game(toml=""), act(reward=1, terminated=True), act())
    assert [(result["text"], "reward" in result) for result in results] == [("None", False)] * 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (act(code="sys.exit('out of cards')"), "out of cards"),
        (act(reward="1"), "a reward that is not a number"),
        (act(refuses=-32603), "failed: no"),
    ],
)
def test_a_referee_that_fails_leaves_no_reward(rollcage, game, call, cause):
    outcome, _ = rollcage.play(game(), act(reward=1), call, act(), status=1)
    assert (outcome["status"], outcome["reward"], outcome["fault"]) == ("error", None, "task")
    assert cause in outcome["error"]


@pytest.mark.parametrize("then", [Reply(calls=[Call("act", {})]), Reply("Done.")], ids=["call", "grade"])
def test_a_referee_whose_sandbox_is_lost_leaves_no_reward(rollcage, game, then):
    def kill(_):
        kill_sandbox(process.pid, "own-referee.py")
        return then

    with ModelServer() as server:
        server.script(Reply(calls=[Call("act", {"reward": 1})]), kill, Reply("Done."))
        agent = ["--agent", "model:small", "--api", "openai", "--base-url", server.url]
        with rollcage.start("run", game(), *agent, "--json", env={"OPENAI_API_KEY": "made-up"}) as process:
            [outcome] = json_lines(process.communicate(timeout=60)[0])
    assert (outcome["status"], outcome["reward"], outcome["fault"]) == ("error", None, "infra")


def test_starving_a_referee_dodges_no_grade(rollcage, game):
    hog = "import time; hoard = [time.sleep(0.005) or b'x' * 2**22 for _ in range(250)]; time.sleep(20)"
    outcome, results = rollcage.play(game("referee = true\nmemory_mb = 48"), act(code=hog), act(reward=1))
    assert (outcome["stop"], outcome["reward"]) == ("crash", 0.5)
    assert [result["code"] for result in results] == ["limit_exceeded"]


def test_new_gym_writes_what_it_is_told_and_nothing_after_a_mistake(rollcage):
    rollcage("new", "gym", 'own:Odd"Game-v0', "--gem", "--image", "host", "--package", "own==1.0")
    app = rollcage.folder / "apps/odd-game-v0"
    settings = tomllib.loads((app / "app.toml").read_text())["server"]["settings"]
    assert (settings["library"], settings["id"]) == ("gem", 'own:Odd"Game-v0')
    assert (app / "requirements.txt").read_text().split() == ["gem-llm==0.1.0", "own==1.0"]
    assert (app / "Dockerfile").read_text().startswith("FROM host\n")

    for flags, cause in [
        (["--image", "a\nRUN b"], "no image's name"),
        (["--package", "a\nb"], "on one line"),
        (["--name", "odd-game-v0"], "exists"),
        (["--name", "2048"], "start with a letter"),
    ]:
        assert cause in rollcage("new", "gym", "CartPole-v1", *flags, status=2).stderr
    assert [path.name for kind in ("apps", "tasks") for path in (rollcage.folder / kind).iterdir()] == [
        "odd-game-v0"
    ] * 2
