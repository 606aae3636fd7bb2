"""The commands that start one sandbox with each of the tools that Rollcage is measured against."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import CLEAN_ENVIRONMENT

DOCKER_CGROUP = f"rollcage_bench_{os.getpid()}"  # Relative, so that it lies beneath our own.

# BuildKit puts a slash before that name. A cgroup namespace and fresh mounts make our cgroup its root.
ENTER_DOCKER_HOST = """
set -e
mount -t tmpfs tmpfs /run
ip link set lo up
findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS >/run/hierarchies
while read -r target type options; do
    umount "$target"
    mount -t "$type" -o "$options" cgroup "$target"
done </run/hierarchies
exec "$@"
"""


def make_root(folder: Path) -> Path:
    """An empty root for the machine's /usr to be bound into, as in Rollcage's `host` image."""
    for name in ("usr", "app", "tmp", "proc", "dev", "sys", "tests", "solution", "logs/verifier"):
        (folder / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (folder / name).symlink_to(f"usr/{name}")
    (folder / "etc").mkdir()
    shutil.copy("/etc/ld.so.cache", folder / "etc")
    (folder / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n")
    return folder


def bubblewrap(root: Path, *options: str | Path) -> list[str | Path]:
    """Every namespace and a writable root, with no limits and no seccomp filter."""
    has_overlays = "--tmp-overlay" in subprocess.check_output(["bwrap", "--help"], text=True)
    writable = ["--tmpfs", "/app", "--tmpfs", "/logs/verifier"]
    mounts: list[str | Path] = (
        ["--overlay-src", root, "--tmp-overlay", "/"] if has_overlays else ["--ro-bind", root, "/", *writable]
    )
    return [
        "bwrap",
        "--unshare-all",
        *mounts,
        "--ro-bind",
        "/usr",
        "/usr",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        *options,
    ]


def runc(folder: Path, root: Path) -> list[str | Path]:
    """runc's own default container, with a read-only root, running /bin/true."""
    folder.mkdir()
    subprocess.run(["runc", "spec", "--bundle", folder], check=True, env=CLEAN_ENVIRONMENT)
    config = json.loads((folder / "config.json").read_text())
    config["root"]["path"] = str(root)
    config["process"] |= {"terminal": False, "args": ["/bin/true"], "rlimits": []}
    config["mounts"].append(
        {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]}
    )
    (folder / "config.json").write_text(json.dumps(config))
    return ["runc", "--root", folder / "state", "run", "--bundle", folder, "bench-{}"]


def remove_docker_cgroups() -> None:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        own = line.split(":", 2)[2].strip("/")
        for pattern in (Path("*", own, DOCKER_CGROUP), Path(own, DOCKER_CGROUP)):
            for folder in Path("/sys/fs/cgroup").glob(str(pattern)):
                subprocess.run(["find", folder, "-depth", "-type", "d", "-delete"], check=False)


@contextmanager
def dockerd(folder: Path) -> Iterator[tuple[list[str | Path], list[str]]]:
    """A private dockerd, in namespaces of its own. Gives the client, and the way into its network."""
    folder.mkdir()
    (folder / "daemon.json").write_text(json.dumps({"deprecated-key-path": str(folder / "key.json")}))
    address = f"unix://{folder}/socket"
    # The distribution's client comes first: it is sure to have a BuildKit that suits the daemon.
    program = shutil.which("docker", path="/usr/bin") or "docker"
    client: list[str | Path] = [program, "--config", folder / "client", "--host", address]
    command: list[str | Path] = [
        *("unshare", "--mount", "--net", "--pid", "--cgroup", "--fork", "--kill-child", "--mount-proc"),
        *("sh", "-c", ENTER_DOCKER_HOST, "sh"),
        *(
            "dockerd",
            "--host",
            address,
            "--config-file",
            folder / "daemon.json",
            "--data-root",
            folder / "data",
        ),
        *("--iptables=false", "--bridge=none", "--cgroup-parent", DOCKER_CGROUP),
        *("--exec-opt", "native.cgroupdriver=cgroupfs"),
    ]
    with open(folder / "log", "w") as log:
        daemon = subprocess.Popen(command, env=CLEAN_ENVIRONMENT, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while (
            subprocess.run([*client, "version"], capture_output=True, env=CLEAN_ENVIRONMENT).returncode != 0
        ):
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"dockerd did not start:\n{(folder / 'log').read_text()[-2000:]}")
            time.sleep(0.2)
        yield client, ["nsenter", f"--net=/proc/{daemon.pid}/ns/net"]
    finally:
        daemon.kill()
        daemon.wait()
        time.sleep(1)
        remove_docker_cgroups()


@contextmanager
def docker(folder: Path, root: Path) -> Iterator[list[str | Path]]:
    """The client of a private dockerd that has `root` as the image `bench`."""
    with dockerd(folder) as (client, _):
        archive = subprocess.check_output(["tar", "-C", root, "-c", "."])
        subprocess.check_output([*client, "import", "-", "bench"], input=archive, env=CLEAN_ENVIRONMENT)
        yield client
