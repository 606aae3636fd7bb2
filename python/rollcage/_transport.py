"""What the package needs of HTTP.

All logic is written once, as coroutines over a Transport. The asyncio transport suspends. The blocking one
never does, so `finish()` runs the same coroutines with no event loop.
"""

from __future__ import annotations

import os
import socket
import sys
import weakref
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
Body = bytes | Iterator[bytes] | None
Reader = Callable[[], bytes]
"""Blocks for the next piece of an answer. It is empty at the end."""

BYTES_TYPE = "application/octet-stream"
CONNECT_SECONDS = 10
PIECE_SIZE = 256 * 1024

# A call has no timeout, since a command may be silent for hours. These find a server that has vanished.
SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
SOCKET_OPTIONS += [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in (("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 3))
    if hasattr(socket, name)
]


class BrokenConnection(Exception):
    def __init__(self, cause: BaseException, *, was_sent: bool = True) -> None:
        super().__init__(str(cause) or type(cause).__name__)
        self.was_sent = was_sent


class Answer(Protocol):
    """Its reads raise BrokenConnection. Close it unless it was read to its end."""

    status: int
    headers: Mapping[str, str]

    async def read_all(self) -> bytes: ...

    async def read(self, timeout: float | None = None) -> bytes:
        """The next piece as soon as it comes, or nothing at the end. May raise TimeoutError."""

    async def feed(self, consume: Callable[[Reader], T]) -> T:
        """Runs a function that reads the answer and blocks."""

    def close(self) -> None: ...


class Transport(Protocol):
    async def send(self, method: str, target: str, headers: dict[str, str], body: Body) -> Answer:
        """Raises BrokenConnection. An iterator for a body may block."""

    async def sleep(self, seconds: float) -> None: ...


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    coroutine.close()
    raise RuntimeError("a blocking call was given an object of the asynchronous API")


sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
"""Those that transports have opened."""
_inherited: list[object] = []


def at_fork(**hooks: Callable[[], object]) -> None:
    """As os.register_at_fork(). Windows has no forks."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def per_process() -> dict[Any, Any]:
    """A dictionary that is empty in a forked child.

    What it held is never freed there: finalizers would take the parent's locks or edit its epoll set.
    """
    values: dict[Any, Any] = {}

    def set_aside() -> None:
        _inherited.append(values.copy())
        values.clear()

    at_fork(after_in_child=set_aside)
    return values


_marks: dict[None, bytes] = per_process()


def this_process() -> bytes:
    """Unlike a pid, it differs in another container, to which an object may have been pickled."""
    return _marks.get(None) or _marks.setdefault(None, os.urandom(16))


def _close_inherited_sockets() -> None:
    """Otherwise the server would not see the parent hang up."""
    for inherited in list(sockets):
        if inherited.fileno() >= 0:
            os.close(inherited.detach())


at_fork(after_in_child=_close_inherited_sockets)
