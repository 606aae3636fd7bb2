"""One node's `rollcage serve`, as its actor holds it. It follows a pipe, and so ends with the actor."""

from __future__ import annotations

import os
import tempfile
import threading
from pathlib import Path

from .._errors import ServerStartError
from .._own_server import Follower, find_program
from .._results import Json
from ._files import unpack

_GREETING = b"listening on http://"
_START_SECONDS = 120


class Holder:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: Follower | None = None
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def start(self, host: str, start: Json, files: bytes) -> dict[str, str]:
        """Gives the server's `address` and the files' `root`, or an `error`."""
        self.stop()
        with self._lock:
            try:
                return self._serve(host, start, files)
            except (OSError, ServerStartError) as error:
                return {"error": str(error)}

    def _serve(self, host: str, start: Json, files: bytes) -> dict[str, str]:
        self._folder = tempfile.TemporaryDirectory(prefix="rollcage-node-")
        root = os.path.realpath(self._folder.name) + "/files"
        unpack(files, root)
        variables = dict(start["variables"])
        if start["config"] is not None and not os.environ.get("ROLLCAGE_CONFIG"):
            variables["ROLLCAGE_CONFIG"] = f"{self._folder.name}/config.toml"
            Path(variables["ROLLCAGE_CONFIG"]).write_text(start["config"], encoding="utf-8")
        program = find_program("a node of a cluster", "run `pip install 'rollcage[ray]'` there")
        words = [program, "serve", "--runs", "--quiet", "--follow-stdin", "--ports", "127.0.0.1:0"]
        words += ["--listen", f"[{host}]:0" if ":" in host else f"{host}:0"]
        words += ["--sandbox", start["sandbox"]] if start["sandbox"] else []
        self._server = Follower(words, _GREETING, variables, _START_SECONDS)
        return {"address": self._server.first_line.removeprefix(_GREETING).decode().strip(), "root": root}

    def wait(self) -> bool:
        """Waits for the server's end, and says whether there was one."""
        if server := self._server:
            server.process.wait()
        return server is not None

    def stop(self) -> None:
        with self._lock:
            server, self._server = self._server, None
            if server:
                server.let_go()
                if not server.wait(5):
                    server.process.kill()
            if self._folder:
                self._folder.cleanup()
