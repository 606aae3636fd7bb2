"""Turns as plain text, with tools in the <tool_call> form that Hermes and Qwen models are trained on."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ._blocking_runs import Episode
from ._results import Json
from ._run_results import Step
from ._transitions import Player

TextTransition = tuple[str, float, bool, bool, Json]

_CALL = re.compile(r"<tool_call>\s*")
_NAME = re.compile(r'"name"\s*:\s*"([\w.-]+)"')
_OPENING = "<tool_call>"
_CLOSING = "</tool_call>"
_HOW_TO_CALL = (
    "To call one, write\n"
    '<tool_call>\n{"name": "NAME", "arguments": {...}}\n</tool_call>\n'
    "A response with no call is your answer."
)


def write_call(name: str, arguments: Mapping[str, Any] | None = None) -> str:
    """The action that calls one tool."""
    return f"{_OPENING}\n{json.dumps({'name': name, 'arguments': dict(arguments or {})})}\n{_CLOSING}"


def _read_call(text: str, start: int) -> tuple[Json, int]:
    """Gives where it ends too. One that is malformed is still a call, which the episode then refuses."""
    try:
        call, end = json.JSONDecoder().raw_decode(text, start)
        if isinstance(call, dict) and isinstance(call.get("name"), str):
            return {"name": call["name"], "arguments": call.get("arguments")}, end
    except (ValueError, RecursionError):
        pass
    closing = text.find(_CLOSING, start)
    end = len(text) if closing < 0 else closing
    name = _NAME.search(text, start, end)
    return {"name": name[1] if name else "", "arguments": text[start:end]}, end


def read_calls(text: str) -> list[Json]:
    """Those in reasoning, which ends in </think>, do not count."""
    calls = []
    place = 0 if text.lstrip().startswith(_OPENING) else text.find("</think>") + 1
    while opening := _CALL.search(text, place):
        call, place = _read_call(text, opening.end())
        calls.append(call)
    return calls


def _describe_tools(tools: list[Json]) -> str:
    lines = (json.dumps({"type": "function", "function": tool}, ensure_ascii=False) for tool in tools)
    return "\n".join(["You have these tools:", "<tools>", *lines, "</tools>", _HOW_TO_CALL])


def _show(step: Step) -> list[str]:
    parts = [f"<tool_response>\n{result.text}\n</tool_response>" for result in step.results]
    return parts if step.message is None else [*parts, step.message]


def _describe(episode: Episode, images: list[Json]) -> Json:
    """It is the same for the same seed and actions, as Gymnasium wants, and so has no ids or times."""
    return {"task": episode.task, "images": list(images)}


def start_in_text(player: Player, task: str | None, seed: int) -> tuple[str, Json]:
    episode = player.start(task, seed)
    parts = (episode.system_prompt, episode.tools and _describe_tools(episode.tools), episode.instruction)
    return "\n\n".join(part for part in parts if part), _describe(episode, episode.images)


def step_in_text(player: Player, action: str) -> TextTransition:
    if not isinstance(action, str):
        raise TypeError(f"an action is text, and not {type(action).__name__}; see write_call()")
    tools = player.episode and player.episode.tools
    calls = read_calls(action)
    transition = player.step(calls, action.partition(_OPENING)[0].strip() if calls else action)
    step, episode = transition.step, player.episode
    assert episode
    parts = _show(step)
    if not step.outcome and episode.tools != tools:
        parts.append(_describe_tools(episode.tools))
    images = [image for result in step.results for image in result.images]
    info = _describe(episode, images if step.message is None else images + episode.images)
    if step.outcome:
        info["stop"] = step.outcome.stop
    return "\n".join(parts), transition.reward, transition.terminated, transition.truncated, info
