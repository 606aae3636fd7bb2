"""A2A agents that are written with the official SDK, served on loopback or in a sandbox."""

import contextlib
import re
import shutil
import subprocess
import sys

from support.mcp_peers import clean_environment, python_packages
from support.model_server import KEY
from support.pins import packages_of
from support.program import PROJECT

AGENTS = PROJECT / "tests/agents"


def packages(name):
    return packages_of("a2a", AGENTS / name / "requirements.txt")


def sdk_packages():
    return [packages("a2a")]


def agentenv_packages():
    """Folders for PYTHONPATH, of which the first has the version of the SDK that AgentEnv uses."""
    return [packages("agentenv"), python_packages(1), *sdk_packages()]


@contextlib.contextmanager
def served(name, folders, home, **variables):
    """Gives the --agent for tests/agents/NAME."""
    env = clean_environment(home) | {"PYTHONPATH": ":".join(map(str, folders))}
    env |= {"A2A_HOST": "127.0.0.1", "A2A_PORT": "0", **variables}
    command = [sys.executable, "-S", AGENTS / name / "main.py"]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as agent:
        try:
            log = ""
            while not (found := re.search(r"running on (http://127\.0\.0\.1:\d+)", log)):
                line = agent.stderr.readline()
                assert line, log
                log += line
            yield f"a2a:{found[1]}"
        finally:
            agent.kill()


def write_boxed(name, folders, destination):
    """Writes tests/agents/NAME as a bundle's agent that is only a Dockerfile."""
    shutil.copytree(AGENTS / name, destination)
    for index, folder in enumerate(folders):
        shutil.copytree(folder, destination / str(index), ignore=shutil.ignore_patterns("cryptography"))
    path = ":".join(f"/agent/{index}" for index in range(len(folders)))
    (destination / "Dockerfile").write_text(
        f"FROM host\nCOPY . /agent\nENV PYTHONPATH={path}\n"
        "ENV OTEL_SDK_DISABLED=true AWS_EC2_METADATA_DISABLED=true\n"
        f"CMD python3.{sys.version_info.minor} -S /agent/main.py\n"
    )


def sdk_agent(model, home):
    variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": KEY, "ROLLCAGE_MODEL": "small"}
    return served("a2a", sdk_packages(), home, **variables)
