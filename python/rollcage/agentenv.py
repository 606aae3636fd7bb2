"""Rollcage's sandboxes for AgentEnv: `agent-env run BUNDLE --sandbox rollcage`."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import logging
import shutil
import tarfile
import tempfile
import threading
import urllib.request
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NoReturn, TypeVar

from agent_env.config import ConfigError, get_config
from agent_env.providers.sandbox_providers.sandbox import NetworkPolicy, Sandbox, VmSandbox
from agent_env.providers.sandbox_providers.sandbox_provider import (
    Accepts,
    SandboxNotFoundError,
    SandboxProvider,
    apply_default_attribution,
)

from . import _harbor_images
from ._client import AsyncClient
from ._errors import NoSuchSandboxError, NotFoundError, TimedOutError
from ._forwarding import forwarding
from ._image_servers import ImageServer
from ._options import Network
from ._results import Json
from ._sandbox import AsyncSandbox

if TYPE_CHECKING:
    from agent_env.artifact import DockerImageArtifact

__all__ = ["RollcageProvider"]

T = TypeVar("T")

_SETTINGS = {"image": str, "public_ports": bool, "token": str, "url": str}
_LABEL = "agent-env"
_ROOT = "0"
_DOWNLOAD_SECONDS = 120
_EARLY_EXIT_SECONDS = 5

# AgentEnv makes a provider for each step, so these belong to the process.
_forwarded: dict[str, tuple[dict[int, str], contextlib.AsyncExitStack]] = {}
_prepared: dict[str, Json] = {}


@functools.cache
def _forwarding_loop() -> asyncio.AbstractEventLoop:
    """A loop of its own, since a step may block AgentEnv's while it calls a sandbox's URL."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="rollcage-ports", daemon=True).start()
    return loop


async def _aside(job: Awaitable[T]) -> T:
    async def run() -> T:
        return await job

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), _forwarding_loop()))


async def _forward(box: AsyncSandbox, ports: Sequence[int]) -> dict[int, str]:
    urls, listeners = _forwarded.setdefault(box.id, ({}, contextlib.AsyncExitStack()))
    for port in set(ports) - urls.keys():
        outer_port = await _aside(listeners.enter_async_context(forwarding(box, port)))
        urls.setdefault(port, f"http://127.0.0.1:{outer_port}")
    return dict(urls)


async def _destroy(box: AsyncSandbox) -> None:
    await _stop_forwarding(box.id)
    await box.destroy()


async def _stop_forwarding(sandbox_id: str) -> None:
    if found := _forwarded.pop(sandbox_id, None):
        await _aside(found[1].aclose())


@dataclass(frozen=True)
class _Output:
    data: bytes

    async def read(self) -> bytes:
        return self.data


@dataclass(frozen=True)
class _Ended:
    stdout: _Output
    stderr: _Output
    status: int

    async def wait(self) -> int:
        return self.status


def _network(policy: NetworkPolicy) -> Network:
    if not policy.restricts_egress:
        return "open"
    return [*policy.allow_hosts, *policy.allow_cidrs] or "none"


def _open_object(url: str) -> contextlib.closing[IO[bytes]]:
    return contextlib.closing(get_config().get_object_store_at(url).open(url))


def _open_url(url: str) -> contextlib.closing[IO[bytes]]:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError(f"{url!r} is no HTTP URL")
    return contextlib.closing(urllib.request.urlopen(url, timeout=_DOWNLOAD_SECONDS))


class _Container(Sandbox):
    type = "rollcage"

    def __init__(self, box: AsyncSandbox, record: Json, urls: dict[int, str]) -> None:
        self._box = box
        self.sandbox_id = box.id
        self.mode = record["mode"]
        self.network_policy = NetworkPolicy.from_dict(record["policy"])
        self.tunnel_urls = urls
        self.vnc_url = None
        self.platform = None

    async def terminate(self) -> None:
        await _destroy(self._box)

    async def exec(self, *command: str) -> _Ended:
        """As root. A lost sandbox raises, since any status would pass for the command's own failure."""
        words = command[1:] if command[0] == "sudo" else command
        streams = {"stdout": bytearray(), "stderr": bytearray()}
        try:
            async with self._box.stream(words, user=_ROOT) as output:
                async for piece in output:
                    streams[piece.stream] += piece.data
        except NotFoundError as error:
            return _Ended(_Output(b""), _Output(str(error).encode()), 127)
        return _Ended(
            _Output(bytes(streams["stdout"])), _Output(bytes(streams["stderr"])), output.ending.status
        )

    async def _write_from(
        self, opener: Callable[[str], contextlib.closing[IO[bytes]]], url: str, path: str
    ) -> None:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")

            def download() -> None:
                with opener(url) as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target)
                copy.chmod(0o644)

            await asyncio.to_thread(download)
            await self._box.files.upload(copy, path, user=_ROOT)

    async def write_file_from_object(self, object_url: str, destination_path: str) -> None:
        await self._write_from(_open_object, object_url, destination_path)

    async def write_file_from_url(self, url: str, destination_path: str) -> None:
        await self._write_from(_open_url, url, destination_path)

    async def write_file_from_text(self, content: str, destination_path: str) -> None:
        await self._box.files.write(destination_path, content, user=_ROOT)


class _Machine(_Container, VmSandbox):
    """What AgentEnv calls a VM, without the Docker that it expects there."""

    async def load_object_file(self, object_url: str, destination_path: str) -> None:
        await self._write_from(_open_object, object_url, destination_path)

    async def write_host_file(self, data: bytes, vm_path: str) -> None:
        await self._box.files.write(vm_path, data, user=_ROOT)

    async def _refuse_docker(self, *_: object, **__: object) -> NoReturn:
        raise RuntimeError(
            "a Rollcage sandbox has no Docker, and so no gateway: give each env "
            '`env_provider_type = "server"`, or run the bundle with `rollcage run`'
        )

    load_docker_images = pull_images = build_images = setup_vm_for_gateway = _refuse_docker
    # Here, these would write into a container.
    write_file_from_object = write_file_from_url = write_file_from_text = _refuse_docker


def _unpack(url: str, folder: str) -> None:
    with _open_object(url) as source, tarfile.open(fileobj=source, mode="r|*") as archive:
        archive.extractall(folder, filter="data")


def _ignore(**options: object) -> None:
    for name, value in options.items():
        if value:
            logging.getLogger("rollcage").warning("the provider rollcage ignores %s=%r", name, value)


class RollcageProvider(SandboxProvider):
    """Its settings are the table `[sandbox.providers.rollcage.config]`."""

    # It is not declared ON_THIS_MACHINE, by which AgentEnv means this machine's Docker.
    CONTAINER_ACCEPTS = SANDBOX_ACCEPTS = Accepts.NAME_OR_CONTEXT

    def __init__(self, **settings: Any) -> None:
        for key, value in settings.items():
            if key not in _SETTINGS:
                raise ConfigError(
                    f"the provider rollcage has no setting {key!r}; it has {', '.join(_SETTINGS)}"
                )
            if not isinstance(value, _SETTINGS[key]):
                raise ConfigError(f"the provider rollcage's {key} must be a {_SETTINGS[key].__name__}")
        self._client = AsyncClient(settings.get("url"), token=settings.get("token"))
        self._machine_image: str = settings.get("image", "host")
        self._public_ports: bool = settings.get("public_ports", False)

    @classmethod
    def supports_network_policy(cls, policy: NetworkPolicy) -> bool:
        return True

    @classmethod
    def shares_network_with(cls, sandbox_type: str | None) -> bool:
        return False

    async def prepare_image(self, image: DockerImageArtifact, *, attribution: object = None) -> None:
        if not (image.buildable and image.by_name_problem(on_this_machine=False)):
            _prepared[image.image_name] = await _harbor_images.fetch(image.pinned_name)
            return
        with tempfile.TemporaryDirectory() as folder:
            await asyncio.to_thread(_unpack, image.build_context_object_url, folder)
            dockerfile = Path(folder, image.dockerfile_path).resolve()
            if not dockerfile.is_relative_to(Path(folder).resolve()):
                raise ValueError(f"the Dockerfile {image.dockerfile_path!r} lies outside its build context")
            _prepared[image.image_name] = await _harbor_images.build(Path(folder), "--file", str(dockerfile))

    async def _create(
        self,
        mode: str,
        image: str,
        ports: Sequence[int],
        *,
        env: Mapping[str, str] | None = None,
        cpu: float = 1.0,
        memory: int = 8192,
        disk_size_gb: float = 10,
        timeout: float = 7200,
        attribution: Mapping[str, str] | None = None,
        network_policy: NetworkPolicy | None = None,
        **others: object,
    ) -> tuple[AsyncSandbox, Json]:
        """The record is what `get_sandbox` needs in another process."""
        _ignore(**others)
        policy = self.effective_network_policy(network_policy)
        record = {"version": 1, "mode": mode, "ports": list(ports), "policy": policy.to_dict()}
        box = await AsyncSandbox(
            image,
            client=self._client,
            env=env,
            cpus=cpu,
            memory=int(memory) << 20,
            disk=int(disk_size_gb * (1 << 30)),
            ttl=timeout,
            network=_network(policy),
            public_ports=self._public_ports,
            labels={**apply_default_attribution(attribution or {}), _LABEL: json.dumps(record)},
        )
        return box, record

    async def _describe(self, box: AsyncSandbox, record: Json) -> _Container:
        if self._public_ports:
            urls = {port: box.port(port).public_url for port in record["ports"]}
        else:
            urls = await _forward(box, record["ports"])
        return (_Machine if record["mode"] == "vm" else _Container)(box, record, urls)

    async def create_vm(
        self,
        *,
        image: str | None = None,
        exposed_ports: Sequence[int] | None = None,
        setup_for_gateway: bool = True,
        **terms: Any,
    ) -> _Container:
        name = (await _harbor_images.fetch(image))["name"] if image else self._machine_image
        box, record = await self._create("vm", name, exposed_ports or [], **terms)
        async with contextlib.AsyncExitStack() as undo:
            undo.push_async_callback(_destroy, box)
            machine = await self._describe(box, record)
            undo.pop_all()
        return machine

    async def create_container(
        self, *, image_name: str, port: int, private_network: bool = False, **terms: Any
    ) -> _Container:
        if private_network:
            raise ValueError("the provider rollcage has no private network for containers to share")
        image = _prepared.get(image_name) or await _harbor_images.fetch(image_name)
        if not (command := image["entrypoint"] + image["cmd"]):
            raise ValueError(f"the image {image_name} has no ENTRYPOINT and no CMD")
        box, record = await self._create("container", image["name"], [port], **terms)
        async with contextlib.AsyncExitStack() as undo:
            undo.push_async_callback(_destroy, box)
            # AgentEnv does its own waiting. This is to tell at once, and in its words, of one that exits.
            with contextlib.suppress(TimedOutError):
                await ImageServer(box, await box.start(command), port).wait_until_ready(_EARLY_EXIT_SECONDS)
            container = await self._describe(box, record)
            undo.pop_all()
        return container

    create_sandbox = create_container

    async def get_sandbox(self, sandbox_id: str) -> _Container:
        try:
            box = await AsyncSandbox.connect(sandbox_id, client=self._client)
            labels = (await box.info()).labels
        except NoSuchSandboxError as error:
            await _stop_forwarding(sandbox_id)
            raise SandboxNotFoundError(str(error)) from None
        if _LABEL not in labels:
            raise SandboxNotFoundError(f"the sandbox {sandbox_id} is not one of AgentEnv's")
        return await self._describe(box, json.loads(labels[_LABEL]))
