"""Installs the package that hub.json names into /opt/hub/venv. It runs while the image is built."""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from shutil import copytree

SOURCE = Path("/source")
PYTHON = "/opt/hub/venv/bin/python"
# Only what is imported here and by the listing gets compiled, and no episode has to do it again.
WARM_UP = "import verifiers, openai; openai.OpenAI(api_key='none').chat.completions"
WARM_UP_TASKSETS = "; import verifiers.v1.harnesses.utils.launch, mcp.server.mcpserver, uvicorn"


def run(what: str, *command: str | Path) -> None:
    if subprocess.run(command).returncode != 0:
        sys.exit(f"cannot {what}")


def is_older_kind(wheel: Path) -> bool:
    """Whether it has the entry point that verifiers 0.4 dropped, and no other."""
    with zipfile.ZipFile(wheel) as archive:
        sources = [archive.read(name) for name in archive.namelist() if name.endswith(".py")]
    has_loader = any(b"def load_environment" in source for source in sources)
    return has_loader and not any(b"Taskset" in source for source in sources)


def main(scratch: Path) -> None:
    wish = json.loads((SOURCE / "hub.json").read_text(encoding="utf-8"))
    options = ["--quiet", "--no-cache-dir", "--disable-pip-version-check", *wish["pip"]]
    package = wish["package"]
    origin = []
    if (SOURCE / "package").exists():
        package = copytree(SOURCE / "package", scratch / "package", symlinks=True) / package
    elif wish["index"]:
        origin = ["--index-url", wish["index"]]

    run(
        "make a virtual environment: the base image needs Python's venv",
        "python3",
        "-m",
        "venv",
        "/opt/hub/venv",
    )
    pip = [PYTHON, "-m", "pip"]
    run(
        "get the package",
        *pip,
        "wheel",
        *options,
        *origin,
        "--no-deps",
        "-w",
        scratch / "wheel",
        "--",
        package,
    )
    [wheel] = (scratch / "wheel").iterdir()
    is_older = is_older_kind(wheel)
    if (SOURCE / "requirements.txt").exists():
        others = ["--no-deps", "--requirement", str(SOURCE / "requirements.txt")]
    else:
        others = ["verifiers<0.4" if is_older else "verifiers"]
    run("install the package", *pip, "install", *options, "--no-compile", wheel, *others)
    run("import verifiers", PYTHON, "-c", WARM_UP if is_older else WARM_UP + WARM_UP_TASKSETS)
    Path("/opt/hub/name").write_text(wheel.name.split("-")[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
