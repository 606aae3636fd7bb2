"""A world that `rollcage up` serves for this process."""

from __future__ import annotations

import json
import os
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from ._endpoint import Endpoint
from ._errors import BadRequestError, ConnectionFailedError, Error, NotFoundError, ServerError, ToolError
from ._program._db import Row, from_rows, to_parameters
from ._program._values import encode
from ._transport import BYTES_TYPE, BrokenConnection, finish

if TYPE_CHECKING:
    from ._own_server import Follower

_ERRORS: dict[int, type[Error]] = {400: BadRequestError, 404: NotFoundError}


def _stop(follower: Follower, owner: int) -> None:
    if os.getpid() == owner:
        # A forked child may hold the other end of its input too.
        follower.process.terminate()
        follower.stop()


class _Host:
    """The process behind a world and its forks. It stops when none of them is left."""

    def __init__(self, target: str, seed: int | None) -> None:
        from ._own_server import Follower, find_program
        from ._transport_blocking import BlockingTransport

        program = find_program("rollcage.World", "run this in Docker, WSL2 or a Linux machine")
        flags = ["--json", "--follow-stdin", *([] if seed is None else ["--seed", str(seed)])]
        # There is no deadline, since an app's image may have to be pulled or built.
        self.follower = Follower([program, "up", *flags, "--", target], b"{", {}, None)
        self.stop = weakref.finalize(self, _stop, self.follower, os.getpid())
        self.urls = json.loads(self.follower.first_line)
        origin = urlsplit(self.urls["control_url"])._replace(path="").geturl()
        self.transport = BlockingTransport(Endpoint(origin, ""))

    def send(self, method: str, url: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        if not self.stop.alive:
            raise ConnectionFailedError("the world has been closed")
        try:
            answer = finish(self.transport.send(method, urlsplit(url).path, headers, body))
            return answer.status, finish(answer.read_all())
        except BrokenConnection as error:
            has_ended = self.stop.alive and self.follower.wait(1)
            cause = self.follower.last_words() if has_ended else error
            raise ConnectionFailedError(f"the world does not answer: {cause}") from None


class World:
    """A running world, for tests and harnesses. `target` is what `rollcage up` takes.

    with rollcage.World("mail+chat", seed=1) as world:
        print(world.call("chat_list_channels"))
    """

    def __init__(self, target: str | os.PathLike[str], *, seed: int | None = None) -> None:
        self._host = _Host(os.fspath(target), seed)
        self._urls: dict[str, Any] = self._host.urls

    def __enter__(self) -> World:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends it. The first world takes its forks with it."""
        if self._urls is self._host.urls:
            self._host.stop()
        elif self._host.stop.alive:
            self._host.send("DELETE", self.control_url, None, {})

    @property
    def control_url(self) -> str:
        """The base of every route. Give it to no agent."""
        return str(self._urls["control_url"])

    def url(self, role: str = "default") -> str:
        """The base of a role's routes, to which `/mcp` may be added."""
        if role not in self._urls["roles"]:
            self._urls["roles"] = json.loads(self._request("POST", "/roles", {"role": role}))["roles"]
        return str(self._urls["roles"][role])

    def _request(
        self, method: str, path: str, body: Mapping[str, Any] | bytes | None = None, role: str | None = None
    ) -> bytes:
        headers = {"Content-Type": BYTES_TYPE if isinstance(body, bytes) else "application/json"}
        if role:
            headers["AgentEnv-Role"] = role
        sent = encode(body).encode() if isinstance(body, Mapping) else body
        status, answer = self._host.send(method, self.control_url + path, sent, headers)
        if status < 300:
            return answer
        try:
            failure = json.loads(answer)["error"]
            code, message = failure["code"], failure["message"]
        except (ValueError, LookupError, TypeError):
            raise ServerError(
                f"the world answered {status}: {answer[:300].decode(errors='replace')}"
            ) from None
        is_tools = path.startswith("/tools/") and message.startswith(f"{code}: ")
        raise (ToolError if is_tools else _ERRORS.get(status, ServerError))(message, code=code)

    def tools(self, role: str = "default") -> list[dict[str, Any]]:
        """What the role may call, as MCP lists it."""
        return list(json.loads(self._request("GET", "/tools", role=role))["tools"])

    def call(self, tool: str, arguments: Mapping[str, Any] | None = None, *, role: str = "default") -> Any:
        """A tool's result. A call that fails raises ToolError."""
        answer = self._request("POST", f"/tools/{quote(tool, safe='')}", arguments or {}, role)
        return json.loads(answer)["result"]

    def control(self, operation: str, /, **parameters: Any) -> Any:
        """Any operation of the harness, such as "data/add" or "clock/advance"."""
        return json.loads(self._request("POST", f"/control/{quote(operation)}", parameters))

    def query(self, app: str, sql: str, /, *parameters: Any) -> list[Row]:
        """Rows of an instance, from a statement that only reads."""
        return from_rows(
            self.control("data/query", app=app, sql=sql, parameters=to_parameters(parameters))["rows"]
        )

    def diff(self) -> list[dict[str, Any]]:
        """Each row that differs from the start."""
        return list(self.control("data/diff")["changes"])

    def _another(self, answer: bytes) -> World:
        other = object.__new__(World)
        other._host = self._host
        other._urls = json.loads(answer)
        return other

    def fork(self) -> World:
        """A copy that goes on as this one would, with URLs of its own."""
        return self._another(self._request("POST", "/fork", {}))

    def checkpoint(self) -> bytes:
        """All that fork() copies, for restore() in this process or another."""
        return self._request("GET", "/checkpoint")

    def restore(self, checkpoint: bytes) -> World:
        """A new world from a checkpoint of this one, or of another made from the same files."""
        return self._another(self._request("POST", "/restore", checkpoint))
