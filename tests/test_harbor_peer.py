"""Harbor itself: its command on our sandboxes, and its reader on our trajectories."""

import json
import subprocess

import pytest
from support.model_server import Call, ModelServer, Reply
from support.newer_python import python_with
from support.program import BINARY, PROJECT
from support.samples import chat, send, shows
from support.tasks import PASS, check, write_files, write_task
from support.tokenizer import Tokens
from support.world_tasks import Town

pytestmark = pytest.mark.peers

PLUGIN = "rollcage.harbor:RollcageEnvironment"
QUIET = {
    "HARBOR_TELEMETRY": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
    "OTEL_SDK_DISABLED": "true",
}
SERVED = """
    FROM host
    COPY start.sh /
    WORKDIR /srv
    ENV MADE=built
    HEALTHCHECK --interval=5s CMD test -e /tmp/healthy
    ENTRYPOINT ["sh", "/start.sh"]
"""
START = 'sleep 0.3; touch /tmp/started; (sleep 0.3; touch /tmp/healthy) & exec "$@"'
TASKS = {
    "passes": (1, {"solve": "echo 42 > answer", "test": check("grep -qx 42 answer")}),
    "fails": (0, {"solve": "echo 41 > answer; exit 3", "test": check("grep -qx 42 answer")}),
    "partial": (0.25, {"test": """echo '{"reward": 0.25}' > /logs/verifier/reward.json"""}),
    "settings": (
        1,
        {
            "solve": 'echo "$PWD $ALL $MINE $(id -u)" > /tmp/seen',
            "test": check('grep -qx "/tmp a b c 65534" /tmp/seen && test "$THEIRS$MINE" = d -a -e given.txt'),
            "environment": 'workdir = "/tmp"\nenv.ALL = "a b"\nmemory_mb = 256\ncpus = 1',
            "toml": '[agent]\nuser = "nobody"\n[solution.env]\nMINE = "c"\n[verifier.env]\nTHEIRS = "d"',
            "files": {"environment/given.txt": ""},
        },
    ),
    "served": (
        1,
        {
            "dockerfile": SERVED,
            "files": {"environment/start.sh": START},
            "solve": "ls /tmp/started /tmp/healthy && echo $MADE > ok; nohup sleep 99 > /dev/null 2>&1 &",
            "test": check("grep -qx built /srv/ok && pgrep -f 'slee[p] 99'"),
        },
    ),
    "late": (
        1,
        {
            "solve": "touch /tmp/begun; sleep 98",
            "test": check("test -e /tmp/begun && ! pgrep -f 'slee[p] 98'"),
            "toml": "[agent]\ntimeout_sec = 2",
        },
    ),
    "phases": (
        1,
        {
            "solve": "curl -s http://files.example/a > /tmp/got",
            "test": check(
                "test -e /tmp/got -a ! -s /tmp/got && curl -s http://files.example/a | grep -x far"
            ),
            "network": "public",
            "toml": '[agent]\nnetwork_mode = "no-network"',
        },
    ),
    "separate": (
        1,
        {
            "solve": "echo 42 > /tmp/answer; touch /tmp/other",
            "test": check("grep -qx 42 /tmp/answer && ! test -e /tmp/other"),
            "toml": 'artifacts = ["/tmp/answer"]\n[verifier]\nenvironment_mode = "separate"',
            "files": {"tests/Dockerfile": "FROM host\nCOPY test.sh /tests/\n"},
        },
    ),
}


@pytest.fixture
def harbor(rollcage, internet):
    """Runs Python with Harbor, in a network of the test's own."""
    python = python_with(PROJECT / "tests/harbor/requirements.txt")
    env = rollcage.env | QUIET | {"PYTHONPATH": str(PROJECT / "python"), "ROLLCAGE_BINARY": str(BINARY)}

    def run(*words):
        options = {"env": env, "cwd": rollcage.folder, "preexec_fn": internet.enter, "timeout": 600}
        result = subprocess.run([python, *words], text=True, capture_output=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_harbor_run_gives_the_rewards_that_we_give(rollcage, harbor, internet, tmp_path):
    internet.serve_folder("files.example", write_files(tmp_path / "site", {"a": "far"}))
    for name, (_, parts) in TASKS.items():
        write_task(tmp_path / "tasks" / name, **parts)
    ours = {outcome["task"]: outcome["reward"] for outcome in rollcage.run(tmp_path / "tasks")}
    write_task(tmp_path / "tasks/broken", dockerfile="FROM host\nRUN echo no good; false", test=PASS)
    flags = [
        "--path",
        tmp_path / "tasks",
        "--agent",
        "oracle",
        "--env",
        PLUGIN,
        "--jobs-dir",
        tmp_path / "jobs",
    ]
    harbor("-c", "from harbor.cli.main import app; app()", "run", *flags, "--quiet", "--yes")
    trials = [json.loads(path.read_text()) for path in (tmp_path / "jobs").glob("*/*/result.json")]
    failures = {trial["task_name"]: trial["exception_info"] for trial in trials if trial["exception_info"]}
    theirs = {
        t["task_name"]: t["verifier_result"]["rewards"]["reward"] for t in trials if t["verifier_result"]
    }

    assert {name: failure["exception_type"] for name, failure in failures.items()} == {
        "late": "AgentTimeoutError",
        "broken": "SandboxBuildFailedError",
    }, failures
    assert "no good" in failures["broken"]["exception_message"]
    assert theirs == ours == {name: reward for name, (reward, _) in TASKS.items()}


def test_harbors_reader_accepts_our_trajectories(rollcage, tmp_path):
    python = python_with(PROJECT / "tests/harbor/requirements.txt")
    calls = [Call("bash", {"command": "echo hi"}), Call("library_cover", {}), Call("bash", "{broken")]
    task = Town(tmp_path / "town").task(files={"tests/test.sh": PASS})
    with ModelServer() as model:
        model.script(Reply("Looking.", calls, "Hm."), Reply("Done."))
        flags = [
            "--base-url",
            model.url,
            "--system-prompt",
            "Be brief.",
            "--input-price",
            "1",
            "--output-price",
            "2",
        ]
        model.tokens = Tokens()
        outcomes = rollcage.run(task, "--agent", "model:small", *flags, "--tokens")
        outcomes.append(send(rollcage, model, [chat(shows(1, 2))]))
    outcomes += rollcage.run("hello", "--agent", "oracle", "--agent", "nop")
    outcomes += rollcage.run("whist")
    paths = [tmp_path / f"{outcome['episode']}.json" for outcome in outcomes]
    for path in paths:
        path.write_text(rollcage("show", path.stem, "--format", "atif").stdout)
    script = (
        "import sys; from harbor.utils.trajectory_validator import TrajectoryValidator\n"
        "for path in sys.argv[1:]: it = TrajectoryValidator(); print(it.validate(path), it.errors)"
    )

    said = subprocess.check_output([python, "-c", script, *paths], env=rollcage.env | QUIET, text=True)
    assert said.splitlines() == ["True []"] * 5
    assert all("completion_token_ids" in path.read_text() for path in paths[:2])
