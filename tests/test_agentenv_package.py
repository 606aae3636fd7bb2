"""The bundles and the types of step in AgentEnv's own package."""

import ast
import re
import shutil
import subprocess
import sys

import pytest
from support.bundles import source, write_bundle
from support.debian import fetched
from support.mcp_peers import python_packages
from support.program import PROJECT

pytestmark = pytest.mark.peers

PIN = "agentenv-framework==0.9.1364"


@pytest.fixture(scope="module")
def package():
    """Its files are only read, so it needs neither its dependencies nor its version of Python."""

    def install(folder):
        options = [
            "--quiet",
            "--no-deps",
            "--no-compile",
            "--ignore-requires-python",
            "--only-binary=:all:",
            "--target",
            folder,
        ]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, PIN], check=True)

    return fetched("agentenv-framework", PIN, install) / "agent_env"


def step_types(package):
    """{TYPE: its constructor's parameters}, for each class in the registry."""
    registered = set(re.findall(r"_get_type\((\w+)\):", (package / "task_step/registry.py").read_text()))
    types = {}
    for path in (package / "task_step/task_steps").rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef) and node.name in registered:
                name = re.search(r"^    type(?::.*?)? = '(\w+)'", ast.unparse(node), re.MULTILINE)[1]
                [given] = [part.args for part in node.body if getattr(part, "name", "") == "__init__"]
                types[name] = {argument.arg for argument in given.args[1:] + given.kwonlyargs}
    return types


def test_hello_runs_as_it_is(rollcage, package, tmp_path):
    outcome = rollcage.run_one(package / "examples/hello")
    spoilt = shutil.copytree(package / "examples/hello", tmp_path / "spoilt")
    (spoilt / "artifacts/greeting/hello.txt").write_text("goodbye\n")

    assert (outcome["task"], outcome["reward"], len(outcome["rewards"])) == ("hello", 1, 2)
    assert not [warning for warning in outcome["warnings"] if "hello.json" in warning]
    assert [entry["score"] for entry in rollcage.run_one(spoilt)["rewards"].values()] == [0, 0]


def test_its_echo_server_passes_its_verifier(rollcage, package, tmp_path):
    """Only the Dockerfile is ours, since theirs needs a registry."""
    bundle = shutil.copytree(package / "examples/echo-mcp", tmp_path / "echo")
    [env] = (bundle / "envs").iterdir()
    shutil.copytree(python_packages(1), env / "packages")
    (env / "Dockerfile").write_text(
        'FROM host\nCOPY . /app\nWORKDIR /app\nENV PYTHONPATH=/app/packages\nCMD ["python3", "server.py"]\n'
    )

    assert rollcage.run_one(bundle)["reward"] == 1


def test_the_table_has_each_of_its_types_and_fields(rollcage, package, tmp_path):
    types = step_types(package)
    table = (PROJECT / "src/task/agentenv/table.c").read_text()

    assert set(re.findall(r'(?:^    \{|_VALIDATOR\()"(\w+)",', table, re.MULTILINE)) == types.keys()
    for kind, fields in types.items():
        # Keys are looked at in order and before their values, so only the last can be the unknown one.
        folder = write_bundle(tmp_path, mine=[dict.fromkeys(fields, 1) | source(kind, zzzzzzzz=1)])
        assert 'there is no key "zzzzzzzz"' in rollcage("run", folder, status=2).stderr, kind
