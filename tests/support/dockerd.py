"""Debian's dockerd, on a socket and a data folder of its own, with no bridge and no firewall rules."""

import contextlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

import peers
from measure import CLEAN_ENVIRONMENT


@dataclass
class Dockerd:
    client: list
    socket: Path
    into_its_network: list

    def __call__(self, *arguments, stdin=None, timeout=120):
        env = CLEAN_ENVIRONMENT | {"DOCKER_BUILDKIT": "1"}
        result = subprocess.run(
            [*self.client, *arguments], env=env, input=stdin, capture_output=True, timeout=timeout
        )
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout


@contextlib.contextmanager
def private_dockerd(folder):
    with peers.dockerd(folder) as (client, into_its_network):
        yield Dockerd(client, folder / "socket", into_its_network)
