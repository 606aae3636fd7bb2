"""Rollcage's tasks, served by HUD's own control channel."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import hud
from hud.capabilities import Capability

from .._episodes import AsyncEpisode
from .._errors import Error
from .._results import Json
from .._run_results import ToolResult
from .._runs import AsyncRun
from .._transitions import SEEDS, Targets, list_targets, refuse_early_end
from ._tools import serve_tools

_NAME = "rollcage"


def _write_prompt(episode: AsyncEpisode) -> str | list[Json]:
    text = "\n\n".join(part for part in (episode.system_prompt, episode.instruction) if part)
    images = [
        {"type": "image", "data": image["base64"], "mimeType": image["mime_type"]} for image in episode.images
    ]
    return [{"role": "user", "content": [{"type": "text", "text": text}, *images]}] if images else text


class _Stage:
    """A HUD environment. Its tools' calls do not say whose they are, so it has one episode at a time."""

    def __init__(self, run: AsyncRun, ttl: float) -> None:
        self.environment = hud.Environment(_NAME)
        self._run = run
        self._ttl = ttl
        self._episode: AsyncEpisode | None = None
        self._last_use = 0.0
        self._turn = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._serving: asyncio.Task[None] | None = None
        self.environment.initialize(self._start_tools)
        self.environment.shutdown(self._stop_tools)

    async def _serve_tools(self, url: asyncio.Future[str]) -> None:
        """In a task of its own, since HUD may stop an environment from another task than started it."""
        async with serve_tools(lambda: self._episode.tools if self._episode else [], self._call) as address:
            url.set_result(address)
            await self._stopping.wait()

    async def _start_tools(self) -> None:
        url: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._stopping.clear()
        self._serving = asyncio.create_task(self._serve_tools(url))
        await asyncio.wait((url, self._serving), return_when=asyncio.FIRST_COMPLETED)
        if not url.done():
            await self._serving
        self.environment.add_capability(Capability.mcp(url=url.result()))

    async def _stop_tools(self) -> None:
        self._stopping.set()
        if self._serving:
            await self._serving

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        async with self._turn:
            if not self._episode or self._episode.outcome:
                raise Error("the episode has ended, so give your answer")
            try:
                return await self._episode.call(name, arguments)
            finally:
                self._last_use = time.monotonic()

    async def _begin(self, task: str, seed: int) -> AsyncEpisode:
        async with self._turn:
            if self._episode and time.monotonic() < self._last_use + self._ttl:
                raise Error("this environment plays one episode at a time; TaskRuntime makes one for each")
            self._episode = await self._run.start(task, seed=seed % SEEDS, ttl=self._ttl)
            self._last_use = time.monotonic()
            return self._episode

    def add_task(self, name: str) -> None:
        async def play(seed: int = 0) -> AsyncGenerator[Any, Any]:
            episode = await self._begin(name, seed)
            try:
                refuse_early_end(episode.outcome)
                answer = yield _write_prompt(episode)
                async with self._turn:
                    outcome = await episode.finish(None if answer is None else str(answer))
                # An exception is an error on HUD's wire, whereas `isError` would still come with a score.
                yield {"score": outcome.require_reward(), "info": outcome.details}
            finally:
                if self._episode is episode:
                    self._episode = None
                await episode.cancel()

        self.environment.template(id=name)(play)


class TaskRuntime:
    """A provider for the tasks of `target`, with `options` as for rollcage.Run. Use it with `async with`.

    Each rollout gets an environment of its own. An episode is cancelled after `ttl` seconds with no call.
    """

    def __init__(self, target: Targets, *, ttl: float = 600, **options: Any) -> None:
        self._run = AsyncRun(*list_targets(target), **options)
        self._ttl = ttl
        self._users = 0
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> TaskRuntime:
        """Taskset.run() enters it too, so the last to leave closes the run."""
        async with self._opening:
            await self._run
            self._users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._opening:
            self._users -= 1
            if not self._users:
                await self._run.close()

    async def taskset(self, *, seed: int = 0) -> hud.Taskset:
        """Every task. The rollouts of a group share the seed."""
        async with self:
            names = [task.name for task in await self._run.tasks()]
        return hud.Taskset(_NAME, [hud.Task(env=_NAME, id=name, args={"seed": seed}) for name in names])

    @contextlib.asynccontextmanager
    async def __call__(self, task: hud.Task) -> AsyncIterator[hud.Runtime]:
        async with self:
            stage = _Stage(self._run, self._ttl)
            stage.add_task(task.id)
            async with hud.LocalRuntime(stage.environment)(task) as runtime:
                yield runtime


def make_environment(target: Targets, *, ttl: float = 600, **options: Any) -> hud.Environment:
    """One environment with all the tasks, which plays an episode at a time:
    `hud serve rollcage.hud:make_environment --arg target=TARGET`."""
    run = AsyncRun(*list_targets(target), **options)
    stage = _Stage(run, float(ttl))

    async def add_tasks() -> None:
        for task in await (await run).tasks():
            if task.name not in stage.environment.tasks:
                stage.add_task(task.name)

    stage.environment.initialize(add_tasks)
    stage.environment.shutdown(run.close)
    return stage.environment
