"""OpenEnv both ways: create_app() serves tasks, and SandboxProvider runs OpenEnv's environments."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import random
import threading
from collections.abc import Coroutine, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from openenv.core import env_server
from openenv.core.containers.runtime import ContainerProvider
from openenv.core.env_server.types import EnvironmentMetadata

from ._blocking_runs import Episode, Run
from ._client import AsyncClient
from ._image_servers import ImageServer, serve_image
from ._options import Script, StrPath, Terms
from ._results import Json
from ._run_results import ToolResult
from ._transitions import SEEDS, Player

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["SandboxProvider", "TaskEnvironment", "TaskObservation", "create_app"]

T = TypeVar("T")
_ANSWER_SCHEMA = {"type": "object", "properties": {"answer": {"type": "string"}}}
_ERROR_TYPES = {"unknown_tool": "tool_not_found", "invalid_arguments": "invalid_args"}


class TaskObservation(env_server.Observation):
    """What a reset gives."""

    task: str
    instruction: str
    system_prompt: str | None
    images: list[Json]


def _answer_tool(episode: Episode) -> str:
    name = "submit_answer"
    while any(tool["name"] == name for tool in episode.tools):
        name += "_"
    return name


def _describe_failure(result: ToolResult) -> env_server.ToolError | None:
    error_type = _ERROR_TYPES.get(result.details.get("code", ""), "execution_error")
    return env_server.ToolError(error_type=error_type, message=result.text) if result.is_error else None


class TaskEnvironment(env_server.Environment):
    """One session on a run. An episode that has no reward raises, which its client gets as an error."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, run: Run, ttl: float | None = None) -> None:
        super().__init__()
        self._player = Player(run, ttl, {})

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, task: str | None = None
    ) -> TaskObservation:
        """With no `task`, the seed chooses one. `episode_id` is ignored: an episode has its own."""
        episode = self._player.start(task, random.randrange(SEEDS) if seed is None else seed)
        return TaskObservation(
            task=episode.task,
            instruction=episode.instruction,
            system_prompt=episode.system_prompt,
            images=episode.images,
        )

    def _list_tools(self) -> env_server.ListToolsObservation:
        episode = self._player.episode or self._player.start(None, random.randrange(SEEDS))
        description = "Gives your answer, and ends your work. Call it when you are done."
        answer = {"name": _answer_tool(episode), "description": description, "parameters": _ANSWER_SCHEMA}
        tools = [
            env_server.Tool(
                name=tool["name"], description=tool["description"], input_schema=tool["parameters"]
            )
            for tool in [*episode.tools, answer]
        ]
        return env_server.ListToolsObservation(tools=tools)

    def _call_tool(self, name: str, arguments: Json) -> env_server.CallToolObservation:
        episode = self._player.episode
        if episode and name == _answer_tool(episode):
            transition = self._player.step([], str(arguments.get("answer", "")))
        else:
            transition = self._player.step([{"name": name, "arguments": arguments}])
        step = transition.step
        result = step.results[0] if step.results else None
        metadata: Json = {"images": result.images} if result and result.images else {}
        if step.outcome:
            metadata |= {"truncated": transition.truncated, "outcome": step.outcome.details}
        return env_server.CallToolObservation(
            tool_name=name,
            result=result.text if result else step.message or "",
            error=result and _describe_failure(result),
            reward=transition.reward,
            done=step.done,
            metadata=metadata,
        )

    def step(self, action: Any, timeout_s: float | None = None, **_: Any) -> env_server.Observation:
        if isinstance(action, env_server.ListToolsAction):
            return self._list_tools()
        return self._call_tool(action.tool_name, action.arguments)

    @property
    def state(self) -> env_server.State:
        episode = self._player.episode
        if not episode:
            return env_server.State()
        return env_server.State(episode_id=episode.id, step_count=episode.turn, task=episode.task)

    def get_metadata(self) -> EnvironmentMetadata:
        return EnvironmentMetadata(
            name="rollcage", description="Rollcage's tasks, with tools as MCP actions."
        )

    def close(self) -> None:
        self._player.close()


def create_app(run: Run, *, max_sessions: int = 1024, ttl: float = 600) -> Any:
    """OpenEnv's FastAPI app for a run's tasks. An episode is cancelled after `ttl` seconds with no step."""
    return env_server.create_fastapi_app(
        functools.partial(TaskEnvironment, run, ttl),
        env_server.CallToolAction,
        env_server.CallToolObservation,
        concurrency_config=env_server.ConcurrencyConfig(
            max_concurrent_envs=max_sessions, session_timeout=ttl
        ),
        env_name="rollcage",
        reset_observation_cls=TaskObservation,
    )


class SandboxProvider(ContainerProvider):
    """Runs an environment's server in a sandbox, one at a time.

    `image` is a name, or the path of a folder with a Dockerfile. `command` takes the place of its ENTRYPOINT
    and CMD, and must listen on `port`. `terms` are a sandbox's, which has no network unless they give it one.
    """

    def __init__(
        self,
        image: StrPath | None = None,
        *,
        command: Script | None = None,
        port: int = 8000,
        client: AsyncClient | None = None,
        **terms: Unpack[Terms],
    ) -> None:
        self._image = image
        self._command = command
        self._port = port
        self._client = client
        self._terms = terms
        self._server: ImageServer | None = None
        self._cleanup = contextlib.ExitStack()

    @property
    def sandbox_id(self) -> str | None:
        return self._server.box.id if self._server else None

    def _start_loop(self) -> None:
        """OpenEnv calls a provider from its client's own loop, which then cannot carry the connections."""
        started = threading.Event()

        async def idle() -> None:
            self._loop, stopped = asyncio.get_running_loop(), asyncio.Event()
            self._cleanup.callback(self._loop.call_soon_threadsafe, stopped.set)
            started.set()
            await stopped.wait()

        thread = threading.Thread(target=asyncio.run, args=(idle(),), daemon=True)
        self._cleanup.callback(thread.join)
        thread.start()
        started.wait()

    def _await(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def start_container(
        self,
        image: StrPath | None = None,
        port: int | None = None,
        env_vars: Mapping[str, str] | None = None,
        **terms: Unpack[Terms],
    ) -> str:
        """`port` is this machine's, and by default a free one."""
        image = image or self._image
        if not image:
            raise ValueError("neither the provider nor start_container() was given an image")
        if self._server:
            raise RuntimeError("this provider has a sandbox already; stop it, or use another provider")
        terms = self._terms | terms
        terms["env"] = {**(terms.get("env") or {}), **(env_vars or {})}
        serving = serve_image(image, self._command, self._port, self._client, terms, port or 0)
        self._start_loop()
        try:
            self._server = self._await(serving.__aenter__())
        except BaseException:
            self._cleanup.close()
            raise
        self._cleanup.callback(lambda: self._await(serving.__aexit__(None, None, None)))
        return f"http://127.0.0.1:{self._server.port}"

    def wait_for_ready(self, base_url: str, timeout_s: float = 120.0) -> None:
        if not self._server:
            raise RuntimeError("this provider has no sandbox; call start_container()")
        self._await(self._server.wait_until_ready(timeout_s))

    def stop_container(self) -> None:
        self._server = None
        self._cleanup.close()

    def close(self) -> None:
        self.stop_container()
