"""What can go wrong. Each class stands for one or more of the API's error codes."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._results import Ending
    from ._run_results import Outcome


class Error(Exception):
    """The base of this package's exceptions. `code` is the API's, or None if the server gave none."""

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class BadRequestError(Error):
    """An argument is wrong."""


class UnauthorizedError(Error):
    """The server does not accept the token, or the name by which it was reached."""


class PermissionDeniedError(Error):
    """The sandbox's user may not do that."""


class NotFoundError(Error):
    """There is no such file, program, command, image, checkpoint, run, task or episode."""


class NoSuchSandboxError(Error):
    """The sandbox was destroyed, its lease ran out, or it never was."""


class SandboxLostError(Error):
    """The sandbox ended during the call."""


class ConflictError(Error):
    """The sandbox's state forbids it: a file is in the way, say, or no process can be added."""


class TooLargeError(Error):
    """A request or a file is past a limit."""


class DiskFullError(Error):
    """The sandbox's disk is full, or the server's."""


class TimedOutError(Error):
    """A wait ran out. A command that meets its own timeout gives a result instead."""


class UnavailableError(Error):
    """The server was full or stopping for as long as the call was tried."""


class UnreachableError(Error):
    """Nothing in the sandbox answers on that port."""


class ServerError(Error):
    """The server failed, or what answered is no Rollcage server."""


class ConnectionFailedError(Error):
    """The server cannot be reached, or the connection broke. The call may have been applied."""


class ServerStartError(Error):
    """This process's own server did not start."""


class UnsafeArchiveError(Error):
    """A downloaded folder is damaged, or would write outside its destination."""


class ToolError(Error):
    """A world's tool failed, and changed nothing. The message is what a model would be shown."""


class CommandError(Error):
    """A command failed under `check=True`."""

    def __init__(self, message: str, result: Ending) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.result)


class EpisodeError(Error):
    """An episode has no reward, since the task, a model or the machine failed. Never score it as 0."""

    def __init__(self, message: str, outcome: Outcome) -> None:
        super().__init__(message)
        self.outcome = outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.outcome)


_BY_CODE: dict[str, type[Error]] = {
    "bad_request": BadRequestError,
    "key_reused": BadRequestError,
    "unauthorized": UnauthorizedError,
    "forbidden": UnauthorizedError,
    "permission_denied": PermissionDeniedError,
    "not_found": NotFoundError,
    "no_such_sandbox": NoSuchSandboxError,
    "sandbox_lost": SandboxLostError,
    "exists": ConflictError,
    "busy": ConflictError,
    "parked": ConflictError,
    "out_of_processes": ConflictError,
    "cannot_keep_processes": ConflictError,
    "already_applied": ConflictError,
    "too_large": TooLargeError,
    "disk_full": DiskFullError,
    "timeout": TimedOutError,
    "full": UnavailableError,
    "draining": UnavailableError,
    "cancelled": UnavailableError,
    "unreachable": UnreachableError,
}


def error_from_json(error: dict[str, str]) -> Error:
    return _BY_CODE.get(error["code"], ServerError)(error["message"], code=error["code"])


def error_from_answer(status: int, body: bytes) -> Error:
    try:
        return error_from_json(json.loads(body)["error"])
    except (ValueError, LookupError, TypeError):
        kind = UnavailableError if status in (429, 503) else ServerError
        return kind(f"the server answered {status}: {body[:300].decode(errors='replace').strip()}")
