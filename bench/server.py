"""A private `rollcage serve`, and a plain HTTP client for it."""

import http.client
import json
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from measure import BUILD, CLEAN_ENVIRONMENT

TOKEN = "benchmark"
Item = TypeVar("Item")
Result = TypeVar("Result")


class Server:
    def __init__(self, pid: int, address: str) -> None:
        self.pid = pid
        self.address = address
        self.threads = threading.local()

    def call(self, method: str, route: str, body: object = None) -> Any:
        """Each thread keeps one connection."""
        if not hasattr(self.threads, "connection"):
            self.threads.connection = http.client.HTTPConnection(self.address)
        content = json.dumps(body).encode() if body is not None else None
        self.threads.connection.request(method, route, content, {"Authorization": f"Bearer {TOKEN}"})
        response = self.threads.connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise SystemExit(f"{method} {route}: {answer.decode()}")
        return json.loads(answer) if answer else None

    def create(self) -> str:
        sandbox = self.call("POST", "/v1/sandboxes", {"ttl": 7200})
        if sandbox["warnings"]:
            raise SystemExit("the benchmark needs every limit enforced")
        return f"/v1/sandboxes/{sandbox['id']}"

    def run(self, sandbox: str, *argv: str) -> str:
        result = self.call("POST", f"{sandbox}/exec", {"argv": argv})
        if result["status"] != 0:
            raise SystemExit(f"{argv} failed: {result}")
        return str(result["stdout"])

    def memory(self, name: str) -> int:
        """One of the server's own figures in /proc, such as VmHWM, in bytes."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:")) * 1024


@contextmanager
def serving(folder: Path, *flags: str) -> Iterator[Server]:
    """With the default settings, and its log in a file."""
    env = CLEAN_ENVIRONMENT | {"ROLLCAGE_HOME": str(folder / "home"), "ROLLCAGE_TOKEN": TOKEN}
    command: list[str | Path] = [BUILD / "rollcage", "serve", "--listen", "127.0.0.1:0", *flags]
    with (
        open(folder / "log", "a") as log,
        subprocess.Popen(
            command, env=env | {"HOME": str(folder)}, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        try:
            line = process.stdout.readline().decode() if process.stdout else ""
            if "http://" not in line:
                raise SystemExit(f"the server did not start:\n{(folder / 'log').read_text()[-2000:]}")
            yield Server(process.pid, line.strip().split("http://")[1])
        finally:
            process.terminate()


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item], parallel: int) -> list[Result]:
    with ThreadPoolExecutor(parallel) as pool:
        return list(pool.map(work, items))
