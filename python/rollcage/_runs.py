"""A run that a server holds for a trainer."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, Literal

from ._api import Request, segment
from ._client import AsyncClient
from ._episodes import AsyncEpisode
from ._options import StrPath
from ._results import Json, read
from ._run_results import Group, RunInfo, TaskInfo, read_group
from ._sandbox import _api_of

_TERMS = frozenset(
    (
        "servers",
        "group_size",
        "parallel",
        "queue_size",
        "ready_size",
        "max_staleness",
        "max_replacements",
        "quarantine_after",
        "oversample",
        "drop_equal",
        "advantage",
        "version",
        "outage_seconds",
    )
)
_WAIT_SECONDS = 20.0
_BATCH = 256


def _absolute(path: StrPath) -> str:
    return os.path.abspath(path) if os.path.exists(path) else os.fspath(path)


def _write_agent(agent: str) -> str:
    kind, colon, file = agent.partition(":")
    return f"{kind}:{_absolute(file)}" if colon and kind in ("script", "command") else agent


def _write_flag(name: str, value: Any) -> list[str]:
    """As a command line would have it. The server's current folder is not this process's."""
    if name == "cast":
        pairs = value.items() if isinstance(value, Mapping) else (entry.split("=", 1) for entry in value)
        return [f"cast={part}={_write_agent(agent)}" for part, agent in pairs]
    if isinstance(value, list | tuple):
        return [entry for item in value for entry in _write_flag(name, item)]
    if name == "agent":
        value = _write_agent(value)
    elif name == "data":
        value = _absolute(value)
    text = json.dumps(value) if isinstance(value, bool | Mapping) else str(value)
    return [f"{name.rstrip('_').replace('_', '-')}={text}"]


class AsyncRun:
    """Episodes of the tasks in `targets`, which are as for `rollcage run`.

    With an `agent`, such as "model:NAME", submit() groups and take() them as they finish. Without one,
    start() episodes and take their turns yourself.

    `options` are a run's terms (`servers`, `group_size`, `max_staleness` and the rest in docs/rollouts.md)
    and the flags of `rollcage run`, with _ for -: `tokens=True, max_turns=8`. A run with a `name` is taken up
    again by whoever opens that name. `async with` opens it and closes it, and `await` only opens it. With
    `cluster`, the address of a Ray cluster, its episodes are played there (docs/cluster.md).
    """

    def __init__(
        self,
        *targets: StrPath,
        agent: str = "step",
        name: str | None = None,
        cluster: str | None = None,
        client: AsyncClient | None = None,
        **options: Any,
    ) -> None:
        options["cluster"] = cluster
        given = {option: value for option, value in options.items() if value is not None}
        flags = {"agent": agent} | {flag: value for flag, value in given.items() if flag not in _TERMS}
        self._api = _api_of(client)
        self._wish = {term: value for term, value in given.items() if term in _TERMS}
        self._wish["targets"] = [_absolute(target) for target in targets]
        self._wish["name"] = name
        self._wish["flags"] = [entry for flag, value in flags.items() for entry in _write_flag(flag, value)]
        self._id: str | None = None
        self.position = 0
        """Of the last group taken. It starts at the last one acknowledged. Set it to go on from elsewhere."""

    async def __aenter__(self) -> AsyncRun:
        if not self._id:
            facts = await self._api.call(
                Request("POST", "/v1/runs", self._wish, is_idempotent=self._wish["name"] is not None)
            )
            self._id = facts["id"]
            self.position = facts["acknowledged"]
        return self

    def __await__(self) -> Generator[Any, None, AsyncRun]:
        return self.__aenter__().__await__()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<Run {self._id}>"

    @property
    def id(self) -> str:
        if not self._id:
            raise RuntimeError("the run is not open; await it, or use `async with`")
        return self._id

    @property
    def _path(self) -> str:
        return f"/v1/runs/{segment(self.id)}"

    async def _call(self, method: str, route: str = "", body: Json | None = None) -> Json:
        return await self._api.call(Request(method, self._path + route, body, is_idempotent=True))

    async def info(self) -> RunInfo:
        return read(RunInfo, await self._call("GET"))

    async def tasks(self) -> list[TaskInfo]:
        """In the targets' order."""
        return [read(TaskInfo, task) for task in await self._api.gather(f"{self._path}/tasks", "tasks")]

    async def submit(
        self,
        /,
        tasks: str | Iterable[str | Mapping[str, Any]],
        *,
        timeout: float | None = None,
        **shared: Any,
    ) -> list[str]:
        """Queues a group for each task, waiting while the queue is full, and returns the groups' keys.

        An item is a task's name, or a mapping with `task` and any of `key`, `size`, `seed`, `evaluation`,
        `from_` and `lineage`; `shared` gives those to all. A key that the run has seen is not queued again.
        If `timeout` seconds pass first, only the keys of those that were queued are returned.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        items = [{"task": task} if isinstance(task, str) else task for task in _listed(tasks)]
        wishes = [{"key": os.urandom(12).hex(), **shared, **item} for item in items]
        wishes = [{name.rstrip("_"): value for name, value in wish.items()} for wish in wishes]
        queued = 0
        while queued < len(wishes):
            batch = wishes[queued : queued + _BATCH]
            reply = await self._call("POST", "/groups", {"groups": batch, "wait": _left(deadline)})
            queued += reply["queued"]
            if reply["queued"] < len(batch) and not _left(deadline):
                break
        return [wish["key"] for wish in wishes[:queued]]

    async def take(self, count: int = 1, *, timeout: float | None = None) -> list[Group]:
        """The next `count` groups to finish. There are fewer if `timeout` seconds pass, or, with no timeout,
        if no submitted group is left."""
        deadline = None if timeout is None else time.monotonic() + timeout
        groups: list[Group] = []
        position = self.position
        while len(groups) < count:
            body = {"after": position, "limit": min(count - len(groups), _BATCH), "wait": _left(deadline)}
            reply = await self._call("POST", "/take", body | {"while_idle": timeout is not None})
            groups += map(read_group, reply["groups"])
            position = groups[-1].position if groups else position
            if not reply["groups"] and not (_left(deadline) if deadline else reply["unfinished"]):
                break
        self.position = position
        return groups

    def __aiter__(self) -> AsyncRun:
        return self

    async def __anext__(self) -> Group:
        for group in await self.take():
            return group
        raise StopAsyncIteration

    async def acknowledge(self, through: Group | int | None = None) -> None:
        """Stores that the groups up to this one are dealt with: by default, all that have been taken."""
        position = through.position if isinstance(through, Group) else through
        await self._call(
            "POST", "/acknowledge", {"position": self.position if position is None else position}
        )

    async def cancel(self, keys: Iterable[str] | None = None) -> None:
        """Cancels these unfinished groups, or all. Each still comes back, as `cancelled`."""
        await self._call("POST", "/cancel", {"keys": None if keys is None else list(keys)})

    async def pause(self, calls: Literal["finish", "abort", "leave"] = "finish") -> None:
        """Holds back new model calls. Those under way `finish` before it returns, or `abort` and are made
        again after resume(), or you `leave` them to a server that can pause them itself."""
        await self._call("POST", "/pause", {"calls": calls})

    async def resume(self, version: int | None = None) -> None:
        """Lets model calls go on, with this version of the policy."""
        await self._call("POST", "/resume", {"version": version})

    async def update(
        self,
        *,
        version: int | None = None,
        servers: Sequence[str] | None = None,
        parallel: int | None = None,
        release: Sequence[str] | None = None,
    ) -> None:
        """Changes what is given. `release` takes tasks out of quarantine."""
        await self._call(
            "PATCH", "", {"version": version, "servers": servers, "parallel": parallel, "release": release}
        )

    async def start(
        self,
        task: str | None = None,
        *,
        seed: int | None = None,
        ttl: float | None = None,
        from_: str | None = None,
    ) -> AsyncEpisode:
        """An episode at its first turn, or at the stored turn `from_` (EPISODE@TURN).

        With no `task`, the seed chooses one. It is cancelled after `ttl` (600) seconds with no step.
        """
        body = {"task": task, "seed": seed, "ttl": ttl, "from": from_}
        facts = await self._api.call(Request("POST", f"{self._path}/episodes", body))
        return AsyncEpisode(self._api, self._path, facts)

    async def close(self) -> None:
        """Stops its episodes. Unfinished groups stay stored, and go on when the run is next used."""
        if self._id:
            await self._call("DELETE")


def _listed(tasks: str | Iterable[str | Mapping[str, Any]]) -> Iterable[str | Mapping[str, Any]]:
    return [tasks] if isinstance(tasks, str) else tasks


def _left(deadline: float | None) -> float:
    """How long the next request may wait."""
    return _WAIT_SECONDS if deadline is None else max(0.0, min(_WAIT_SECONDS, deadline - time.monotonic()))
