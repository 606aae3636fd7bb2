"""A port on this machine's loopback that leads to one in a sandbox, for clients that can send no token."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

from ._errors import Error
from ._sandbox import AsyncSandbox

_PIECE_SIZE = 256 * 1024


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while piece := await reader.read(_PIECE_SIZE):
            writer.write(piece)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.close()


@contextlib.asynccontextmanager
async def forwarding(box: AsyncSandbox, inner_port: int, outer_port: int = 0) -> AsyncIterator[int]:
    """Gives the number of the port on 127.0.0.1."""
    links: set[asyncio.Task[None]] = set()

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(Error):
            async with await box.dial(inner_port) as link:
                await asyncio.gather(_pump(reader, link.writer), _pump(link.reader, writer))

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = asyncio.create_task(forward(reader, writer))
        links.add(link)
        link.add_done_callback(links.discard)

    listener = await asyncio.start_server(accept, "127.0.0.1", outer_port)
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        listener.close()
        for link in links:
            link.cancel()
        await asyncio.gather(*links, return_exceptions=True)
