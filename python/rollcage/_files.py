"""A sandbox's files."""

from __future__ import annotations

import builtins
import os
import stat
from collections.abc import Callable, Iterator

from ._api import Request
from ._errors import NotFoundError
from ._handle import Handle
from ._options import StrPath, as_bytes, sandbox_path
from ._results import Change, Download, FileInfo, Json, read, read_file
from ._streams import AsyncStream
from ._transport import Answer, Reader

_CHANGES = ("created", "written", "removed", "renamed", "status", "overflow")


class _Watch(AsyncStream[Change]):
    def _take(self, event: Json) -> Change | None:
        return read(Change, event, kind=event["event"]) if event["event"] in _CHANGES else None


class AsyncFiles:
    """Paths are absolute, or from the sandbox's workdir. `user` has the rights, and owns what is made."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._api = handle.api

    def _request(
        self,
        method: str,
        route: str,
        path: StrPath,
        content: bytes | Callable[[], Iterator[bytes]] | None = None,
        **query: object,
    ) -> Request:
        query["path"] = sandbox_path(path)
        return Request(method, f"{self._handle.path}/files{route}", query=query, content=content)

    async def read_bytes(
        self, path: StrPath, *, offset: int = 0, length: int | None = None, user: str | None = None
    ) -> bytes:
        return await self._api.fetch(self._request("GET", "", path, offset=offset, length=length, user=user))

    async def read_text(
        self, path: StrPath, *, encoding: str = "utf-8", errors: str = "strict", user: str | None = None
    ) -> str:
        return (await self.read_bytes(path, user=user)).decode(encoding, errors)

    async def write(
        self, path: StrPath, data: str | bytes, *, mode: int | None = None, user: str | None = None
    ) -> None:
        """Writes a file, and makes the folders above it. Text is written as UTF-8."""
        await self._api.call(self._request("PUT", "", path, as_bytes(data), mode=mode, user=user))

    async def info(self, path: StrPath, *, user: str | None = None) -> FileInfo:
        """Describes a file, without following a last link."""
        return read_file(await self._api.call(self._request("GET", "/status", path, user=user)))

    async def exists(self, path: StrPath, *, user: str | None = None) -> bool:
        """True for a dangling link too."""
        try:
            await self.info(path, user=user)
        except NotFoundError:
            return False
        return True

    async def list(
        self, path: StrPath = ".", *, depth: int | None = 1, user: str | None = None
    ) -> builtins.list[FileInfo]:
        """By name, with each folder before what it holds. A `depth` of None has no bound."""
        reply = await self._api.call(self._request("GET", "/list", path, depth=depth or 0, user=user))
        return [read_file(entry) for entry in reply["entries"]]

    async def make_folder(self, path: StrPath, *, mode: int | None = None, user: str | None = None) -> None:
        """Makes those above it too."""
        await self._handle.call(
            "POST", "/files/folder", {"path": sandbox_path(path), "mode": mode, "user": user}
        )

    async def move(self, path: StrPath, to: StrPath, *, user: str | None = None) -> None:
        body = {"path": sandbox_path(path), "to": sandbox_path(to), "user": user}
        await self._handle.call("POST", "/files/move", body)

    async def remove(self, path: StrPath, *, user: str | None = None) -> None:
        """Removes a file or a whole folder, if it is there."""
        await self._api.call(self._request("DELETE", "", path, user=user))

    async def upload(self, local: StrPath, path: StrPath, *, user: str | None = None) -> None:
        """Streams a local file to `path`, or all that a local folder holds into `path`. Modes are kept."""
        from . import _packing

        mode = os.stat(local).st_mode
        if stat.S_ISDIR(mode):
            request = self._request("PUT", "/tar", path, lambda: _packing.pack(local), user=user)
        else:
            permissions = _packing.permissions(mode) or None
            request = self._request(
                "PUT", "", path, lambda: _packing.pieces(local), mode=permissions, user=user
            )
            request.may_repeat = stat.S_ISREG(mode)
        await self._api.call(request)

    async def download(self, path: StrPath, local: StrPath, *, user: str | None = None) -> Download:
        """Streams a file to `local`, or all that a folder holds into `local`.

        The sandbox is not trusted: nothing is written outside `local`, and no link is made that leads out.
        """
        from . import _unpacking

        info = await self.info(path, user=user)
        inside = f"{sandbox_path(path) or '.'}/."
        is_folder = info.type == "folder" or (info.type == "link" and await self.exists(inside, user=user))

        def consume(reader: Reader) -> Download:
            if is_folder:
                return _unpacking.unpack(reader, local)
            return _unpacking.save(reader, local, info.mode if info.type == "file" else 0o644)

        async def receive(answer: Answer) -> Download:
            try:
                return await answer.feed(consume)
            finally:
                answer.close()

        source = inside if is_folder else path
        request = self._request("GET", "/tar" if is_folder else "", source, user=user)
        return await self._api.exchange(request, receive)

    def watch(
        self, path: StrPath, *, recursive: bool = False, timeout: float | None = None, user: str | None = None
    ) -> AsyncStream[Change]:
        """Changes in a folder until it is removed. After `timeout` seconds, reading raises TimedOutError."""
        return _Watch(
            self._handle, self._request("GET", "/watch", path, recursive=recursive, user=user), timeout
        )
