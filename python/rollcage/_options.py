"""Keyword options that several calls share, and how they are written as the API's JSON."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from ._results import Json

StrPath = str | os.PathLike[str]
Script = str | Sequence[StrPath]
"""A script for the shell, or a program and its arguments."""
Network = Literal["none", "open"] | list[str] | tuple[str, ...]
"""No way out, the whole Internet, or a list of hosts, `*.suffixes`, addresses and CIDRs."""
Keep = Literal["auto", "files", "processes"]
"""`auto` keeps running processes if it can, `files` never does, and `processes` fails if it cannot."""


@dataclass(frozen=True, kw_only=True)
class Terminal:
    columns: int = 80
    rows: int = 24


class Terms(TypedDict, total=False):
    """What a sandbox is given. A term that is left out, or None, has its default."""

    env: Mapping[str, str] | None
    """Variables for every command, over the image's."""
    workdir: StrPath | None
    user: str | None
    """`NAME`, `UID`, or either with `:GROUP`."""
    memory: int | None
    """Bytes."""
    disk: int | None
    """Bytes."""
    processes: int | None
    cpus: float | None
    network: Network | None
    may_connect: bool | None
    """Lets a sandbox that starts with no network be given one."""
    public_ports: bool | None
    """Its ports need no token."""
    labels: Mapping[str, str] | None
    ttl: float | None
    """Seconds for which it outlives this process, or the last object that refers to it."""
    on_expiry: Literal["destroy", "park"] | None
    park_after: float | None
    """Parks it after this many idle seconds."""


class CommandOptions(TypedDict, total=False):
    env: Mapping[str, str] | None
    """Over the sandbox's."""
    workdir: StrPath | None
    user: str | None
    timeout: float | None
    """Seconds until all that it started is killed."""


class StartOptions(CommandOptions, total=False):
    open_stdin: bool | None
    """Keeps its input open to be written."""
    terminal: Terminal | None
    tag: str | None
    """A name to find it by."""


def write_network(network: Network) -> Json:
    if not isinstance(network, str):
        return {"mode": "allow", "allow": list(network)}
    if network not in ("none", "open"):
        raise ValueError(f'network must be "none", "open" or a list of hosts, not {network!r}')
    return {"mode": network}


def write_terminal(terminal: Terminal) -> Json:
    return {"columns": terminal.columns, "rows": terminal.rows}


def sandbox_path(path: StrPath) -> str:
    """Sandboxes are Linux, but on Windows a Path is written with backslashes."""
    as_posix = getattr(path, "as_posix", None)
    return str(as_posix()) if as_posix else os.fspath(path)


_WRITERS: dict[str, Any] = {
    "env": dict,
    "labels": dict,
    "workdir": sandbox_path,
    "network": write_network,
    "terminal": write_terminal,
}


def write_options(kind: type, options: Mapping[str, object]) -> Json:
    known = kind.__annotations__
    body = {}
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(known)}")
        if value is not None:
            body[name] = _WRITERS[name](value) if name in _WRITERS else value
    return body


def write_command(command: Script, kind: type, options: Mapping[str, object]) -> Json:
    what = {"command": command} if isinstance(command, str) else {"argv": [sandbox_path(w) for w in command]}
    return write_options(kind, options) | what


def as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else bytes(memoryview(data))
