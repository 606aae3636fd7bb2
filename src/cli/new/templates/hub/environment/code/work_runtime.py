"""The sandbox `work`, as a runtime of verifiers 0.4."""

import asyncio
import base64
import contextlib
import hashlib
import importlib.metadata
import json
import re
import sys
import tomllib
from typing import Any, ClassVar
from urllib.parse import urlsplit

from links import LONGEST_MESSAGE, WORK_PORT, publish
from packaging.requirements import Requirement
from verifiers.v1.errors import SandboxError
from verifiers.v1.runtimes import DockerRuntimeInfo, ProgramResult, Runtime

LARGEST_FILE = LONGEST_MESSAGE // 2
SCRIPT_HEADER = re.compile(r"^# /// script$(.*?)^# ///$", re.MULTILINE | re.DOTALL)


def is_installed(requirement: Requirement) -> bool:
    if requirement.marker and not requirement.marker.evaluate():
        return True
    try:
        version = importlib.metadata.version(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return False
    return bool(requirement.specifier.contains(version, prereleases=True))


def missing_dependencies(script: str) -> list[str]:
    header = SCRIPT_HEADER.search(script)
    table = tomllib.loads(re.sub(r"(?m)^# ?", "", header[1])) if header else {}
    return [wanted for wanted in table.get("dependencies", []) if not is_installed(Requirement(wanted))]


class WorkRuntime(Runtime):
    """There is one such sandbox in an episode, so what is known of it belongs to the class."""

    agent_left: ClassVar[asyncio.Event]
    is_taken: ClassVar[bool] = False
    is_broken: ClassVar[bool] = False
    """Its server has stopped answering."""

    def __init__(self, config: Any, name: str | None = None) -> None:
        super().__init__(name)
        self.config = config
        self.workdir = getattr(config, "workdir", None) or "/app"
        self.info = DockerRuntimeInfo(id="/tmp")  # verifiers makes it a tool server's TMPDIR.

    @property
    def type(self) -> str:
        """For any other, verifiers would install a tool server's packages, which the image has already."""
        return "subprocess"

    async def ask(self, operation: str, **request: Any) -> dict[str, Any]:
        if WorkRuntime.is_broken:
            raise SandboxError("the sandbox `work` no longer answers")
        request |= {"operation": operation, "workdir": self.workdir}
        try:
            reader, writer = await asyncio.open_connection("work", WORK_PORT, limit=LONGEST_MESSAGE)
            with contextlib.closing(writer):
                writer.write(json.dumps(request).encode() + b"\n")
                reply = dict(json.loads(await reader.readline()))
        except (OSError, ValueError, TypeError) as error:
            WorkRuntime.is_broken = True
            raise SandboxError("the sandbox `work` does not answer") from error
        if "error" in reply:
            raise SandboxError(f"{operation}: {reply['error']}")
        return reply

    async def start(self) -> None:
        if WorkRuntime.is_taken:
            raise SandboxError("the package asks for a second runtime, and an episode has only one")
        WorkRuntime.is_taken = True
        await self.ask("prepare")

    async def run(self, argv: list[str], env: dict[str, str]) -> ProgramResult:
        return ProgramResult(**await self.ask("run", argv=argv, env=self.process_env(env)))

    async def run_program(self, argv: list[str], env: dict[str, str]) -> ProgramResult:
        """The harness's own program, which ends with the agent."""
        program = asyncio.create_task(self.run(argv, env))
        leaving = asyncio.create_task(self.agent_left.wait())
        try:
            await asyncio.wait((program, leaving), return_when=asyncio.FIRST_COMPLETED)
            return program.result() if program.done() else ProgramResult(137, "", "the agent was ended")
        finally:
            program.cancel()
            leaving.cancel()

    async def run_background(self, argv: list[str], env: dict[str, str], log: str) -> None:
        await self.ask("background", argv=argv, env=self.process_env(env), path=log)

    async def _read(self, path: str, max_bytes: int | None = None) -> bytes:
        size = LARGEST_FILE + 1 if max_bytes is None else min(max_bytes, LARGEST_FILE + 1)
        data = base64.b64decode((await self.ask("read", path=path, size=size))["data"])
        if len(data) > LARGEST_FILE:
            raise SandboxError(f"{path} has more than {LARGEST_FILE} bytes")
        return data

    async def write(self, path: str, data: bytes) -> None:
        await self.ask("write", path=path, data=base64.b64encode(data).decode())

    async def prepare_uv_script(
        self, script: str | bytes, env: dict[str, str] | None = None, *, activate: bool = True
    ) -> list[str]:
        """Scripts get the image's packages, since an episode has no network to fetch their own."""
        data = script.encode() if isinstance(script, str) else script
        if missing := missing_dependencies(data.decode()):
            raise SandboxError(f"a script needs {', '.join(missing)}: install that in environment/Dockerfile")
        path = f"{self.scripts_dir}/{hashlib.sha256(data).hexdigest()}.py"
        await self.write(path, data)
        return [sys.executable, path]

    def host_url(self, url: str) -> str:
        parts = urlsplit(url)
        if parts.hostname not in ("127.0.0.1", "localhost"):
            return url
        return parts._replace(netloc=f"package:{publish(parts.port or 80)}").geturl()
