"""Keeps as many actors as the engine wants. Ray places them, starts them again, and scales up for the rest.

Each line on the engine's socket is {"name", "body"}. The engine says `begin` with the run, `want` with a
count, and `restart` or `release` with a server's number. It is told `connected`, `joined` and `left` as each
server starts and ends, and `failed` before an early end.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os
import socket
from dataclasses import dataclass
from typing import Any

import ray
from ray._raylet import IMPLICIT_RESOURCE_PREFIX
from ray.exceptions import RayError

from .._results import Json
from ._actor import make_actor_class
from ._files import pack

# So little that it keeps nothing else off a node, while a head with no CPUs gets no episodes.
_USUAL_RESOURCES = {"CPU": 0.01}
_CONNECT_SECONDS = 10
_LOOK_SECONDS = 10
_ANSWER_SECONDS = 60
_STOP_SECONDS = 10
_RESTART_SECONDS = 1


def _tell(channel: socket.socket, name: str, **body: object) -> None:
    with contextlib.suppress(OSError):
        channel.sendall(json.dumps({"name": name, "body": body}).encode() + b"\n")


@dataclass(eq=False)
class _Slot:
    actor: Any
    task: asyncio.Task[None] | None = None
    number: int | None = None
    """Of its server, while it has one."""
    has_failed: bool = False
    """In a way that Ray does not start it again."""


class _Bridge:
    def __init__(self, channel: socket.socket, order: Json, files: bytes) -> None:
        self._channel = channel
        self._files = ray.put(files)
        variables = order["variables"] | {"ROLLCAGE_TOKEN": order["token"]}
        self._start = {"sandbox": order["sandbox"], "config": order["config"], "variables": variables}
        given = (entry.rpartition("=") for entry in order["resources"])
        self._resources = _USUAL_RESOURCES | {name: float(amount) for name, _, amount in given}
        custom = dict(self._resources)
        self._actors = ray.remote(make_actor_class()).options(
            num_cpus=custom.pop("CPU"),
            num_gpus=custom.pop("GPU", 0),
            memory=custom.pop("memory", 0),
            # Each node has 1 of any such resource. It is how Ray Serve keeps to a replica for each node.
            resources=custom | {f"{IMPLICIT_RESOURCE_PREFIX}rollcage-{order['run']}": 1},
            max_restarts=-1,
            max_concurrency=3,
        )
        self._slots: list[_Slot] = []
        self._releases: set[asyncio.Task[None]] = set()
        self._numbers = itertools.count()
        self._wanted = 0
        self._fitting_nodes = sum(
            node["Alive"] and all(node["Resources"].get(n, 0) >= need for n, need in self._resources.items())
            for node in ray.nodes()
        )

    def _announce(self, slot: _Slot, **facts: str) -> None:
        slot.number = next(self._numbers)
        _tell(self._channel, "joined", number=slot.number, nodes=self._fitting_nodes, **facts)

    async def _hold(self, slot: _Slot) -> None:
        while True:
            try:
                # This waits for as long as Ray has no node for the actor, at first and after a loss.
                facts = await slot.actor.start.options(max_task_retries=-1).remote(self._start, self._files)
            except RayError as error:
                slot.has_failed = True
                cause = str(error).strip().rpartition("\n")[2]
                self._announce(slot, error=f"its actor failed: {cause}")
                return
            self._announce(slot, **facts)
            with contextlib.suppress(RayError):
                await slot.actor.wait.remote()
            _tell(self._channel, "left", number=slot.number)
            slot.number = None
            await asyncio.sleep(_RESTART_SECONDS)

    async def _end(self, slot: _Slot) -> None:
        if slot.number is not None:
            with contextlib.suppress(RayError, asyncio.TimeoutError):
                await asyncio.wait_for(slot.actor.stop.remote(), _STOP_SECONDS)
        ray.kill(slot.actor)

    def _release(self, slot: _Slot) -> None:
        assert slot.task
        slot.task.cancel()
        self._slots.remove(slot)
        release = asyncio.create_task(self._end(slot))
        self._releases.add(release)
        release.add_done_callback(self._releases.discard)

    def hear(self, name: str, body: Json) -> None:
        named = [slot for slot in self._slots if name != "want" and slot.number == body["number"]]
        if name == "want":
            self._wanted = body["count"]
        elif name == "restart" and named and not named[0].has_failed:
            named[0].actor.stop.remote()
        elif named:
            self._release(named[0])
        # The engine chooses which of its servers to release. The last actors are the likeliest to be pending.
        for slot in reversed(self._slots):
            if len(self._slots) > self._wanted and slot.number is None:
                self._release(slot)
        while len(self._slots) < self._wanted:
            slot = _Slot(self._actors.remote())
            slot.task = asyncio.create_task(self._hold(slot))
            self._slots.append(slot)

    async def close(self) -> None:
        for slot in list(self._slots):
            self._release(slot)
        await asyncio.gather(*self._releases)


def _ask_ray() -> None:
    """One question for this node, and one for the head."""
    ray.put(None)
    ray.nodes()


async def _watch_ray(channel: socket.socket) -> None:
    """A client of a cluster that has been replaced waits for ever. The engine starts another."""
    try:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await asyncio.wait_for(asyncio.to_thread(_ask_ray), _ANSWER_SECONDS)
    except Exception as error:
        _tell(channel, "failed", message=f"Ray has stopped answering: {error!r:.500}")
        os._exit(1)


def _connect(address: str) -> None:
    """Ray would keep trying a wrong address for minutes."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if address != "auto":
        if not (host and port.isdigit()):
            raise ValueError("write HOST:PORT, or auto")
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    ray.init(address, log_to_driver=False, configure_logging=False)


def main(channel: socket.socket) -> None:
    lines = channel.makefile("rb")
    order = json.loads(lines.readline())["body"]
    try:
        files = pack(order["paths"], order["copy_size"])
    except (OSError, ValueError) as error:
        return _tell(channel, "failed", message=f"cannot copy the run's files to the cluster: {error}")
    try:
        _connect(order["address"])
    except (OSError, OverflowError, RayError, RuntimeError, ValueError) as error:
        return _tell(channel, "failed", message=f"cannot use Ray at {order['address']}: {error}")
    _tell(channel, "connected")

    async def follow() -> None:
        bridge = _Bridge(channel, order, files)
        watch = asyncio.create_task(_watch_ray(channel))
        with contextlib.suppress(ConnectionError):
            while line := await asyncio.to_thread(lines.readline):
                bridge.hear(**json.loads(line))
        await bridge.close()
        watch.cancel()

    asyncio.run(follow())
