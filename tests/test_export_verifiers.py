"""`rollcage export verifiers`, and what verifiers' own evaluation makes of its packages."""

import json
import shlex
import subprocess
import tarfile
import types

import pytest
from support.docs import fenced
from support.model_server import KEY, Call, ModelServer, Reply, failure, run
from support.program import BINARY, PROJECT, Rollcage, json_lines
from support.tasks import UNTIL_SLEEP_RUNS, check, write_files, write_task
from support.verifiers import by_case, host_python, kill_sandbox_of, last_told, pip

TEMPLATE = '[dataset]\nid = "id"'
TALK = """
step = [
  { type = "agent", id = "a", instruction = "Case talk.", system_prompt = "Be brief." },
  { type = "prompt", agent = "a", message = "Second question." },
  { type = "grade", check = [{ name = "answer", equals = "two" }] },
]
"""
# One interpreter runs them all, since importing verifiers takes long.
EVALUATE = """
import json, sys
from verifiers.v1.cli.eval.main import main
for arguments in json.loads(sys.argv[1]):
    main(arguments)
"""


def archived(package):
    [path] = package.glob("*/bundle.tar")
    with tarfile.open(path) as archive:
        return {member.name: member for member in archive}


def test_the_package_keeps_what_a_wheel_would_lose(rollcage, tmp_path):
    bundle = tmp_path / "My_Work"
    task = write_task(bundle / "tasks/one", files={"environment/run": "", "tests/__pycache__/a.pyc": ""})
    (task / "environment/run").chmod(0o755)
    (task / "environment/empty").mkdir()
    (task / "environment/link").symlink_to("/etc/passwd")

    result = rollcage("export", "verifiers", ".", "--output", "out", cwd=bundle)
    members = archived(bundle / "out")
    files = {name.removeprefix("bundle/My_Work/tasks/one/"): member for name, member in members.items()}

    assert "tasks: 1\nnext: pip install ./out && vf-eval rollcage-My_Work --no-push" in result.stdout
    assert sorted(path.name for path in (bundle / "out").iterdir()) == ["pyproject.toml", "rollcage_my_work"]
    assert files["environment/run"].mode == 0o755
    assert files["environment/empty"].isdir()
    assert files["environment/link"].linkname == "/etc/passwd"
    assert not [name for name in members if "pycache" in name or "/out" in name]


def test_what_cannot_be_exported_leaves_nothing(rollcage, tmp_path):
    write_task(tmp_path / "a b")
    write_task(tmp_path / "linked/own")
    (tmp_path / "linked/other").symlink_to("../a b")
    rollcage("new", "task", "inner", "--language", "lua", "--bundle", tmp_path / "outer")
    refusals = {
        ("nowhere",): "neither a folder nor a built-in bundle",
        ("a b",): "another --name",
        ("linked",): "outside itself",
        ("outer/tasks/inner",): "outside itself",
        ("humaneval",): "--data",
        ("hello", "--name", "a\nb"): "will not do as a name",
    }

    for arguments, cause in refusals.items():
        result = rollcage("export", "verifiers", *arguments, "-o", "out", status=2, cwd=tmp_path)
        assert cause in result.stderr
        assert not (tmp_path / "out").exists()
    assert "exists" in rollcage("export", "verifiers", "hello", "-o", "linked", status=2, cwd=tmp_path).stderr
    assert (tmp_path / "linked/own/task.toml").exists()


def write_packages(rollcage):
    folder = rollcage.folder
    tasks = folder / "mixed/tasks"
    tests = dict.fromkeys(("wrong", "endless", "full", "outage", "lost"), check("test -e out"))
    for name, test in (tests | {"broken": "true", "ungraded": None}).items():
        write_task(tasks / name, test=test, files={"instruction.md": f"Case {name}."})
    rollcage("new", "task", "notes", "--language", "lua", "--bundle", "mixed")
    write_files(tasks, {"notes/instruction.md": "Case notes.", "talk/task.toml": TALK})
    write_task(
        folder / "sums",
        test=check("cmp out /tests/row/sum"),
        toml=TEMPLATE,
        files={"instruction.md": "Case {{id}}."},
    )
    write_files(folder, {"rows.csv": "id,sum\nfive,5\nsix,6\nseven,7\n"})

    rollcage(*shlex.split(fenced("verifiers.md", "sh", 1))[1:])
    rollcage("export", "verifiers", "mixed", "-o", "mixed-package")
    rollcage("export", "verifiers", "sums", "-o", "sums-package", "--name", "my-sums", "--data", "rows.csv")
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--target", folder / "site"]
    pip("install", *options, *folder.glob("*-package"), python=host_python())


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """`traces` has each task's, by name, and `model` the requests."""
    rollcage = Rollcage(tmp_path_factory.mktemp("verifiers"))
    write_packages(rollcage)

    def lose_sandbox(_):
        kill_sandbox_of(process.pid, 4321)
        return run("true")

    scripts = {
        None: [run("echo 'Hello, world!' > hello.txt"), Reply("Done.")],
        "wrong": [Reply(calls=[Call("bash", "{"), Call("nothing", {})]), Reply("Done.")],
        "endless": [run("touch out")],
        "full": [run("touch out"), failure(400, "This model's maximum context length is 9 tokens")],
        "outage": [run("touch out"), failure(401)],
        "lost": [run(f"sleep 4321 & {UNTIL_SLEEP_RUNS}"), lose_sandbox, Reply("Done.")],
        "notes": [Reply(calls=[Call("notes_search_notes", {})]), Reply("done")],
        "talk": [Reply("one"), Reply("two")],
        **{case: [run("printf 5 > out"), Reply("Done.")] for case in ("five", "six", "broken", "ungraded")},
    }
    with ModelServer() as model:
        model.script(by_case(scripts))
        command = shlex.split(fenced("verifiers.md", "console").splitlines()[1])
        shared = [model.url if word.startswith("http") else word for word in command[3:]]
        shared += ["--no-rich", "--env.agent.max-turns", "4"]
        runs = {
            "hello": [command[2]],
            "mixed": ["rollcage-mixed"],
            "sums": ["someone/my-sums@0.1.0", "--env.taskset.task.flags", '{"limit": 2}'],
            "foreign": [command[2], "--env.agent.harness.id", "bash"],
        }
        arguments = [[*words, *shared, "--run.dir", name] for name, words in runs.items()]
        paths = f"{PROJECT / 'python'}:{rollcage.folder / 'site'}"
        env = rollcage.env | {"PYTHONPATH": paths, "ROLLCAGE_BINARY": str(BINARY), "KEY": KEY}
        program = [host_python(), "-c", EVALUATE, json.dumps(arguments)]
        with subprocess.Popen(program, cwd=rollcage.folder, env=env, stdout=subprocess.DEVNULL) as process:
            try:
                assert process.wait(timeout=300) == 0
            finally:
                process.kill()
                rollcage.remove_scratch()
    traces = {}
    for name in runs:
        for episode in json_lines((rollcage.folder / "outputs" / name / "traces.jsonl").read_text()):
            traces[name if name == "foreign" else episode["task"]["data"]["name"]] = episode["traces"][0]
    return types.SimpleNamespace(traces=traces, model=model)


def reward(trace):
    assert trace["ok"], trace["errors"]
    return trace["rewards"]["rollcage"]["score"]


@pytest.mark.peers
def test_sandboxes_worlds_and_data_sets_are_graded(evaluated):
    rewards = {"hello": 1, "wrong": 0, "notes": 1, "talk": 1, "sums/five": 1, "sums/six": 0}

    assert {name: reward(evaluated.traces[name]) for name in rewards} == rewards
    assert "sums/seven" not in evaluated.traces
    assert evaluated.traces["hello"]["info"]["rollcage"]["stop"] == "done"
    assert last_told(evaluated.model, "notes")["content"] == "[]"
    assert last_told(evaluated.model, "talk") == {"role": "user", "content": "Second question."}
    assert evaluated.traces["talk"]["nodes"][0]["message"] == {"role": "system", "content": "Be brief."}


@pytest.mark.peers
def test_work_that_meets_a_limit_is_graded(evaluated):
    stopped = [evaluated.traces[name] for name in ("endless", "full")]

    assert [(trace["stop_condition"], reward(trace)) for trace in stopped] == [
        ("max_turns", 1),
        ("context_length", 1),
    ]


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("broken", "TaskError", "no verdict"),
        ("ungraded", "TaskError", "has no grader"),
        ("outage", "ProviderError", "try later"),
        ("lost", "SandboxError", "has no reward"),
        ("foreign", "HarnessError", "need their own harness"),
    ],
)
def test_a_fault_is_an_error_of_verifiers_own(evaluated, name, kind, cause):
    trace = evaluated.traces[name]

    assert (trace["ok"], trace["errors"][-1]["type"]) == (False, kind)
    assert cause in trace["errors"][-1]["message"]
    assert not any(trace["rewards"].values())
