"""The provider `modal`: each sandbox is one of Modal's. `rollcage-provider-modal` runs it."""

from __future__ import annotations

import contextlib
import functools
import uuid
from collections.abc import AsyncIterator

import modal
from modal.container_process import ContainerProcess

from ._provider_program import Keeper, ProviderError, Request, rented

OPTIONS = {"app": str, "lifetime": int, "region": str, "send_image": bool}

_LIFETIME_SECONDS = 2 * 3600
_PIECE_SIZE = 1 << 20
_INSTALL = 'mkdir -p "$0" && cat > "$0/keeper" && chmod 700 "$0/keeper"'


async def _send(process: ContainerProcess[bytes], data: bytes) -> None:
    for start in range(0, len(data), _PIECE_SIZE):
        process.stdin.write(data[start : start + _PIECE_SIZE])
        await process.stdin.drain.aio()


async def _check(process: ContainerProcess[bytes], what: str) -> None:
    if status := await process.wait.aio():
        words = (await process.stderr.read.aio()).decode(errors="replace").strip()
        raise ProviderError(f"{what} ended with status {status} on Modal: {words}".removesuffix(": "))


async def _output(process: ContainerProcess[bytes]) -> AsyncIterator[bytes]:
    async for piece in process.stdout:
        yield piece
    await _check(process, "the keeper")


@contextlib.asynccontextmanager
async def start_keeper(request: Request) -> AsyncIterator[Keeper]:
    options = request.options
    reference = None if options.get("send_image") else request.reference
    app = await modal.App.lookup.aio(options.get("app", "rollcage"), create_if_missing=True)
    image = modal.Image.from_registry(reference).entrypoint([]) if reference else modal.Image.debian_slim()
    lifetime = options.get("lifetime", _LIFETIME_SECONDS)
    creation = modal.Sandbox.create.aio(
        "sleep",
        str(lifetime),
        app=app,
        image=await image.build.aio(app),  # Apart from the creation, so that it can be cancelled.
        timeout=lifetime,
        cpu=request.cpus or None,
        memory=request.mebibytes,
        region=options.get("region"),
        runtime="vm",  # The keeper needs a real kernel, and the default is gVisor.
        block_network=True,
    )
    async with rented(creation, lambda made: made.terminate.aio()) as computer:
        folder = f"/var/lib/rollcage-{uuid.uuid4().hex}"
        copying = await computer.exec.aio("sh", "-c", _INSTALL, folder, text=False)
        try:
            await _send(copying, request.keeper)
            copying.stdin.write_eof()
            await copying.stdin.drain.aio()
        except modal.exception.ConflictError:
            await _check(copying, "copying the keeper")
            raise
        await _check(copying, "copying the keeper")
        keeper = await computer.exec.aio(f"{folder}/keeper", workdir=folder, text=False)
        yield Keeper(has_image=bool(reference), send=functools.partial(_send, keeper), output=_output(keeper))
