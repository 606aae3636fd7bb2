"""The blocking API. Each class holds its asynchronous counterpart, on a transport that never suspends."""

from __future__ import annotations

import contextlib
import functools
import socket
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec

from . import _ports
from ._api import RETRY_SECONDS
from ._client import AsyncClient
from ._commands import AsyncCommand, AsyncOutputStream
from ._files import AsyncFiles
from ._options import Keep, Script, StartOptions, StrPath, Terms
from ._results import Change, Checkpoint, Ending, Kept, Output
from ._sandbox import AsyncSandbox
from ._streams import AsyncStream
from ._transport import T, finish

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """The counterpart's method, with the same signature and documentation."""

    @functools.wraps(method)
    def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> T:
        return finish(method(self._inner, *arguments, **options))

    return call


class Client:
    """A server: the one at `url`, or at $ROLLCAGE_URL, or else one that this process starts for itself.

    `url` is `http://HOST:PORT`, `https://HOST` or `unix:PATH`. `token` defaults to $ROLLCAGE_TOKEN, and then
    for a server on this machine to the home folder's. A call that fails for a passing reason is tried again
    for up to `retry_seconds`. A client needs no closing.
    """

    def __init__(
        self, url: str | None = None, *, token: str | None = None, retry_seconds: float = RETRY_SECONDS
    ) -> None:
        self._inner = AsyncClient(url, token=token, retry_seconds=retry_seconds)
        self._inner._api.blocks = True
        finish(self._inner._api.endpoint())

    list_sandboxes = _blocking(AsyncClient.list_sandboxes)
    list_checkpoints = _blocking(AsyncClient.list_checkpoints)
    get_checkpoint = _blocking(AsyncClient.get_checkpoint)
    remove_checkpoint = _blocking(AsyncClient.remove_checkpoint)
    upload_bundle = _blocking(AsyncClient.upload_bundle)
    version = _blocking(AsyncClient.version)
    metrics = _blocking(AsyncClient.metrics)


def _inner_of(client: Client | None) -> AsyncClient:
    if client is not None and not isinstance(client, Client):
        raise TypeError(f"client must be a Client, not {type(client).__name__}")
    return (client or Client())._inner


class Stream(Generic[T]):
    """Items as they come. It opens as its `with` block or its iteration begins."""

    def __init__(self, inner: AsyncStream[T]) -> None:
        self._inner = inner

    def close(self) -> None:
        """Stops listening."""
        self._inner.close()

    def __enter__(self) -> Self:
        finish(self._inner.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            return finish(self._inner.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None


class OutputStream(Stream[Output]):
    """A command's output. A slow reader holds the command back, and closing this leaves it running."""

    _inner: AsyncOutputStream

    @property
    def command(self) -> Command:
        return Command(self._inner.command)

    @property
    def offset(self) -> int:
        """Where `follow()` would carry on."""
        return self._inner.offset

    @property
    def ending(self) -> Ending:
        """How the command ended, once all of its output has been read."""
        return self._inner.ending


class Command:
    """A command that runs in the background, or did."""

    def __init__(self, inner: AsyncCommand) -> None:
        self._inner = inner

    def __repr__(self) -> str:
        return f"<Command {self.pid}>"

    @property
    def pid(self) -> int:
        """In the sandbox."""
        return self._inner.pid

    def follow(self, *, offset: int = 0, timeout: float | None = None) -> OutputStream:
        """Its output from `offset` to its end. After `timeout` seconds, reading raises TimedOutError."""
        return OutputStream(self._inner.follow(offset=offset, timeout=timeout))

    wait = _blocking(AsyncCommand.wait)
    info = _blocking(AsyncCommand.info)
    write = _blocking(AsyncCommand.write)
    signal = _blocking(AsyncCommand.signal)
    resize = _blocking(AsyncCommand.resize)
    kill = _blocking(AsyncCommand.kill)


class Files:
    """Paths are absolute, or from the sandbox's workdir. `user` has the rights, and owns what is made."""

    def __init__(self, inner: AsyncFiles) -> None:
        self._inner = inner

    def watch(
        self, path: StrPath, *, recursive: bool = False, timeout: float | None = None, user: str | None = None
    ) -> Stream[Change]:
        """Changes in a folder until it is removed. After `timeout` seconds, reading raises TimedOutError."""
        return Stream(self._inner.watch(path, recursive=recursive, timeout=timeout, user=user))

    read_bytes = _blocking(AsyncFiles.read_bytes)
    read_text = _blocking(AsyncFiles.read_text)
    write = _blocking(AsyncFiles.write)
    info = _blocking(AsyncFiles.info)
    exists = _blocking(AsyncFiles.exists)
    list = _blocking(AsyncFiles.list)
    make_folder = _blocking(AsyncFiles.make_folder)
    move = _blocking(AsyncFiles.move)
    remove = _blocking(AsyncFiles.remove)
    upload = _blocking(AsyncFiles.upload)
    download = _blocking(AsyncFiles.download)


class Sandbox:
    """A Linux computer of its own, from an image (`host` by default) or a checkpoint.

    It starts at once, and its `with` block destroys it. Otherwise it lasts until `destroy()`, or until `ttl`
    seconds after this process has ended or let go of it.
    """

    def __init__(
        self,
        image: str | None = None,
        *,
        checkpoint: Checkpoint | str | None = None,
        client: Client | None = None,
        **terms: Unpack[Terms],
    ) -> None:
        self._inner = AsyncSandbox(image, checkpoint=checkpoint, client=_inner_of(client), **terms)
        finish(self._inner.__aenter__())

    @classmethod
    def _around(cls, inner: AsyncSandbox) -> Sandbox:
        box = cls.__new__(cls)
        box._inner = inner
        return box

    @classmethod
    def connect(cls, id: str, *, client: Client | None = None) -> Sandbox:
        """A sandbox that exists, running or parked. Leaving its `with` block does not destroy it."""
        return cls._around(finish(AsyncSandbox.connect(id, client=_inner_of(client))))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._inner.__aexit__())

    def __repr__(self) -> str:
        return f"<Sandbox {self.id}>"

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def kept(self) -> Kept | None:
        """What came back when it was forked, started from a checkpoint or woken by `wake()`. Else None."""
        return self._inner.kept

    @property
    def files(self) -> Files:
        return Files(self._inner.files)

    def start(self, command: Script, **options: Unpack[StartOptions]) -> Command:
        """Starts a command in the background. While no one follows it, only its latest output is kept."""
        return Command(finish(self._inner.start(command, **options)))

    def stream(self, command: Script, **options: Unpack[StartOptions]) -> OutputStream:
        """Starts a command as the stream opens, and follows it from its first byte."""
        return OutputStream(self._inner.stream(command, **options))

    def get_command(self, pid_or_tag: int | str) -> Command:
        return Command(finish(self._inner.get_command(pid_or_tag)))

    def port(self, number: int) -> _ports.Port:
        """The URL and headers that reach an HTTP server in the sandbox."""
        return self._inner.port(number)

    def dial(self, port: int) -> socket.socket:
        """A TCP connection to a port in the sandbox."""
        return _ports.dial(self._inner._handle, port)

    def fork(self, *, keep: Keep = "auto", **terms: Unpack[Terms]) -> Sandbox:
        """Starts a copy of the sandbox as it is now. Its terms are the defaults."""
        return self.fork_many(1, keep=keep, **terms)[0]

    def fork_many(self, count: int, *, keep: Keep = "auto", **terms: Unpack[Terms]) -> Forks:
        """Starts up to 1,000 copies of one moment: all of them, or none."""
        return Forks(map(self._around, finish(self._inner.fork_many(count, keep=keep, **terms))))

    run = _blocking(AsyncSandbox.run)
    shell = _blocking(AsyncSandbox.shell)
    list_commands = _blocking(AsyncSandbox.list_commands)
    set_network = _blocking(AsyncSandbox.set_network)
    checkpoint = _blocking(AsyncSandbox.checkpoint)
    park = _blocking(AsyncSandbox.park)
    wake = _blocking(AsyncSandbox.wake)
    info = _blocking(AsyncSandbox.info)
    usage = _blocking(AsyncSandbox.usage)
    detach = _blocking(AsyncSandbox.detach)
    destroy = _blocking(AsyncSandbox.destroy)


class Forks(list[Sandbox]):
    """A list of copies. `with` destroys them all."""

    def __enter__(self) -> Forks:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.ExitStack() as stack:
            for box in self:
                stack.callback(box.__exit__)
