"""AgentEnv's own command, on Rollcage's sandboxes."""

import json
import shutil
import subprocess

import pytest
from support.docs import fenced
from support.entry_points import write_metadata
from support.mcp_peers import clean_environment, python_packages
from support.newer_python import python_with
from support.program import BINARY, PROJECT
from support.tasks import write_files

import rollcage as package

pytestmark = pytest.mark.peers

FOLDER = PROJECT / "tests/agent_env_plugin"


@pytest.fixture(scope="module")
def python():
    return python_with(FOLDER / "requirements.txt")


@pytest.fixture
def shell(python, rollcage, tmp_path):
    """Runs a script that has `agent-env`, and `python` with its packages. Returns all that it printed."""
    launcher = f"#!{python}\nfrom agent_env.cli import cli\ncli(prog_name='agent-env')\n"
    (write_files(tmp_path / "bin", {"agent-env": launcher}) / "agent-env").chmod(0o755)
    env = clean_environment(tmp_path) | rollcage.env
    del env["PYTHONDONTWRITEBYTECODE"]
    env |= {
        "PATH": f"{tmp_path}/bin:{python.parent}:{env['PATH']}",
        "PYTHONPATH": f"{write_metadata(tmp_path / 'site')}:{PROJECT / 'python'}",
        "ROLLCAGE_BINARY": str(BINARY),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "COLUMNS": "200",
    }

    def run(script, status=0, **more):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 300}
        ended = subprocess.run(["sh", "-ec", script], env=env | more, cwd=tmp_path, **options)
        assert ended.returncode == status, ended.stdout
        return ended.stdout

    return run


@pytest.fixture
def examples(python):
    return next(python.parents[1].glob("lib/*/site-packages/agent_env/examples"))


def test_the_manuals_commands(shell, server):
    said = shell(fenced("agentenv-plugin.md", "sh", 1), ROLLCAGE_URL=server.url, ROLLCAGE_TOKEN=server.token)
    assert "all in effect" in said
    assert "passed (hello: 1)" in said
    client = package.Client(server.url, token=server.token)
    assert client.list_sandboxes() == []
    assert "\nrollcage_sandboxes_created_total 1\n" in client.metrics()


@pytest.mark.extended
def test_a_bundle_of_a_built_server_and_two_kinds_of_sandbox(shell, examples, tmp_path):
    """Only the server's Dockerfile is ours, since theirs needs a registry."""
    bundle = shutil.copytree(examples / "echo-mcp", tmp_path / "bundle")
    shutil.copytree(examples / "hello", bundle, dirs_exist_ok=True)
    shutil.copytree(python_packages(1), bundle / "envs/echo/packages")
    hello = json.loads((bundle / "tasks/hello.json").read_text())
    hello[2]["criteria"][1]["bash_cmd"] = "bash check.sh && false"
    files = {
        "envs/echo/Dockerfile": "FROM host\nCOPY . /app\nWORKDIR /app\nENV PYTHONPATH=/app/packages\n"
        'USER nobody\nCMD ["python3", "server.py"]\n',
        "envs/echo/env.toml": fenced("agentenv-plugin.md", "toml", 0),
        "tasks/hello.json": json.dumps(hello),
    }
    write_files(bundle, files)
    said = shell("agent-env run ./bundle --sandbox rollcage")

    assert "passed (echoes: 1)" in said
    assert "scored below 1 (hello: 0)" in said
    assert "Tore down 2 sandboxes" in said


def test_the_providers_contract(shell, server, rollcage, tmp_path):
    serving = 'FROM host\nWORKDIR /srv\nCMD ["python3", "-m", "http.server", "8000"]\n'
    for name, dockerfile in {
        "web": serving,
        "broken": "FROM host\nCMD echo no such module; exit 3\n",
    }.items():
        rollcage("image", "build", name, write_files(tmp_path / name, {"Dockerfile": dockerfile}))
    write_files(tmp_path, {".agentenv/config.toml": fenced("agentenv-plugin.md", "toml", 1)})
    shell(f"python {FOLDER}/contract.py", SERVER_URL=server.url, SERVER_TOKEN=server.token)
