"""The provider `vercel`: each sandbox is one of Vercel's. `rollcage-provider-vercel` runs it.

Vercel gives a command's output as text, which would spoil the keeper's bytes. So they go through a terminal
in raw mode, which also needs one connection and not a request for each write.
"""

from __future__ import annotations

import contextlib
import math
import uuid
from collections.abc import AsyncIterator

import anyio
from vercel.sandbox import (
    InteractiveSession,
    NetworkPolicy,
    Sandbox,
    SandboxClient,
    SandboxResources,
    SandboxServiceOptions,
)

from ._provider_program import Keeper, ProviderError, Request, rented

OPTIONS = {"image": str, "lifetime": int, "region": str, "url": str}

_LIFETIME_SECONDS = 45 * 60  # The most that every plan allows.
_MEBIBYTES_PER_CPU = 2048
_LONGEST_GREETING = 64 * 1024
_RAW = b"rollcage-raw-from-here"
# In a session of its own the keeper has no /dev/tty, by which a task's commands could reach the stream.
_LAUNCH = f"""set -e
mkdir -p "$1"; cp "$0" "$1/keeper"; rm "$0"; cd "$1"; chmod 700 keeper
command -v setsid > /dev/null || {{ echo the image has no setsid; exit 127; }}
stty raw -echo -iexten; printf {_RAW.decode()}
setsid ./keeper 2> "$0.log"
exit"""


def _resources(request: Request) -> SandboxResources:
    """The smallest size that fits. There is one processor or an even number, and memory follows from it."""
    cpus = max(math.ceil(request.cpus), math.ceil(request.mebibytes / _MEBIBYTES_PER_CPU), 1)
    cpus += cpus % 2 if cpus > 1 else 0
    return SandboxResources(vcpus=cpus, memory=cpus * _MEBIBYTES_PER_CPU)


async def _await_raw_mode(terminal: InteractiveSession) -> bytes:
    """Returns what the keeper has already said."""
    said: bytes = b""
    async for piece in terminal.stream:
        said += bytes(piece)
        if _RAW in said:
            return said.partition(_RAW)[2]
        if len(said) > _LONGEST_GREETING:
            break
    raise ProviderError(
        f"the keeper did not start on Vercel: {said[-2000:].decode(errors='replace').strip()}"
    )


async def _output(
    computer: Sandbox, terminal: InteractiveSession, first: bytes, log: str
) -> AsyncIterator[bytes]:
    yield first
    try:
        async for piece in terminal.stream:
            yield piece
    except anyio.BrokenResourceError:
        raise ProviderError("the connection to Vercel's sandbox broke, or its `lifetime` is over") from None
    if status := await terminal.wait():
        words = (await computer.fs.read_bytes(log)).decode(errors="replace").strip()
        raise ProviderError(f"the keeper ended with status {status} on Vercel: {words}".removesuffix(": "))


async def _destroy(computer: Sandbox) -> None:
    try:
        await computer.stop()
    finally:
        await computer.destroy()


@contextlib.asynccontextmanager
async def start_keeper(request: Request) -> AsyncIterator[Keeper]:
    options = request.options
    service = SandboxServiceOptions(base_url=options.get("url"), region=options.get("region"))
    name = f"rollcage-{uuid.uuid4().hex}"
    # The computer goes first, since a terminal that nothing reads would never finish closing.
    async with contextlib.AsyncExitStack() as afterwards:
        client = SandboxClient.create(options=service)
        afterwards.push_async_callback(client.aclose)
        creation = client.create_sandbox(
            name=name,
            image=options.get("image"),
            execution_time_limit=options.get("lifetime", _LIFETIME_SECONDS),
            resources=_resources(request),
            persistent=False,
            network_policy=NetworkPolicy.deny_all(),
        )
        async with rented(creation, _destroy) as computer:
            upload = f"/tmp/{name}"
            await computer.fs.write_bytes(upload, request.keeper)
            launch = computer.open_interactive("sh", ["-c", _LAUNCH, upload, f"/var/lib/{name}"], sudo=True)
            terminal = await afterwards.enter_async_context(launch)
            output = _output(computer, terminal, await _await_raw_mode(terminal), f"{upload}.log")
            yield Keeper(has_image=False, send=terminal.stream.send, output=output)
