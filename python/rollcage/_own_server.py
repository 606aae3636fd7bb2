"""The server that a process starts for itself when none is named.

It follows a pipe whose other end only this process holds, so it stops however this process ends.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import select
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._endpoint import Endpoint
from ._errors import ServerStartError
from ._transport import at_fork

_ARGUMENTS = ("serve", "--listen", "127.0.0.1:0", "--follow-stdin", "--quiet", "--runs")
_GREETING = b"listening on "
_START_SECONDS = 120
_STOP_SECONDS = 10
_LAST_WORDS_SIZE = 4000


def find_program(purpose: str, remedy: str) -> str:
    """$ROLLCAGE_BINARY, or the program that came with this package, or the one on the PATH.

    If there is none, the error says what it was needed for, and what else can be done.
    """
    needs = f"{purpose} needs the program rollcage on this machine"
    if sys.platform != "linux":
        raise ServerStartError(f"{needs}, and that runs only on Linux; {remedy}")
    if named := os.environ.get("ROLLCAGE_BINARY"):
        return named
    site = Path(__file__).parents[1]
    for record in site.glob("rollcage-*.dist-info/RECORD"):
        for line in record.read_text(encoding="utf-8").splitlines():
            path = line.rsplit(",", 2)[0]
            if path.endswith("bin/rollcage"):
                # `pip install --target` moves the program after it has written the record.
                for program in (site / "bin/rollcage", site / path):
                    if program.is_file():
                        return str(program)
    if found := shutil.which("rollcage"):
        return found
    raise ServerStartError(f"{needs}, and it is not installed; set $ROLLCAGE_BINARY, or {remedy}")


class Follower:
    """The program, running a command that greets with one line and then follows its standard input."""

    def __init__(
        self, command: Sequence[str], greeting: bytes, env: Mapping[str, str], seconds: float | None
    ) -> None:
        self.log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            # In a session of its own, it misses the terminal's Ctrl-C, and `with` blocks can still clean up.
            self.process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                env={"ROLLCAGE_PYTHON": sys.executable, **os.environ, **env},
                start_new_session=True,
            )
        except OSError as error:
            self.log.close()
            raise ServerStartError(f"cannot run {command[0]}: {error.strerror}") from None
        try:
            self.first_line = self._await_line(greeting, seconds)
        except BaseException:
            self.process.kill()
            self.stop()
            raise

    def _await_line(self, greeting: bytes, seconds: float | None) -> bytes:
        assert self.process.stdout
        poll = select.poll()
        poll.register(self.process.stdout, select.POLLIN)
        if not poll.poll(seconds and seconds * 1000):
            raise ServerStartError(f"the server did not start in {seconds} s: {self.last_words()}")
        line: bytes = self.process.stdout.readline()
        if line.startswith(greeting):
            return line
        self.wait(_STOP_SECONDS)
        raise ServerStartError(f"the server did not start: {self.last_words()}")

    def last_words(self) -> str:
        start = max(0, os.fstat(self.log.fileno()).st_size - _LAST_WORDS_SIZE)
        words = os.pread(self.log.fileno(), _LAST_WORDS_SIZE, start).decode(errors="replace").strip()
        status = self.process.returncode
        ending = "" if status is None else f"(signal {-status})" if status < 0 else f"(exit status {status})"
        return f"{words} {ending}".strip()

    def wait(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def let_go(self) -> None:
        for file in (self.process.stdin, self.process.stdout, self.log):
            if file:
                file.close()

    def stop(self) -> None:
        """A server that needs longer, to park sandboxes for example, finishes by itself."""
        self.let_go()
        if not self.wait(_STOP_SECONDS):
            self.process.returncode = 0  # Otherwise Popen warns that it still runs.


class _Server(Follower):
    def __init__(self) -> None:
        token = os.urandom(20).hex()
        program = find_program(
            "starting a server",
            "set $ROLLCAGE_URL and $ROLLCAGE_TOKEN to those of a server in Docker or on a Linux machine",
        )
        super().__init__([program, *_ARGUMENTS], _GREETING, {"ROLLCAGE_TOKEN": token}, _START_SECONDS)
        self.endpoint = Endpoint(
            self.first_line.removeprefix(_GREETING).decode().strip(), token, is_private=True
        )


_lock = threading.Lock()
_server: _Server | None = None


def running() -> Endpoint | None:
    server = _server
    return server.endpoint if server and server.process.poll() is None else None


def start() -> Endpoint:
    """Starts it unless it runs. Blocks."""
    global _server
    with _lock:
        if _server and _server.process.poll() is not None:
            _server.let_go()
            _server = None
        _server = _server or _Server()
        return _server.endpoint


def explain_silence(endpoint: Endpoint) -> str | None:
    """How this process's server ended, if `endpoint` is that server and it has. Blocks."""
    with _lock:
        return _server.last_words() if _server and _server.endpoint == endpoint and _server.wait(1) else None


@atexit.register
def _stop() -> None:
    global _server
    server, _server = _server, None
    if server:
        server.stop()


def _disown() -> None:
    """A forked child starts a server of its own if it needs one, since it may outlive its parent."""
    global _server
    if _server:
        _server.let_go()
        _server.process.returncode = 0  # It is not this process's to wait for.
    _server = None
    _lock.release()


at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_disown)
