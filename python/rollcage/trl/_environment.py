"""`environment_factory`: TRL generates, and its tool calls are the turns of an episode."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar

from .._blocking_runs import Episode, Run
from .._errors import ConnectionFailedError, EpisodeError, NotFoundError, ServerError, UnavailableError
from .._results import Json
from ._tools import tool_methods

_OUTAGES = (ConnectionFailedError, ServerError, UnavailableError)
_ENDED = "[the episode has ended]"


class _Attempt:
    """One episode. TRL shows a tool's exception to the model and goes on, so each is kept for grade()."""

    def __init__(self) -> None:
        self.episode: Episode | None = None
        self.fault: str | None = None
        """Why it has no reward, if the task or the machine failed."""
        self.mistake: Exception | None = None
        """One of the caller's, which trying again would not mend."""
        self.is_graded = False

    def carry_out(self, action: Callable[[], str]) -> str:
        try:
            if not (self.fault or self.mistake):
                return action()
        except Exception as error:
            is_lost = isinstance(error, NotFoundError) and self.episode
            if is_lost or isinstance(error, _OUTAGES):
                self.fault = str(error)
            else:
                self.mistake = error
        return _ENDED

    def call(self, tool: str, arguments: Json) -> str:
        assert self.episode
        if self.episode.outcome:
            return _ENDED
        step = self.episode.step([{"name": tool, "arguments": arguments}])
        return step.results[0].text if step.results else _ENDED

    def grade(self, answer: str | None) -> tuple[float | None, str | None]:
        self.is_graded = True
        self.carry_out(lambda: self.episode.finish(answer).status if self.episode else _ENDED)
        if self.mistake:
            raise self.mistake
        outcome = self.episode and self.episode.outcome
        if self.fault or not outcome:
            return None, self.fault
        if outcome.status in ("error", "cancelled"):
            return None, f"episode {outcome.episode} of {outcome.task}: {outcome.error or 'it was cancelled'}"
        return outcome.reward, None

    def free(self) -> None:
        if self.episode:
            self.episode.cancel()


class Environment:
    """TRL offers the model every public method but `reset` and `get_reward`. Subclasses add the tools."""

    _run: ClassVar[Run]
    _tools: ClassVar[list[Json]]
    _ttl: ClassVar[float]

    def __init__(self) -> None:
        self._attempt: _Attempt | None = None
        # One thread keeps an episode's start, calls and grading in order, while those of others overlap.
        self._thread = ThreadPoolExecutor(1, "rollcage-episode")

    def reset(self, *, task: str | None = None, seed: int = 0, prompt: Any = (), **_: Any) -> str | None:
        """Frees the last episode and starts the row's. It waits only if the row's prompt is empty."""
        if task is None:
            raise ValueError("a row names no task; make the data set with rollcage.trl.task_dataset()")
        if self._attempt:
            self._thread.submit(self._attempt.free)
        attempt = self._attempt = _Attempt()
        shown = [message["content"] for message in prompt] if prompt and prompt[-1]["content"] else None
        started = self._thread.submit(attempt.carry_out, lambda: self._start(attempt, task, seed, shown))
        return None if shown else started.result()

    def get_reward(self) -> None:
        """TRL calls this after the reward functions. It cannot grade, since it is not given the answer."""
        if not (self._attempt and self._attempt.is_graded):
            raise ValueError("nothing graded the episode; pass reward_funcs=rollcage.trl.rewards(...)")

    def _start(self, attempt: _Attempt, task: str, seed: int, shown: list[Any] | None) -> str:
        episode = attempt.episode = self._run.start(task, seed=seed, ttl=self._ttl)
        if episode.outcome:
            return _ENDED
        if _names(episode.tools) != _names(self._tools):
            raise ValueError(
                f"{task} has the tools {_names(episode.tools)}, and its environment {_names(self._tools)}; "
                "give TRL a dictionary with an environment_factory() for each set of tools"
            )
        if episode.images:
            raise ValueError(f"the instruction of {task} has images, which are not passed to TRL")
        if shown and episode.system_prompt and episode.system_prompt not in shown:
            raise ValueError(
                f"{task} has a system prompt that its row lacks; use task_dataset(run, instructions=False)"
            )
        return "\n\n".join(filter(None, [episode.system_prompt, episode.instruction]))

    async def _call(self, tool: str, arguments: Json) -> str:
        attempt = self._current()
        return await asyncio.wrap_future(
            self._thread.submit(attempt.carry_out, lambda: attempt.call(tool, arguments))
        )

    def _grade(self, answer: str | None) -> Future[tuple[float | None, str | None]]:
        """Its result is the reward and the fault."""
        return self._thread.submit(self._current().grade, answer)

    def _current(self) -> _Attempt:
        if not self._attempt:
            raise RuntimeError("call reset() first")
        return self._attempt


def _names(tools: list[Json]) -> list[str]:
    return sorted(tool["name"] for tool in tools)


def environment_factory(run: Run, task: str | None = None, *, ttl: float = 3600) -> type[Environment]:
    """For GRPOTrainer, from a run with no agent. Its methods are the tools of `task`, or of the first task.

    It starts one episode to learn them. The server cancels an episode that has had no call for `ttl` seconds.
    """
    with run.start(task or run.tasks()[0].name) as episode:
        if outcome := episode.outcome:
            raise EpisodeError(
                f"{episode.task} did not start, so its tools are unknown: {outcome.error}", outcome
            )
        tools = episode.tools
    return type(
        "RollcageEnvironment",
        (Environment,),
        {"_run": run, "_tools": tools, "_ttl": ttl, **tool_methods(tools)},
    )
