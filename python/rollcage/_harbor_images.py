"""A Harbor task's image: building it, and starting what Docker would start in it."""

from __future__ import annotations

import asyncio
import contextlib
import json
import tempfile
import time
from pathlib import Path

from ._errors import TimedOutError
from ._own_server import find_program
from ._results import Json
from ._sandbox import AsyncSandbox

_READY = "rollcage-ready"
_ENTRYPOINT_SECONDS = 5
_PROBE_PAUSE_SECONDS = 0.1
_DOCKERS_SECONDS = 30
_DOCKERS_RETRIES = 3


class ImageError(Exception):
    """The task's own fault, which another try would not mend."""


async def build(context: Path, *flags: str) -> Json:
    """Builds a folder's Dockerfile, or finds it built. Returns what `rollcage image list --json` gives."""
    words = ["image", "build", "--json", "--quiet", *flags, "--", str(context)]
    program = find_program("building a Dockerfile", "give the task a docker_image")
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        program, *words, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
    )
    try:
        output, complaint = await process.communicate()
    finally:
        if process.returncode is None:
            process.terminate()
    if process.returncode != 0:
        kind = ImageError if process.returncode == 2 else RuntimeError
        raise kind(complaint.decode(errors="replace").strip())
    image: Json = json.loads(output)
    return image


async def fetch(name: str) -> Json:
    """Through a Dockerfile, so that the name counts as a task's, and gets none of the user's logins."""
    if name.split() != [name] or "$" in name:
        raise ImageError(f"{name!r} is no image's name")
    with tempfile.TemporaryDirectory() as context:
        Path(context, "Dockerfile").write_text(f"FROM {name}\n", encoding="utf-8")
        return await build(Path(context))


async def start_entrypoint(box: AsyncSandbox, image: Json) -> None:
    """Waits until it reaches its arguments, or for some seconds if it stays in the foreground."""
    if not image["entrypoint"]:
        return
    arguments = ["sh", "-c", f"echo {_READY}; exec sleep infinity"]
    command = await box.start([*image["entrypoint"], *arguments], workdir=image["workdir"])
    said = ""
    with contextlib.suppress(TimedOutError):
        async with command.follow(timeout=_ENTRYPOINT_SECONDS) as output:
            async for piece in output:
                said = said[-2000:] + piece.text
                if _READY in said.splitlines():
                    return
        raise ImageError(f"the image's ENTRYPOINT exited with status {output.ending.status}: {said.strip()}")


async def await_health(box: AsyncSandbox, image: Json) -> None:
    """Probes more often than Docker, and for as long."""
    check = image["healthcheck"]
    if not check:
        return
    form, *words = check["test"]
    patience = (check["interval"] or _DOCKERS_SECONDS) * (check["retries"] or _DOCKERS_RETRIES)
    deadline = time.monotonic() + check["start_period"] + patience
    probe = ["sh", "-c", *words] if form == "CMD-SHELL" else words
    while not (result := await box.run(probe, timeout=check["timeout"] or _DOCKERS_SECONDS)).ok:
        if time.monotonic() > deadline:
            raise ImageError(f"the image never turned healthy: {(result.stderr or result.stdout).strip()}")
        await asyncio.sleep(_PROBE_PAUSE_SECONDS)
