"""The engine in a container of a private dockerd, with the manual's flags."""

import itertools
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support.debian import configured_mirror, fetched, suite
from support.dockerd import private_dockerd
from support.docs import fenced
from support.program import BINARY, IS_ROOT, PROJECT, json_lines
from support.server import eventually
from support.sharing import write_bundle
from support.tasks import write_files

import peers
from measure import CLEAN_ENVIRONMENT

pytestmark = [pytest.mark.peers, pytest.mark.skipif(not IS_ROOT, reason="needs root")]

BUILD, RUN = (shlex.split(line)[1:] for line in fenced("laptops.md", "sh").replace("\\\n", "").splitlines())
DOCKERFILE = (PROJECT / "Dockerfile").read_text()
CLIENT = (
    fenced("laptops.md", "python")
    + """
with rollcage.Sandbox() as box:
    box.run("mkdir /tmp/own && chown 1234 /tmp/own", check=True)
    box.start("python3 -c 'import socket; socket.create_server((\\"\\", 80)).accept()[0].send(b\\"hi\\")'")
    box.run("until grep -q :0050 /proc/net/tcp; do sleep 0.02; done", check=True)
    with box.dial(80) as link:
        print(link.recv(2).decode())
"""
)


@pytest.fixture(scope="module")
def docker(tmp_path_factory):
    with private_dockerd(tmp_path_factory.mktemp("docker") / "daemon") as daemon:
        # The daemon has no bridge. This one is in its own network namespace, and leads nowhere.
        daemon("network", "create", "own")
        yield daemon


def check_server(docker, tmp_path, *flags):
    docker(RUN[0], "--network=own", "--env=ROLLCAGE_OFFLINE=1", *flags, *RUN[1:])
    try:
        eventually(lambda: b"listening on" in docker("logs", "rollcage"))
        url, read_token = re.search(r"URL=(\S+) .*\(docker (.*)\)", fenced("laptops.md", "sh", 1)).groups()
        token = docker(*read_token.split()).decode()
        env = CLEAN_ENVIRONMENT | {
            "PYTHONPATH": PROJECT / "python",
            "ROLLCAGE_URL": url,
            "ROLLCAGE_TOKEN": token,
        }
        write_bundle(tmp_path / "my-tasks")
        command = [*docker.into_its_network, sys.executable, "-c", CLIENT]
        assert subprocess.check_output(command, env=env, cwd=tmp_path, timeout=120).split() == [
            b"Linux",
            b"1.0",
            b"hi",
        ]
        outcomes = json_lines(docker("exec", "rollcage", "rollcage", "run", "demo", "--json").decode())
        assert [outcome["reward"] for outcome in outcomes] == [1, 1, 1]
        docker("stop", "--time=60", "rollcage")
        assert json.loads(docker("inspect", "rollcage"))[0]["State"]["ExitCode"] == 0
    finally:
        docker("rm", "--force", "rollcage")
        docker("volume", "rm", "rollcage")


def import_stand_in(docker, folder):
    """The Dockerfile's settings on an empty root, to which this machine's /usr and the program are lent."""
    ids = "rollcage:100000:65536\n"
    users = {
        "etc/passwd": "rollcage:x:1000:1000::/var/lib/rollcage:/bin/sh\n",
        "etc/group": "rollcage:x:1000:\n",
    }
    root = write_files(peers.make_root(folder), users | {"etc/subuid": ids, "etc/subgid": ids})
    (root / "var/lib/rollcage").mkdir(parents=True)
    shutil.chown(root / "var/lib/rollcage", 1000, 1000)
    settings = re.findall(r"^(?:USER|ENV|VOLUME|CMD) .*", DOCKERFILE, re.MULTILINE)
    settings += ['ENTRYPOINT ["rollcage"]', "ENV PATH=/opt:/usr/sbin:/usr/bin"]
    tar = subprocess.check_output(["tar", "-C", root, "-c", "."])
    docker("import", *(f"--change={line}" for line in settings), "-", "rollcage", stdin=tar)
    return ["--volume=/usr:/usr:ro", f"--volume={BINARY}:/opt/rollcage:ro"]


def test_the_manuals_flags_are_enough_and_each_is_needed(docker, tmp_path):
    lent = import_stand_in(docker, tmp_path / "root")
    check_server(docker, tmp_path, *lent)

    grants = [
        f"{flag}={value}" for flag, value in itertools.pairwise(RUN) if flag.startswith(("--cap", "--sec"))
    ]
    for withheld, failing in {
        "SETUID": "ids",
        "SETGID": "ids",
        "seccomp": "sandbox",
        "systempaths": "sandbox",
    }.items():
        others = [grant for grant in grants if withheld not in grant]
        command = [
            *docker.client,
            "run",
            "--rm",
            "--network=none",
            *lent,
            *others,
            "rollcage",
            "doctor",
            "--json",
        ]
        checks = json_lines(
            subprocess.run(command, env=CLEAN_ENVIRONMENT, capture_output=True, text=True).stdout
        )
        assert failing in [check["check"] for check in checks if check["status"] != "ok"], checks


def base_with_repository():
    """Debian's essential packages and apt, with a repository inside that has what the Dockerfile asks for."""
    lists = 'source scripts/setup.sh; echo "${BUILD_PACKAGES[*]}" node-llhttp'
    packages = subprocess.check_output(["bash", "-c", lists], cwd=PROJECT, text=True).split()
    packages += re.search(r"--no-install-recommends([^&]*)", DOCKERFILE)[1].replace("\\", "").split()

    def bootstrap(folder):
        (folder / "debs/partial").mkdir(parents=True)
        nothing_installed = [
            "-o",
            "Dir::State::status=/dev/null",
            "-o",
            f"Dir::Cache::archives={folder}/debs",
        ]
        download = ["apt-get", "-qq", "-y", "--download-only", "--no-install-recommends", *nothing_installed]
        subprocess.run(
            [*download, "-o", "APT::Keep-Downloaded-Packages=true", "install", *packages], check=True
        )
        index = subprocess.check_output(["dpkg-scanpackages", "."], cwd=folder / "debs")
        (folder / "debs/Packages").write_bytes(index)
        hooks = [
            f"copy-in {folder}/debs /srv",
            'echo "deb [trusted=yes] file:/srv/debs ./" > "$1/etc/apt/sources.list"',
        ]
        options = [
            "--quiet",
            "--mode=unshare",
            "--variant=apt",
            *(f"--customize-hook={hook}" for hook in hooks),
        ]
        subprocess.run(
            ["mmdebstrap", *options, suite(), folder / "root.tar", configured_mirror()], check=True
        )
        shutil.rmtree(folder / "debs")

    return fetched("docker-base", (suite(), packages), bootstrap) / "root.tar"


@pytest.mark.extended
def test_the_dockerfile(docker, tmp_path):
    [base] = re.findall("ARG BASE=(.*)", DOCKERFILE)
    docker("import", base_with_repository(), base, timeout=600)
    docker(*BUILD[:-1], "--network=none", PROJECT, timeout=3600)
    check_server(docker, tmp_path)
    outcomes = json_lines(
        docker(
            "run", "--rm", "--network=none", *RUN[RUN.index("--cap-drop") :], "run", "swe", "--json"
        ).decode()
    )
    assert [outcome["reward"] for outcome in outcomes] == [1] * 5
