"""Runs an image's server in a sandbox, behind a port on this machine's loopback."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from . import _harbor_images
from ._client import AsyncClient
from ._commands import AsyncCommand
from ._errors import Error, TimedOutError, UnreachableError
from ._options import Script, StrPath, Terms
from ._sandbox import AsyncSandbox

_PAUSE_SECONDS = 0.05
_LAST_WORDS_SIZE = 4000
_PIECE_SIZE = 256 * 1024


async def _resolve(image: StrPath, command: Script | None) -> tuple[str, Script]:
    """Only a path object, or text that starts as a path does, is a folder to build."""
    name = os.fspath(image)
    is_folder = not isinstance(image, str) or name.startswith(("/", "."))
    if command and not is_folder:
        return name, command
    facts = await (_harbor_images.build(Path(name)) if is_folder else _harbor_images.fetch(name))
    command = command or facts["entrypoint"] + facts["cmd"]
    if not command:
        raise ValueError(f"the image {name} has no ENTRYPOINT and no CMD, so it needs a `command`")
    return facts["name"], command


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while piece := await reader.read(_PIECE_SIZE):
            writer.write(piece)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.close()


class ImageServer:
    def __init__(self, box: AsyncSandbox, command: AsyncCommand, inner_port: int) -> None:
        self.box = box
        self.port = 0
        """On 127.0.0.1."""
        self._command = command
        self._inner_port = inner_port
        self._links: set[asyncio.Task[None]] = set()

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(Error):
            async with await self.box.dial(self._inner_port) as link:
                await asyncio.gather(_pump(reader, link.writer), _pump(link.reader, writer))

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = asyncio.create_task(self._forward(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)

    @contextlib.asynccontextmanager
    async def listening(self, port: int) -> AsyncIterator[None]:
        listener = await asyncio.start_server(self._accept, "127.0.0.1", port)
        self.port = listener.sockets[0].getsockname()[1]
        try:
            yield
        finally:
            listener.close()
            for link in self._links:
                link.cancel()
            await asyncio.gather(*self._links, return_exceptions=True)

    async def _last_words(self) -> str:
        words = ""
        with contextlib.suppress(TimedOutError):
            async with self._command.follow(timeout=0.2) as output:
                async for piece in output:
                    words = (words + piece.text)[-_LAST_WORDS_SIZE:]
        return words.strip() or "(no output)"

    async def wait_until_ready(self, seconds: float) -> None:
        """Until it takes a connection. A failure has the end of its output."""
        deadline = asyncio.get_running_loop().time() + seconds
        while asyncio.get_running_loop().time() < deadline:
            with contextlib.suppress(UnreachableError):
                async with await self.box.dial(self._inner_port):
                    return
            with contextlib.suppress(TimedOutError):
                ending = await self._command.wait(timeout=_PAUSE_SECONDS)
                raise UnreachableError(
                    f"the server exited with status {ending.status}: {await self._last_words()}"
                )
        raise TimedOutError(
            f"nothing listened on port {self._inner_port} within {seconds:g} s: {await self._last_words()}"
        )


@contextlib.asynccontextmanager
async def serve_image(
    image: StrPath,
    command: Script | None,
    inner_port: int,
    client: AsyncClient | None,
    terms: Terms,
    outer_port: int = 0,
) -> AsyncIterator[ImageServer]:
    name, command = await _resolve(image, command)
    async with AsyncSandbox(name, client=client, **terms) as box:
        server = ImageServer(box, await box.start(command), inner_port)
        async with server.listening(outer_port):
            yield server
