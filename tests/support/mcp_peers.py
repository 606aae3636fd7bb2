"""The official MCP packages and AgentEnv's, at the versions that tests/mcp_peers pins."""

import shutil
import subprocess
from pathlib import Path

from support.debian import fetched
from support.pins import packages_of

CHECKS = Path(__file__).resolve().parents[1] / "mcp_peers"


def python_packages(major):
    """A folder for PYTHONPATH, with mcp 1.x or 2.x. That for 1.x also has agentenv_protocol."""
    return packages_of("mcp-python", CHECKS / f"python-{major}.txt")


def node_modules(pins=CHECKS):
    """The packages of a folder that has a package.json and its lock file."""

    def install(folder):
        for name in ("package.json", "package-lock.json"):
            shutil.copy(pins / name, folder)
        options = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        subprocess.run(["npm", "ci", *options], cwd=folder, check=True)

    return fetched("mcp-javascript", (pins / "package-lock.json").read_text(), install) / "node_modules"


def clean_environment(home):
    """For a client that is given its loopback URL, and is to learn of nothing else."""
    return {
        "PATH": "/usr/bin:/bin",
        "HOME": str(home),
        "OTEL_SDK_DISABLED": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "NO_COLOR": "1",
    }
