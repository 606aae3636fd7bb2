"""Stepped episodes as chat, for the adapters whose trainer calls the model."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from ._blocking_runs import Run
from ._episodes import AsyncEpisode
from ._errors import EpisodeError, Error
from ._options import StrPath
from ._results import Json
from ._run_results import Step, TaskInfo
from ._runs import AsyncRun

Result = TypeVar("Result")

TTL_SECONDS = 3600.0
"""Between two steps. A busy trainer can keep an episode waiting for long."""
UNSEEN_IMAGE = "\n[An image, which cannot be shown here.]"

_log = logging.getLogger("rollcage")
_runs: dict[str, asyncio.Future[AsyncRun]] = {}


class AbortedError(Error):
    """The trainer's inference engine gave up a reply."""


def list_tasks(targets: Sequence[StrPath], options: Mapping[str, Any]) -> list[TaskInfo]:
    with Run(*targets, **options) as run:
        return run.tasks()


async def shared_run(targets: Sequence[StrPath], options: Mapping[str, Any]) -> AsyncRun:
    """The one run that this process has for these arguments. Trainers make an agent loop for each episode."""
    key = json.dumps([targets, options], sort_keys=True, default=str)
    opening = _runs.get(key)
    if not opening or (opening.done() and (opening.cancelled() or opening.exception())):
        opening = _runs[key] = asyncio.ensure_future(AsyncRun(*targets, **options))
    return await asyncio.shield(opening)


async def close_shared_runs() -> None:
    while _runs:
        _, opening = _runs.popitem()
        if opening.done() and not opening.cancelled() and not opening.exception():
            await opening.result().close()


async def play_until_scored(
    run: AsyncRun, task: str, seed: int, attempts: int, play: Callable[[AsyncEpisode], Awaitable[Result]]
) -> Result:
    """For trainers that cannot leave an episode out: one that fails is played anew, and at last raised."""
    while True:
        attempts -= 1
        try:
            async with await run.start(task, seed=seed, ttl=TTL_SECONDS) as episode:
                if episode.outcome:
                    episode.outcome.require_reward()
                    raise Error(f"the task {task} ends without a turn for the model")
                return await play(episode)
        except (EpisodeError, AbortedError) as error:
            if attempts <= 0 or (isinstance(error, EpisodeError) and error.outcome.status == "unscored"):
                raise
            _log.warning("playing %s again: %s", task, error)


def chat_tools(episode: AsyncEpisode) -> list[Json]:
    keys = ("name", "description", "parameters")
    return [{"type": "function", "function": {key: tool[key] for key in keys}} for tool in episode.tools]


def _user_message(text: str, images: list[Json]) -> Json:
    urls = [f"data:{image['mime_type']};base64,{image['base64']}" for image in images]
    parts = [
        {"type": "text", "text": text},
        *({"type": "image_url", "image_url": {"url": url}} for url in urls),
    ]
    return {"role": "user", "content": parts if images else text}


def _instruction(episode: AsyncEpisode, shows_images: bool) -> Json:
    if episode.images and not shows_images:
        raise Error(f"the task {episode.task} shows the model an image, and this adapter carries only text")
    return _user_message(episode.instruction, episode.images)


def opening_messages(episode: AsyncEpisode, *, shows_images: bool = False) -> list[Json]:
    system = [{"role": "system", "content": episode.system_prompt}] if episode.system_prompt else []
    return [*system, _instruction(episode, shows_images)]


def reply_messages(
    episode: AsyncEpisode, step: Step, call_ids: Sequence[str], *, shows_images: bool = False
) -> list[Json]:
    """What the model is told after a step that did not end the episode."""
    if not call_ids:
        return [_instruction(episode, shows_images)]
    unseen = "" if shows_images else UNSEEN_IMAGE
    messages: list[Json] = [
        {"role": "tool", "tool_call_id": id, "content": result.text + unseen * len(result.images)}
        for id, result in zip(call_ids, step.results, strict=True)
    ]
    images = [image for result in step.results for image in result.images]
    if images and shows_images:
        messages.append(_user_message("The images from those tools:", images))
    return messages


def answer_of(text: str) -> str:
    """A reply without its reasoning, which graders are not to take for the answer."""
    _, _, answer = text.rpartition("</think>")
    return answer.partition("<think>")[0].strip()
