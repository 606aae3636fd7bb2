"""Runs commands and moves files in the model's sandbox, for the package. A connection has one request."""

import asyncio
import base64
import contextlib
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any

from links import LONGEST_MESSAGE, WORK_PORT, Reader, Writer

Json = dict[str, Any]
OUTPUT_KEPT = 1 << 24


async def spawn(request: Json, output: IO[bytes], errors: IO[bytes]) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *request["argv"],
        env=os.environ | request["env"],
        cwd=request["workdir"],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=errors,
        start_new_session=True,
    )


def read_end(file: IO[bytes]) -> str:
    file.seek(max(0, os.fstat(file.fileno()).st_size - OUTPUT_KEPT))
    return file.read(OUTPUT_KEPT).decode(errors="replace")


async def run(request: Json) -> Json:
    # Files, unlike pipes, do not make it wait for what the command leaves in the background.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = await spawn(request, output, errors)
        except OSError as error:
            return {"exit_code": 127, "stdout": "", "stderr": str(error)}
        try:
            status = await process.wait()
        except asyncio.CancelledError:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        return {"exit_code": status, "stdout": read_end(output), "stderr": read_end(errors)}


async def background(request: Json) -> Json:
    with Path(request["workdir"], request["path"]).open("wb") as log:
        await spawn(request, log, log)
    return {}


async def read(request: Json) -> Json:
    # Opening a pipe must not stop this server.
    descriptor = os.open(Path(request["workdir"], request["path"]), os.O_RDONLY | os.O_NONBLOCK)
    with open(descriptor, "rb") as file:
        return {"data": base64.b64encode(file.read(request["size"]) or b"").decode()}


async def write(request: Json) -> Json:
    path = Path(request["workdir"], request["path"])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(base64.b64decode(request["data"]))
    return {}


async def prepare(request: Json) -> Json:
    Path(request["workdir"]).mkdir(parents=True, exist_ok=True)
    return {}


OPERATIONS = {operation.__name__: operation for operation in (run, background, read, write, prepare)}


async def answer(reader: Reader, writer: Writer) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
        request = json.loads(await reader.readline())
        operation = asyncio.create_task(OPERATIONS[request["operation"]](request))
        leaving = asyncio.create_task(reader.read(1))
        leaving.add_done_callback(lambda _: operation.cancel())
        try:
            reply = await operation
        except (OSError, ValueError) as error:
            reply = {"error": str(error)}
        writer.write(json.dumps(reply).encode() + b"\n")


async def main() -> None:
    server = await asyncio.start_server(answer, "0.0.0.0", WORK_PORT, limit=LONGEST_MESSAGE)
    Path("/opt/hub/ready").touch()
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
