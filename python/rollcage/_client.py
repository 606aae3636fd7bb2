"""A server, and the calls that are about no one sandbox."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from typing import Literal

from ._api import RETRY_SECONDS, Api, Request, segment
from ._options import StrPath
from ._results import Checkpoint, SandboxInfo, read_checkpoint, read_sandbox


def checkpoint_name(checkpoint: Checkpoint | str) -> str:
    return checkpoint.id if isinstance(checkpoint, Checkpoint) else checkpoint


class AsyncClient:
    """A server: the one at `url`, or at $ROLLCAGE_URL, or else one that this process starts for itself.

    `url` is `http://HOST:PORT`, `https://HOST` or `unix:PATH`. `token` defaults to $ROLLCAGE_TOKEN, and then
    for a server on this machine to the home folder's. A call that fails for a passing reason is tried again
    for up to `retry_seconds`. A client needs no closing.
    """

    def __init__(
        self, url: str | None = None, *, token: str | None = None, retry_seconds: float = RETRY_SECONDS
    ) -> None:
        self._api = Api.named(url, token, blocks=False, retry_seconds=retry_seconds)

    async def list_sandboxes(
        self, *, state: Literal["running", "parked"] | None = None, labels: Mapping[str, str] | None = None
    ) -> list[SandboxInfo]:
        """Those in that state that have all those labels, oldest first."""
        wanted = [f"{name}={value}" for name, value in (labels or {}).items()]
        items = await self._api.gather("/v1/sandboxes", "sandboxes", state=state, label=wanted)
        return [read_sandbox(item) for item in items]

    async def list_checkpoints(self) -> list[Checkpoint]:
        """Oldest first."""
        return [read_checkpoint(item) for item in await self._api.gather("/v1/checkpoints", "checkpoints")]

    async def get_checkpoint(self, checkpoint: str) -> Checkpoint:
        """By id or name."""
        return read_checkpoint(await self._api.call(Request("GET", f"/v1/checkpoints/{segment(checkpoint)}")))

    async def remove_checkpoint(self, checkpoint: Checkpoint | str) -> None:
        """Sandboxes that came from it are unharmed."""
        await self._api.call(Request("DELETE", f"/v1/checkpoints/{segment(checkpoint_name(checkpoint))}"))

    async def upload_bundle(self, folder: StrPath) -> str:
        """Sends a task or a folder of tasks to a server that cannot see it. Returns a run's target."""
        from . import _packing

        name = os.path.basename(os.path.abspath(folder))
        if not os.path.isdir(folder):
            raise NotADirectoryError(errno.ENOTDIR, "a bundle is a folder", os.fspath(folder))
        request = Request(
            "PUT",
            f"/v1/bundles/{segment(name)}",
            content=lambda: _packing.pack(folder, is_bundle=True),
            is_idempotent=True,
        )
        return str((await self._api.call(request))["reference"])

    async def version(self) -> str:
        """The server's."""
        return str((await self._api.call(Request("GET", "/health")))["version"])

    async def metrics(self) -> str:
        """The server's counts and latencies, in Prometheus's text format."""
        return (await self._api.fetch(Request("GET", "/metrics"))).decode()
