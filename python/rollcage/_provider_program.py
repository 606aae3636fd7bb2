"""The program's side of the providers' protocol: read a request, get a computer, and relay to its keeper."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import json
import os
import select
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_PROTOCOL = 1
_PIECE_SIZE = 256 * 1024
_LONGEST_REQUEST = 1 << 20
_KEEPERS_MEBIBYTES = 256
_LAST_WORDS_SECONDS = 5
_CLEANUP_SECONDS = 120
_KINDS = {bool: "true or false", int: "a whole number above 0", str: "a string"}


class ProviderError(Exception):
    """Its text needs no class name before it."""


@dataclass(frozen=True, kw_only=True)
class Request:
    keeper: bytes
    reference: str | None
    """The image's name in a registry."""
    mebibytes: int
    """For the sandbox and its keeper together."""
    cpus: float
    """0 for no limit."""
    options: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Keeper:
    """One that runs."""

    has_image: bool
    send: Callable[[bytes], Awaitable[None]]
    output: AsyncIterator[bytes]
    """It raises at its end, unless the keeper exited with status 0."""


Start = Callable[[Request], contextlib.AbstractAsyncContextManager[Keeper]]


@contextlib.asynccontextmanager
async def rented(creation: Awaitable[T], destroy: Callable[[T], Awaitable[object]]) -> AsyncIterator[T]:
    """A creation is never cancelled: the service might finish it unseen, and charge for the computer."""
    pending = asyncio.ensure_future(creation)
    try:
        yield await asyncio.shield(pending)
    finally:
        await destroy(await pending)


class _Engine:
    """Standard input and output, which may be two pipes or one socket."""

    def __init__(self) -> None:
        self._output = os.dup(1)
        os.dup2(2, 1)  # What an SDK prints must stay out of the stream.
        self._answered = False

    @staticmethod
    def read_line() -> bytes:
        """A byte at a time, since what follows belongs to the keeper."""
        line = bytearray()
        while len(line) < _LONGEST_REQUEST and not line.endswith(b"\n"):
            select.select([0], [], [])
            if not (byte := os.read(0, 1)):
                break
            line += byte
        return bytes(line)

    def answer(self, **fields: object) -> None:
        os.write(self._output, json.dumps(fields).encode() + b"\n")
        self._answered = True

    def report(self, message: str) -> None:
        print(message, file=sys.stderr)
        if not self._answered:
            with contextlib.suppress(OSError):
                self.answer(error=message)

    async def _feed(self, keeper: Keeper) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        while True:
            readable.clear()
            loop.add_reader(0, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(0)
            try:
                piece = os.read(0, _PIECE_SIZE)
            except BlockingIOError:
                continue
            except ConnectionError:
                return
            if not piece:
                return
            try:
                await keeper.send(piece)
            except Exception:
                await asyncio.sleep(_LAST_WORDS_SECONDS)  # If the keeper has ended, its output will say why.
                raise

    async def _drain(self, keeper: Keeper) -> None:
        loop, writable = asyncio.get_running_loop(), asyncio.Event()
        async for piece in keeper.output:
            rest = memoryview(piece)
            while rest:
                try:
                    rest = rest[os.write(self._output, rest) :]
                except ConnectionError:
                    return
                except BlockingIOError:
                    writable.clear()
                    loop.add_writer(self._output, writable.set)
                    try:
                        await writable.wait()
                    finally:
                        loop.remove_writer(self._output)

    async def relay(self, start: Start, request: Request) -> None:
        async with start(request) as keeper:
            self.answer(ready=True, has_image=keeper.has_image)
            for descriptor in (0, self._output):
                os.set_blocking(descriptor, False)
            await _first_of(self._drain(keeper), self._feed(keeper))


async def _first_of(*jobs: Coroutine[Any, Any, object]) -> None:
    """When one ends, cancels the others and waits for them. Raises the earliest job's failure."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        endings = await asyncio.gather(*tasks, return_exceptions=True)
    for ending in endings:
        if isinstance(ending, Exception):
            raise ending


async def _dismissal() -> None:
    """Waits for a signal, or for the engine to hang up. That shows even behind input that is not yet read."""
    loop, dismissed = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, dismissed.set)
    with select.epoll() as hangups:
        hangups.register(0, select.EPOLLRDHUP)
        loop.add_reader(hangups, dismissed.set)
        try:
            await dismissed.wait()
        finally:
            loop.remove_reader(hangups)
    signal.alarm(
        _CLEANUP_SECONDS
    )  # A service that hangs must not keep this process after the engine has gone.


def _check_options(name: str, options: Mapping[str, object], kinds: Mapping[str, type]) -> None:
    for key, value in options.items():
        if key not in kinds:
            raise ProviderError(f"the provider {name} has no option {key!r}; it has {', '.join(kinds)}")
        if type(value) is not kinds[key] or (type(value) is int and value < 1):
            raise ProviderError(f"the option {key} of the provider {name} must be {_KINDS[kinds[key]]}")


def _read_request(line: bytes) -> Request:
    try:
        fields = json.loads(line)
        if fields["protocol"] != _PROTOCOL:
            raise ProviderError(f"this program speaks protocol {_PROTOCOL}, not {fields['protocol']!r}")
        return Request(
            keeper=Path(fields["keeper"]).read_bytes(),
            reference=fields["image"]["reference"],
            mebibytes=(fields["limits"]["memory"] >> 20) + _KEEPERS_MEBIBYTES,
            cpus=float(fields["limits"]["cpus"] or 0),
            options=dict(fields["options"]),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ProviderError(f"the first line is not a request of Rollcage's: {_describe(error)}") from None


def _describe(error: BaseException) -> str:
    if inner := getattr(error, "exceptions", None):
        return "; ".join(map(_describe, inner))
    if isinstance(error, ProviderError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _main(name: str) -> int:
    if sys.argv[1:] or os.isatty(0):
        print(f"Rollcage starts this program itself: rollcage run TASK --sandbox {name}", file=sys.stderr)
        return 2
    engine = _Engine()
    try:
        request = _read_request(engine.read_line())
        try:
            provider = importlib.import_module(f"rollcage.{name}")
        except ImportError as error:
            advice = f"the provider {name} needs its extra: pip install 'rollcage[{name}]'"
            raise ProviderError(f"{advice} ({error})") from None
        _check_options(name, request.options, provider.OPTIONS)
        asyncio.run(_first_of(_dismissal(), engine.relay(provider.start_keeper, request)))
    except Exception as error:
        engine.report(_describe(error))
        return 1
    return 0


def modal() -> int:
    return _main("modal")


def vercel() -> int:
    return _main("vercel")
