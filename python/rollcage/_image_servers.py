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
from ._errors import TimedOutError, UnreachableError
from ._forwarding import forwarding
from ._options import Script, StrPath, Terms
from ._sandbox import AsyncSandbox

_PAUSE_SECONDS = 0.05
_LAST_WORDS_SIZE = 4000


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


class ImageServer:
    def __init__(self, box: AsyncSandbox, command: AsyncCommand, inner_port: int) -> None:
        self.box = box
        self.port = 0
        """On 127.0.0.1."""
        self._command = command
        self._inner_port = inner_port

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
        async with forwarding(box, inner_port, outer_port) as server.port:
            yield server
