"""The official MCP packages and AgentEnv's, at the versions that tests/mcp_peers pins."""

from pathlib import Path

from support.pins import modules_of, packages_of

CHECKS = Path(__file__).resolve().parents[1] / "mcp_peers"


def python_packages(major):
    """A folder for PYTHONPATH, with mcp 1.x or 2.x. That for 1.x also has agentenv_protocol."""
    return packages_of("mcp-python", CHECKS / f"python-{major}.txt")


def node_modules(pins=CHECKS):
    return modules_of("mcp-javascript", pins)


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
