"""Calls to one server: their encoding, their retries and their errors."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from ._endpoint import Endpoint, named_endpoint
from ._errors import ConnectionFailedError, Error, ServerError, error_from_answer
from ._results import Json
from ._transport import BYTES_TYPE, Answer, Body, BrokenConnection, T, Transport

RETRY_SECONDS = 60.0
_MOST_RECONNECTIONS = 6
_FIRST_PAUSE_SECONDS = 0.05
_PAGE_SIZE = 1000


@dataclass(slots=True)
class Request:
    method: str
    path: str
    body: Json | None = None
    """Its members that are None are left out, as are the query's."""
    query: Mapping[str, object] | None = None
    content: bytes | Callable[[], Iterator[bytes]] | None = None
    """A raw body, or what makes one anew for each try."""
    may_repeat: bool = True
    """False if half of it may have had an effect that a second try would repeat."""
    is_idempotent: bool = False
    """It needs no key to be repeated, even to a server that has restarted, which it then waits for."""

    def target(self) -> str:
        if not self.query:
            return self.path
        query = {
            k: json.dumps(v) if isinstance(v, bool) else v for k, v in self.query.items() if v is not None
        }
        return f"{self.path}?{urlencode(query, doseq=True, errors='surrogateescape')}"


def segment(name: str | int) -> str:
    """A name as one part of a path. HTTP clients would resolve bare dots."""
    if name == "":
        raise ValueError("an id or a name cannot be empty")
    return quote(str(name), safe="").replace(".", "%2E")


class _Source(Iterator[bytes]):
    """Remembers a body's own failure, which an HTTP library would report as the connection's."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self.failure: Exception | None = None

    def __next__(self) -> bytes:
        try:
            return next(self._pieces)
        except StopIteration:
            raise
        except Exception as error:
            self.failure = error
            raise


class _Patience:
    """How long to wait before each further try, or None to give up. The clock starts at the first failure."""

    def __init__(self, seconds: float, *, outlasts_restarts: bool) -> None:
        self._seconds = seconds
        self._outlasts_restarts = outlasts_restarts
        self._deadline: float | None = None
        self._breaks = 0

    def _allow(self, pause: float) -> float | None:
        self._deadline = self._deadline or time.monotonic() + self._seconds
        left = self._deadline - time.monotonic()
        # Spread out, so that a thousand callers do not come back together.
        return min(left, pause * (1 + os.urandom(1)[0] / 512)) if pause < left else None

    def after_break(self) -> float | None:
        self._breaks += 1
        pause = _FIRST_PAUSE_SECONDS * 2 ** (min(self._breaks, _MOST_RECONNECTIONS) - 1)
        return self._allow(pause) if self._outlasts_restarts or self._breaks <= _MOST_RECONNECTIONS else None

    def after_refusal(self, retry_after: str) -> float | None:
        return self._allow(max(int(retry_after), _FIRST_PAUSE_SECONDS) if retry_after.isdecimal() else 1)


async def _read_all(answer: Answer) -> bytes:
    return await answer.read_all()


class Api:
    """It holds no connection itself, so it can be pickled, and used after a fork."""

    def __init__(self, endpoint: Endpoint | None, *, blocks: bool, retry_seconds: float) -> None:
        self._endpoint = endpoint
        self.blocks = blocks
        self.retry_seconds = retry_seconds

    @classmethod
    def named(cls, url: str | None, token: str | None, *, blocks: bool, retry_seconds: float) -> Api:
        return cls(named_endpoint(url, token), blocks=blocks, retry_seconds=retry_seconds)

    async def endpoint(self) -> Endpoint:
        if not self._endpoint:
            from . import _own_server

            endpoint = _own_server.running()
            self._endpoint = await self.offload(_own_server.start) if endpoint is None else endpoint
        return self._endpoint

    def transport(self, endpoint: Endpoint) -> Transport:
        if self.blocks:
            from ._transport_blocking import BlockingTransport

            return BlockingTransport(endpoint)
        from ._transport_asyncio import AsyncioTransport

        return AsyncioTransport(endpoint)

    async def offload(self, work: Callable[[], T]) -> T:
        """Runs what blocks, off the event loop if there is one."""
        if self.blocks:
            return work()
        import asyncio

        return await asyncio.to_thread(work)

    async def explain(self, broken: BrokenConnection) -> Error:
        endpoint = await self.endpoint()
        if endpoint.is_private:
            from . import _own_server

            if words := await self.offload(lambda: _own_server.explain_silence(endpoint)):
                return ConnectionFailedError(f"this process's server has ended: {words}")
        what = "lost the connection to" if broken.was_sent else "cannot connect to"
        return ConnectionFailedError(f"{what} {endpoint.url}: {broken}")

    async def exchange(self, request: Request, receive: Callable[[Answer], Awaitable[T]]) -> T:
        """Tries until `receive` has had a successful answer. If it returns, it owns that answer."""
        endpoint = await self.endpoint()
        transport = self.transport(endpoint)
        target = request.target()
        headers = {"Authorization": f"Bearer {endpoint.token}"}
        content = request.content
        if content is not None:
            headers["Content-Type"] = BYTES_TYPE
        elif request.body is not None:
            headers["Content-Type"] = "application/json"
            members = {name: value for name, value in request.body.items() if value is not None}
            content = json.dumps(members, allow_nan=False).encode()
        # A call with a key goes on when its caller leaves, so none is sent where it could not help.
        needs_key = request.method != "GET" and request.may_repeat and not request.is_idempotent
        if needs_key and not endpoint.is_private:
            headers["Idempotency-Key"] = os.urandom(16).hex()

        patience = _Patience(self.retry_seconds, outlasts_restarts=request.is_idempotent)
        while True:
            body: Body = _Source(content()) if callable(content) else content
            answer = None
            try:
                answer = await transport.send(request.method, target, headers, body)
                if answer.status < 300:
                    received = await receive(answer)
                    answer = None
                    return received
                error = error_from_answer(answer.status, await answer.read_all())
                # What the server cancelled may have half run.
                is_passing = answer.status in (429, 503) and (
                    request.is_idempotent or error.code != "cancelled"
                )
                pause = patience.after_refusal(answer.headers.get("Retry-After", "")) if is_passing else None
                if pause is None:
                    raise error
            except BrokenConnection as broken:
                if isinstance(body, _Source) and body.failure:
                    raise body.failure from None
                is_safe = not broken.was_sent or request.may_repeat
                pause = patience.after_break() if is_safe and not endpoint.is_private else None
                if pause is None:
                    raise await self.explain(broken) from broken.__cause__
            finally:
                if answer:
                    answer.close()
            await transport.sleep(pause)

    async def fetch(self, request: Request) -> bytes:
        return await self.exchange(request, _read_all)

    async def call(self, request: Request) -> Json:
        content = await self.fetch(request)
        try:
            reply: Json = json.loads(content) if content else {}
        except ValueError:
            raise ServerError(f"the server's answer is not JSON: {content[:100]!r}") from None
        return reply

    async def gather(self, path: str, name: str, **query: object) -> list[Any]:
        """Every page of a listing."""
        items, after = [], None
        while True:
            page = await self.call(Request("GET", path, query=query | {"limit": _PAGE_SIZE, "after": after}))
            items += page[name]
            if not (after := page.get("next")):
                return items
