"""Rollcage's tasks for verifiers and prime-rl. A package from `rollcage export verifiers` is made of these.

verifiers calls the model and keeps the trace. The tools and the grade are a stepped episode's.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import openai
import verifiers.v1 as vf
from verifiers.v1 import errors
from verifiers.v1.harnesses.utils.compaction import is_context_overflow

from ._chat_turns import (
    TTL_SECONDS,
    chat_tools,
    close_shared_runs,
    list_tasks,
    opening_messages,
    reply_messages,
    shared_run,
)
from ._episodes import AsyncEpisode
from ._errors import BadRequestError, EpisodeError, Error, NotFoundError

__all__ = ["BundleEnv", "BundleHarness", "BundleTask", "BundleTaskset"]

_BY_FAULT = {"task": errors.TaskError, "model": errors.ProviderError}
_episodes: dict[str, AsyncEpisode] = {}
"""By the ids of their traces."""


@contextlib.contextmanager
def _as_verifiers_errors() -> Iterator[None]:
    """A trace with one of these is left out of training."""
    try:
        yield
    except EpisodeError as error:
        fault = "task" if error.outcome.status == "unscored" else error.outcome.fault
        raise _BY_FAULT.get(fault or "", errors.SandboxError)(str(error)) from error
    except (BadRequestError, NotFoundError) as error:
        raise errors.TaskError(str(error)) from error
    except Error as error:
        raise errors.SandboxError(str(error)) from error


@functools.cache
def _unpack(archive: Path) -> Path:
    """Into the user's cache, where several workers may be doing the same."""
    digest = hashlib.sha256()
    with archive.open("rb") as file:
        for piece in iter(lambda: file.read(1 << 20), b""):
            digest.update(piece)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rollcage", "exported")
    folder = cache / digest.hexdigest()[:32]
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft, tarfile.open(archive) as tar:
            # It is as trusted as the code that came with it, and a task's links may lead anywhere.
            tar.extraction_filter = lambda member, _: member
            tar.extractall(Path(draft, "whole"))
            try:
                Path(draft, "whole").rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return folder


class BundleTaskConfig(vf.TaskConfig):
    flags: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Flags of `rollcage run`, with _ for -, such as `reward_key` or `network`."""
    seed: int = 0
    """Of every episode, so that the rollouts of a group start alike."""


class BundleTask(vf.Task[vf.TaskData, vf.State, BundleTaskConfig]):
    archive: ClassVar[Path]
    """Holds the bundle, and the rows that came with it."""

    @classmethod
    def run_arguments(cls, config: BundleTaskConfig) -> tuple[list[Path], dict[str, Any]]:
        folder = _unpack(cls.archive)
        data = next((folder / "data").iterdir(), None)
        return list((folder / "bundle").iterdir()), {"data": data} | config.flags

    async def setup(self, trace: vf.Trace) -> None:
        if not isinstance(trace.agent.config.harness, BundleHarnessConfig):
            # Its shell would be on this machine, and not in the task's sandbox.
            raise errors.HarnessError("these tasks need their own harness; leave `harness` unset")
        with _as_verifiers_errors():
            run = await shared_run(*self.run_arguments(self.config))
            episode = await run.start(self.data.name, seed=self.config.seed, ttl=TTL_SECONDS)
            _episodes[trace.id] = episode
            trace.info["rollcage"] = {"run": run.id, "episode": episode.id}
            if episode.outcome:
                episode.outcome.require_reward()

    @vf.reward  # type: ignore[untyped-decorator]
    async def rollcage(self, trace: vf.Trace) -> float:
        if trace.id not in _episodes:
            raise errors.SandboxError("the episode did not start in time")
        with _as_verifiers_errors():
            # If one of verifiers' limits stopped the model, its work is graded as it stands.
            outcome = await _episodes[trace.id].finish()
            trace.info["rollcage"] = outcome.details
            return outcome.require_reward()


class BundleTasksetConfig(vf.TasksetConfig):
    task: BundleTaskConfig = BundleTaskConfig()


TaskType = TypeVar("TaskType", bound=BundleTask)


class BundleTaskset(vf.Taskset[TaskType, BundleTasksetConfig]):
    @classmethod
    def task_type(cls) -> type[BundleTask]:
        [base] = cls.__orig_bases__
        task_type: type[BundleTask] = base.__args__[0]
        return task_type

    def load(self) -> Iterator[BundleTask]:
        task_type = self.task_type()
        for task in list_tasks(*task_type.run_arguments(self.config.task)):
            # The model gets its instruction from the episode, which may only write it as it starts.
            data = vf.TaskData(id=task.name, name=task.name, prompt=task.instruction or "")
            yield task_type(data, self.config.task)


class BundleHarnessConfig(vf.HarnessConfig):
    pass


class BundleHarness(vf.Harness[BundleHarnessConfig]):
    """A loop in verifiers' own process. Nothing that the model writes runs there."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        episode = _episodes[trace.id]
        messages = opening_messages(episode, shows_images=True)
        if data.system_prompt:
            texts = [data.system_prompt, *(message["content"] for message in messages[:-1])]
            messages[:-1] = [{"role": "system", "content": "\n\n".join(texts)}]
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            try:
                with _as_verifiers_errors():
                    while not episode.outcome:
                        await self._take_turn(client, ctx.model, episode, messages)
            except openai.APIStatusError as error:
                if not (trace.num_turns and is_context_overflow(error)):
                    raise
                trace.stop("context_length")
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")

    async def _take_turn(self, client: Any, model: str, episode: AsyncEpisode, messages: list[Any]) -> None:
        tools = chat_tools(episode) or openai.omit
        completion = await client.chat.completions.create(model=model, messages=messages, tools=tools)
        reply = completion.choices[0].message
        calls = reply.tool_calls or []
        messages.append(reply.model_dump(exclude_none=True))
        step = await episode.step([call.function.model_dump() for call in calls], text=reply.content)
        if not step.done:
            messages += reply_messages(episode, step, [call.id for call in calls], shows_images=True)

    async def cleanup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        if episode := _episodes.pop(trace.id, None):
            await episode.cancel()


class BundleEnvConfig(vf.EnvConfig):
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())
    """Its runtime is never used. verifiers' default would rent a machine for each rollout."""


class BundleEnv(vf.Env[BundleEnvConfig]):
    serving_count: ClassVar[int] = 0

    async def run(self, task: BundleTask, agents: vf.Agents) -> None:
        await agents.agent.run(task)

    async def start(self) -> None:
        BundleEnv.serving_count += 1

    async def stop(self) -> None:
        BundleEnv.serving_count -= 1
        if not BundleEnv.serving_count:
            await close_shared_runs()
