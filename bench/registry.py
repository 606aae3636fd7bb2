"""Debian's docker-registry on loopback, and pushing images to it."""

import gzip
import hashlib
import json
import platform
import re
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import CLEAN_ENVIRONMENT, Command

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
CONFIG = "application/vnd.docker.container.image.v1+json"
LAYER = "application/vnd.docker.image.rootfs.diff.tar.gzip"
DOCKERS_GZIP_LEVEL = 6


@contextmanager
def serve(folder: Path, enter: Command = (), **settings: object) -> Iterator[str]:
    """Serves what was pushed to `folder`, and gives HOST:PORT.

    `enter` leads into another namespace, and `settings` are further keys of its configuration.
    """
    folder.mkdir(exist_ok=True)
    storage = {"filesystem": {"rootdirectory": str(folder / "data")}}
    config, log = folder / "config.yml", folder / "log"
    config.write_text(
        json.dumps({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}} | settings)
    )
    with open(log, "w") as output:
        command = [*enter, "docker-registry", "serve", config]
        server = subprocess.Popen(command, env=CLEAN_ENVIRONMENT, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not (found := re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text())):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"docker-registry did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)
        yield found[1]
    finally:
        server.kill()
        server.wait()


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def send(method: str, url: str, body: bytes, content_type: str = "application/octet-stream") -> str:
    """Gives the reply's Location."""
    request = urllib.request.Request(url, body, {"Content-Type": content_type}, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return str(reply.headers["Location"])


def push_blob(repository: str, content: bytes, media_type: str) -> dict[str, str | int]:
    upload = send("POST", f"{repository}/blobs/uploads/", b"")
    send("PUT", f"{upload}&digest={digest(content)}", content)
    return {"mediaType": media_type, "digest": digest(content), "size": len(content)}


def push(address: str, name: str, tars: list[bytes], level: int = DOCKERS_GZIP_LEVEL) -> int:
    """Gives the size of the compressed layers."""
    repository = f"http://{address}/v2/{name}"
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [digest(tar) for tar in tars]},
    }
    layers = [gzip.compress(tar, level, mtime=0) for tar in tars]
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": push_blob(repository, json.dumps(config).encode(), CONFIG),
        "layers": [push_blob(repository, layer, LAYER) for layer in layers],
    }
    send("PUT", f"{repository}/manifests/latest", json.dumps(manifest).encode(), MANIFEST)
    return sum(map(len, layers))
