"""Servers on loopback in the clouds' places: SeaweedFS, an emulator of Google's storage, and a script."""

import contextlib
import hashlib
import hmac
import http.client
import json
import re
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from support.image_server import ImageServer, Request
from support.newer_python import from_conda
from support.pins import packages_of
from support.program import PROJECT
from support.server import eventually

SEAWEEDFS = "seaweedfs=4.18=hfc2019e_0"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made/up+secret"}
EMULATOR = """import sys, time
from gcp_storage_emulator.server import create_server
create_server("127.0.0.1", int(sys.argv[1]), in_memory=True, default_bucket="shared").start()
time.sleep(3600)"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


def ask(port, method, path, body=None, headers=None):
    """The response, with its `body`. None if nothing listens."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request(method, path, body, headers or {})
        except ConnectionRefusedError:
            return None
        response = connection.getresponse()
        response.body = response.read()
        return response


@contextlib.contextmanager
def running(folder, command, **env):
    env |= {"HOME": str(folder), "TMPDIR": str(folder)}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def seaweedfs(folder):
    """Gives the ports of its S3, which takes only AWS_KEYS, and of its filer. The bucket is "shared"."""
    credentials = dict(zip(("accessKey", "secretKey"), AWS_KEYS.values(), strict=True))
    identity = {"name": "tests", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [from_conda("seaweedfs", "--no-deps", SEAWEEDFS) / "weed", "server", "-s3", f"-dir={folder}"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"]
    command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3", "-filer.localSocket=filer"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-volume.minFreeSpace=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with running(folder, command, WEED_MASTER_VOLUME_GROWTH_COPY_1="1"):
        filer = ports["filer.port"]
        eventually(lambda: getattr(ask(filer, "PUT", "/buckets/shared/x", b"x"), "status", 0) == 201, 120)
        eventually(lambda: ask(ports["s3.port"], "GET", "/"), 120)
        yield ports["s3.port"], filer
    for part in "master", "volume", "filer", "s3":
        Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)


@contextlib.contextmanager
def google_storage(folder):
    """Gives its port. The bucket is "shared"."""
    packages = packages_of("google-storage", PROJECT / "tests/stores/requirements.txt")
    [port] = free_ports(1)
    with running(folder, [sys.executable, "-c", EMULATOR, str(port)], PYTHONPATH=str(packages)):
        eventually(lambda: ask(port, "GET", "/"), 120)
        yield port


class CloudRequest(Request):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.line = f"{self.command} {self.path}"
        self.server.requests.append(self.line)
        if not self.server.hook(self):
            self.reply(404)

    do_POST = do_PUT = do_HEAD = do_DELETE = do_GET

    def repeat_to(self, port):
        return ask(port, self.command, self.path, self.body, dict(self.headers))

    def pass_on(self, port, cut=None):
        """Answers as the server on that port does."""
        response = self.repeat_to(port)
        names = ["ETag", "Last-Modified", "Range", "Content-Range", "Location"]
        headers = {name: response.getheader(name) for name in names if response.getheader(name)}
        if "Location" in headers:
            headers["Location"] = headers["Location"].replace(f":{port}/", f":{self.server.server_port}/")
        return self.reply(response.status, response.body, cut, **headers)

    def signer(self, secret):
        """The ID/DAY/REGION/SERVICE of AWS's signature, as a list. None unless `secret` made it."""
        pattern = r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
        key_id, scope, names, signature = re.fullmatch(pattern, self.headers["Authorization"]).groups()
        url = urlsplit(self.path)
        headers = "".join(f"{name}:{self.headers[name]}\n" for name in sorted(names.split(";")))
        query = "&".join(sorted(url.query.split("&")))
        parts = [self.command, url.path, query, headers, names, hashlib.sha256(self.body).hexdigest()]
        summary = hashlib.sha256("\n".join(parts).encode()).hexdigest()
        key = f"AWS4{secret}".encode()
        for text in *scope.split("/"), f"AWS4-HMAC-SHA256\n{self.headers['X-Amz-Date']}\n{scope}\n{summary}":
            key = hmac.digest(key, text.encode(), "sha256")
        return [key_id, *scope.split("/")[:3]] if key.hex() == signature else None


class Cloud(ImageServer):
    """`hook` answers each request, and `requests` has their first lines."""

    def __init__(self, hook):
        super().__init__()
        self.RequestHandlerClass = CloudRequest
        self.hook = hook

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.requests)
