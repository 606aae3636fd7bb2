"""HUD's environments in Rollcage's sandboxes."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import hud
from hud.clients.client import DEFAULT_READY_TIMEOUT

from .._client import AsyncClient
from .._harbor_images import fetch
from .._image_servers import serve_image
from .._options import Script, StrPath, Terms
from .._sandbox import AsyncSandbox

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MEBIBYTE = 2**20


def _read_resources(config: hud.RuntimeConfig) -> Terms:
    resources = config.resources or hud.RuntimeResources()
    if config.compose:
        raise ValueError("SandboxRuntime runs one image, and not runtime_config.compose")
    if resources.gpu or resources.tpu or (resources.os or "linux").lower() != "linux":
        raise ValueError("a sandbox is Linux, with no GPU or TPU; see the task's runtime_config.resources")
    terms: Terms = {}
    if resources.cpu:
        terms["cpus"] = resources.cpu
    if resources.memory_mb:
        terms["memory"] = resources.memory_mb * _MEBIBYTE
    if resources.storage_mb:
        terms["disk"] = resources.storage_mb * _MEBIBYTE
    return terms


async def _destroy_after(box: AsyncSandbox, seconds: float | None) -> None:
    if seconds:
        await asyncio.sleep(seconds)
        await box.destroy()


class SandboxRuntime:
    """A provider that starts a sandbox for each rollout.

    `image` is a name, or the path of a folder with a Dockerfile; a task's `runtime_config` may name another.
    `command` takes the place of its ENTRYPOINT and CMD, and must listen on `port`. `terms` are a sandbox's,
    which has no network unless they give it one. They come before the task's own resources.
    """

    def __init__(
        self,
        image: StrPath | None = None,
        *,
        command: Script | None = None,
        port: int = 8765,
        client: AsyncClient | None = None,
        **terms: Unpack[Terms],
    ) -> None:
        self._image = image
        self._command = command
        self._port = port
        self._client = client
        self._terms = terms

    @contextlib.asynccontextmanager
    async def __call__(self, task: hud.Task) -> AsyncIterator[hud.Runtime]:
        config = task.runtime_config or hud.RuntimeConfig()
        limits = config.limits or hud.RuntimeLimits()
        terms = _read_resources(config) | self._terms
        # A task's image is only ever a name: it gets no folder here, and none of the user's logins.
        image = (await fetch(config.image))["name"] if config.image else self._image
        if not image:
            raise ValueError(f"the task {task.slug} names no image, and SandboxRuntime was given none")
        async with serve_image(image, self._command, self._port, self._client, terms) as server:
            await server.wait_until_ready(limits.startup_timeout_s or DEFAULT_READY_TIMEOUT)
            timer = asyncio.create_task(_destroy_after(server.box, limits.run_timeout_s))
            try:
                yield hud.Runtime(f"tcp://127.0.0.1:{server.port}", {"sandbox": server.box.id}, config)
            finally:
                timer.cancel()
