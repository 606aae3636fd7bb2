"""E2B's own SDKs, at the versions that tests/e2b pins, and an environment that leads them only to us."""

from pathlib import Path

from support.pins import modules_of, packages_of

CHECKS = Path(__file__).resolve().parents[1] / "e2b"


def python_sdk(age):
    """A folder for PYTHONPATH. `age` is "newest" or "older"."""
    return packages_of("e2b-python", CHECKS / f"python-{age}.txt")


def javascript_sdk(age):
    """The path of the module to import."""
    return modules_of("e2b-javascript", CHECKS) / f"e2b-{age}" / "dist" / "index.mjs"


def sdk_environment(url, token, home):
    return {
        "PATH": "/usr/bin:/bin",
        "HOME": str(home),
        "E2B_API_URL": url,
        "E2B_SANDBOX_URL": url,
        "E2B_API_KEY": token,
        "E2B_VALIDATE_API_KEY": "false",
        "E2B_DOMAIN": "invalid",  # Where a URL that we missed would lead.
        "OTEL_SDK_DISABLED": "true",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
