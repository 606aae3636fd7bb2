"""The asyncio transport, on aiohttp. Each event loop has connections of its own, which end with it."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from typing import Any

import aiohttp
from yarl import URL

from ._endpoint import Endpoint
from ._transport import (
    CONNECT_SECONDS,
    PIECE_SIZE,
    SOCKET_OPTIONS,
    Body,
    BrokenConnection,
    Reader,
    T,
    per_process,
    sockets,
)

_FAILURES = (aiohttp.ClientError, OSError)
_sessions: dict[tuple[asyncio.AbstractEventLoop, str], _Session] = per_process()


def _open_socket(address: tuple[Any, ...]) -> socket.socket:
    opened = socket.socket(*address[:3])
    for option in SOCKET_OPTIONS:
        opened.setsockopt(*option)
    sockets.add(opened)
    return opened


def _most_connections() -> int:
    """Past half of the process's descriptors, calls wait their turn. 0 is no bound."""
    if sys.platform == "win32":
        return 0
    import resource

    return max(0, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)


class _Session:
    def __init__(self, endpoint: Endpoint) -> None:
        limit = _most_connections()
        self.http = aiohttp.ClientSession(
            connector=aiohttp.UnixConnector(endpoint.socket_path, limit=limit)
            if endpoint.socket_path
            else aiohttp.TCPConnector(limit=limit, socket_factory=_open_socket),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=PIECE_SIZE,
            proxy=endpoint.find_proxy(),
        )
        self.prefix = "http://localhost" if endpoint.socket_path else endpoint.url
        self.life = self._live(endpoint.url)

    async def _live(self, url: str) -> AsyncGenerator[None, None]:
        """Closing its generators is the one thing that asyncio.run() does for others as it ends."""
        key = (asyncio.get_running_loop(), url)
        _sessions[key] = self
        try:
            yield
        finally:
            _sessions.pop(key, None)
            await self.http.close()


class _Answer:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers

    async def read_all(self) -> bytes:
        try:
            return await self._response.read()
        except _FAILURES as error:
            raise BrokenConnection(error) from error

    async def read(self, timeout: float | None = None) -> bytes:
        try:
            return await asyncio.wait_for(self._response.content.readany(), timeout)
        except (asyncio.TimeoutError, *_FAILURES) as error:
            if timeout is not None and isinstance(error, asyncio.TimeoutError):
                raise TimeoutError from None
            raise BrokenConnection(error) from error

    async def feed(self, consume: Callable[[Reader], T]) -> T:
        loop = asyncio.get_running_loop()
        work = loop.run_in_executor(
            None, consume, lambda: asyncio.run_coroutine_threadsafe(self.read(), loop).result()
        )
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            # This fails the thread's next read, and it must not write after the caller has moved on.
            self.close()
            with contextlib.suppress(Exception):
                await work
            raise

    def close(self) -> None:
        self._response.close()


async def _in_threads(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while piece := await asyncio.to_thread(next, pieces, b""):
        yield piece


async def _in_slices(data: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(data), PIECE_SIZE):
        yield data[start : start + PIECE_SIZE]


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp sends a PUT again if its connection breaks, and older versions send only what is left of it."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise BrokenConnection(error) from error


class AsyncioTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def send(self, method: str, target: str, headers: dict[str, str], body: Body) -> _Answer:
        session = _sessions.get((asyncio.get_running_loop(), self._endpoint.url))
        if not session:
            session = _Session(self._endpoint)
            await anext(session.life)
        data: bytes | AsyncIterator[bytes] | None
        if isinstance(body, bytes):
            data = _in_slices(body) if len(body) > PIECE_SIZE else body
        else:
            data = None if body is None else _in_threads(body)
        once = (_send_once,) if isinstance(data, AsyncIterator) else None
        url = URL(session.prefix + target, encoded=True)
        try:
            response = await session.http.request(
                method, url, data=data, headers=headers, allow_redirects=False, middlewares=once
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise BrokenConnection(error, was_sent=False) from error
        except _FAILURES as error:
            raise BrokenConnection(error) from error
        return _Answer(response)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
