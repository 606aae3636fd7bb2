"""What the sandboxes `package` and `work` know of each other. A message is a line of JSON."""

import asyncio
import contextlib
import socket

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter

HOST_PORT = 7301
WORK_PORT = 7302
VERDICT_SOCKET = "/opt/hub/episode/verdict"
LONGEST_MESSAGE = 1 << 28

_relays: list[asyncio.Task[asyncio.Server]] = []


async def _pour(reader: Reader, writer: Writer) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()


def publish(port: int) -> int:
    """Gives a port by which the other sandbox reaches this one of our loopback."""

    async def relay(reader: Reader, writer: Writer) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(_pour(reader, inner_writer), _pour(inner_reader, writer))

    listener = socket.create_server(("0.0.0.0", 0))
    _relays.append(asyncio.create_task(asyncio.start_server(relay, sock=listener)))
    return int(listener.getsockname()[1])
