"""Gymnasium, GEM, OpenEnv and HUD, each both ways, with their real packages. tests/gyms has the scripts."""

import ast
import base64
import json
import shutil
import struct
import subprocess
import sys
import zlib

import pytest
from support.debian import fetched
from support.model_server import Call, ModelServer, Reply
from support.pins import install_pins
from support.program import BINARY, PROJECT, Rollcage
from support.tasks import check, instruction, write_files, write_task

pytestmark = pytest.mark.peers

SCRIPTS = PROJECT / "tests/gyms"
STAY_HOME = {
    "HUD_TELEMETRY_ENABLED": "false",
    "HUD_CLI_ANALYTICS_ENABLED": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HF_HUB_OFFLINE": "1",
} | {f"HUD_{name}_URL": "http://127.0.0.1:1" for name in ("TELEMETRY", "API", "GATEWAY", "RUNTIME", "RL")}
# GEM imports it only to list its names, and it would double the size of the installation.
NO_REASONING_GYM = "class factory:\n    DATASETS = {}\n"
IMPORTS = "import fastmcp.server, gem, gymnasium.envs.classic_control, hud, openenv.core, uvicorn"
TWO_MESSAGES = """step = [
  { type = "world", world = "mail" },
  { type = "agent", instruction = "Say one." },
  { type = "access", disable = ["mail_send_message"] },
  { type = "prompt", agent = "agent", message = "Say two." },
  { type = "grade", check = [{ equals = "two" }] },
]"""


def install(folder):
    """For this interpreter, which is the one of sandboxes on `host` and has the SDK's own dependencies."""
    install_pins(sys.executable, SCRIPTS / "requirements.txt", "--target", folder)
    variables = " ".join(f"{name}={value}" for name, value in STAY_HOME.items())
    dockerfile = f"FROM host\nCOPY . /opt/site\nENV PYTHONPATH=/opt/site:/opt/gyms {variables}\n"
    write_files(folder, {"reasoning_gym.py": NO_REASONING_GYM, "Dockerfile": dockerfile})
    # This compiles what is used, and no more.
    subprocess.run([sys.executable, "-c", IMPORTS], cwd=folder, env=STAY_HOME | {"HOME": folder}, check=True)


class Gyms(Rollcage):
    """A bundle with tasks of each kind, and the image `gyms`, which has the packages."""

    def __init__(self, folder):
        super().__init__(folder)
        parts = (SCRIPTS / "requirements.txt").read_text(), NO_REASONING_GYM, IMPORTS, STAY_HOME
        self.site = fetched("gyms", parts, install)
        self("image", "build", "site", self.site)
        context = shutil.copytree(SCRIPTS, folder / "context", ignore=shutil.ignore_patterns("__pycache__"))
        write_files(context, {"Dockerfile": "FROM site\nCOPY . /opt/gyms\n"})
        self("image", "build", "gyms", context)

        for place in ("tasks/seven", "my-tasks/seven"):
            write_task(folder / place, test=check('[ "$(cat number)" = 7 ]'))
        write_task(folder / "tasks/broken", test="exit 1")
        files = {
            "tasks/word/task.toml": '[[check]]\nname = "word"\nequals = "yes"',
            "tasks/word/instruction.md": "Say yes.",
            "tasks/twice/task.toml": TWO_MESSAGES,
            "echo/Dockerfile": "FROM gyms\nCMD python3 -m uvicorn echo_environment:app --port 8000",
            "count/Dockerfile": 'FROM gyms\nENTRYPOINT ["python3", "-m", "hud.environment.server"]\n'
            'CMD ["/opt/gyms/count_environment.py", "--port", "8765"]',
        }
        write_files(folder, files)
        self.new_gym("odd", "own_games:Odd-v0")
        self.new_gym("cartpole-v1", "CartPole-v1")
        self.new_gym("guessthenumber-v0-easy", "game:GuessTheNumber-v0-easy", "--gem")

    def new_gym(self, name, *arguments, edits=()):
        """Its packages are the image's, in place of a second installation."""
        self("new", "gym", *arguments, "--name", name)
        write_files(self.folder / "apps" / name, {"Dockerfile": "FROM gyms\n"})
        for path, old, new in edits:
            file = self.folder / path.format(name)
            file.write_text(file.read_text().replace(old, new))
        return f"tasks/{name}"

    def python(self, *arguments):
        path = ":".join(map(str, (self.site, PROJECT / "python", PROJECT / "tests")))
        env = self.env | STAY_HOME | {"PYTHONPATH": path, "ROLLCAGE_BINARY": str(BINARY)}
        options = {"env": env, "cwd": self.folder, "capture_output": True, "text": True, "timeout": 300}
        result = subprocess.run([sys.executable, *arguments], **options)
        assert result.returncode == 0, result.stdout + result.stderr[-6000:]
        assert "Unclosed" not in result.stderr, result.stderr
        return result.stdout

    def play_directly(self, *arguments):
        return json.loads(self.python(SCRIPTS / "directly.py", json.dumps(arguments)))


@pytest.fixture(scope="module")
def gyms(tmp_path_factory):
    program = Gyms(tmp_path_factory.mktemp("gyms"))
    yield program
    program.remove_scratch()


def step(action):
    return {"tool": "step", "arguments": {"action": action}}


def ending(result):
    return [result.get("terminated", False), result.get("truncated", False)]


@pytest.mark.parametrize("framework", ["gymnasium", "openenv", "hud"])
def test_the_framework_both_ways(gyms, framework):
    script = SCRIPTS / f"check_{framework}.py"
    names = [getattr(node, "name", "") for node in ast.parse(script.read_text()).body]
    passed = [line for line in gyms.python(script).splitlines() if line.startswith("check_")]
    assert passed == [name for name in names if name.startswith("check_")]


def test_cartpole_as_a_task_is_cartpole(gyms):
    actions = [0, 1, 1] * 30
    outcome, results = gyms.play("tasks/cartpole-v1", *map(step, [2, "left", 0.5, True, *actions]))
    start, *steps = gyms.play_directly("gymnasium", "CartPole-v1", outcome["seed"], actions)

    def as_float32(text):
        return list(struct.unpack("4f", struct.pack("4f", *json.loads(text))))

    assert as_float32(instruction(gyms, outcome).splitlines()[-1]) == start["observation"]
    assert [(result["is_error"], "reward" in result) for result in results[:4]] == [(True, False)] * 4
    played = [(as_float32(result["text"]), result["reward"], ending(result)) for result in results[4:]]
    assert played == [(step["observation"], step["reward"], step["end"]) for step in steps]
    assert (outcome["reward"], outcome["stop"], outcome["grading"]) == (len(steps), "done", "separate")


def test_a_model_plays_a_gem_game_as_gem_would_have_it(gyms):
    guesses = [f'"Not\0é": \\boxed{{{number}}}' for number in (99, 98, *range(1, 11))]
    with ModelServer() as server:
        server.script(*(Reply(calls=[Call("step", {"action": guess})]) for guess in guesses))
        agent = ["--agent", "model:small", "--api", "openai", "--base-url", server.url]
        outcome = gyms.run_one("tasks/guessthenumber-v0-easy", *agent, env={"OPENAI_API_KEY": "made-up"})
    start, *steps = gyms.play_directly("gem", "game:GuessTheNumber-v0-easy", outcome["seed"], guesses)
    results = gyms.events(outcome, "tool_result")

    assert start["observation"] in instruction(gyms, outcome)
    played = [(result["text"], result["reward"], ending(result)) for result in results]
    suffix = "\nEnter your next guess."
    assert played == [(step["observation"] + suffix, step["reward"], step["end"]) for step in steps]
    assert outcome["reward"] == pytest.approx(sum(step["reward"] for step in steps))
    assert len(server.requests) == len(steps)


def odd(push, word="go", pair=(6, (0, 1))):
    return step({"push": [push], "pair": pair, "word": word})


def test_nested_spaces_pictures_and_a_time_limit(gyms):
    calls = odd(2), odd(0, pair=(4, (0, 1))), odd(-0.5), odd(0.25), odd(1)
    outcome, results = gyms.play("tasks/odd", *calls)
    assert [result.get("reward") for result in results] == [None, None, -0.5, 0.25]
    assert (outcome["reward"], outcome["stop"], results[2]["text"]) == (
        -0.25,
        "max_turns",
        '{"screen": "image 1"}',
    )
    png = base64.b64decode(results[2]["images"][0]["base64"])
    assert zlib.decompress(png[41:-16]) == bytes([0, *range(9), 0, *range(9, 18)])


@pytest.mark.parametrize("word", ["snap", "spin"])
def test_an_action_that_breaks_the_environment_dodges_no_grade(gyms, word):
    edits = [
        ("apps/{}/app.toml", "step_seconds = 30", "step_seconds = 0.2"),
        ("tasks/{}/task.lua", "math.huge", "-3"),
    ]
    outcome, _ = gyms.play(gyms.new_gym(word, "own_games:Odd-v0", edits=edits), odd(-1), odd(0, word), odd(1))
    assert (outcome["status"], outcome["reward"], outcome["stop"]) == ("scored", -3, "crash")


def test_an_environment_that_is_broken_leaves_no_reward(gyms):
    edits = [("apps/{}/app.toml", "options = {}", "options = { broken = true }")]
    outcome, _ = gyms.play(gyms.new_gym("wreck", "own_games:Odd-v0", edits=edits), odd(1), status=1)
    assert (outcome["status"], outcome["reward"], outcome["fault"]) == ("error", None, "task")
    assert "a gear came off" in outcome["error"]


def test_an_unknown_id_is_refused_before_any_episode(gyms):
    refusal = gyms("run", gyms.new_gym("typo", "CartPole-v9"), "--agent", "nop", status=2).stderr
    assert "`v9` for environment `CartPole` doesn't exist" in refusal
