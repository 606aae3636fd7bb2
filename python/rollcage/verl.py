"""An agent loop for veRL. Name it in the file at `actor_rollout_ref.rollout.agent.agent_loop_config_path`."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput
from verl.experimental.agent_loop.tool_parser import ToolParser
from verl.tools.schemas import OpenAIFunctionToolSchema
from verl.utils.profiler import simple_timer

from ._chat_turns import (
    AbortedError,
    answer_of,
    chat_tools,
    list_tasks,
    opening_messages,
    play_until_scored,
    reply_messages,
    shared_run,
)
from ._episodes import AsyncEpisode
from ._errors import Error
from ._options import StrPath
from ._results import Json

__all__ = ["EpisodeLoop", "rows"]


def rows(*targets: StrPath, agent_name: str = "rollcage", seed: int = 0, **options: Any) -> list[Json]:
    """A row of veRL's data set for each task. The model gets its prompt from the episode, not the row."""
    return [
        {
            "data_source": "rollcage",
            "agent_name": agent_name,
            "prompt": [{"role": "user", "content": task.instruction or task.name}],
            "reward_model": {"style": "rule", "ground_truth": ""},
            "extra_info": {"index": index, "task": task.name, "seed": seed},
        }
        for index, task in enumerate(list_tasks(targets, options))
    ]


@dataclass
class _Tokens:
    ids: list[int]
    logprobs: list[float] | None
    mask: list[int] = field(default_factory=list)
    """Like `logprobs`, for the ids after the prompt."""
    routed_experts: Any = None
    metrics: Json = field(default_factory=dict)
    extra_fields: Json = field(default_factory=dict)


def _parser_schema(tool: Json) -> Any:
    """For parsers that convert arguments by type. veRL's schemas cannot hold a property without one."""
    parameters = tool["parameters"]
    properties = {
        name: {"type": schema.get("type", "object") if isinstance(schema, dict) else "object"}
        for name, schema in parameters.get("properties", {}).items()
    }
    typed = {"type": "object", "properties": properties, "required": parameters.get("required", [])}
    function = {"name": tool["name"], "description": "", "parameters": typed}
    return OpenAIFunctionToolSchema.model_validate({"type": "function", "function": function})


def _assistant_message(text: str, calls: Sequence[Any], call_ids: Sequence[str]) -> Json:
    """Templates look here for what a result answers. The ids that were sampled are never made from it."""
    message: Json = {"role": "assistant", "content": text}
    for call, id in zip(calls, call_ids, strict=True):
        function = {"name": call.name, "arguments": {}}
        with contextlib.suppress(ValueError, TypeError):
            function["arguments"] = dict(json.loads(call.arguments))
        message.setdefault("tool_calls", []).append({"id": id, "type": "function", "function": function})
    return message


class EpisodeLoop(AgentLoopBase):
    """Plays the task that a row's `extra_info` names. `targets` and `options` are those of a Run.

    An episode without a reward is played again, `attempts` times in all, and then raises EpisodeError.
    """

    def __init__(
        self,
        *arguments: Any,
        targets: Sequence[str],
        options: Mapping[str, Any] | None = None,
        attempts: int = 3,
        **others: Any,
    ) -> None:
        super().__init__(*arguments, **others)
        self.targets = [targets] if isinstance(targets, str) else list(targets)
        # Hydra's lists are not Python's.
        self.options = json.loads(json.dumps(options or {}, default=_plain))
        self.attempts = attempts
        self.parser = ToolParser.get_tool_parser(self.rollout_config.multi_turn.format, self.tokenizer)

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput:
        task, seed = row["extra_info"]["task"], int(row["extra_info"].get("seed") or 0)
        run = await shared_run(self.targets, self.options)
        return await play_until_scored(
            run, task, seed, self.attempts, lambda episode: self._play(episode, sampling_params)
        )

    async def _sample(self, episode: AsyncEpisode, tokens: _Tokens, sampling: Json) -> list[int]:
        room = self.rollout_config.response_length - len(tokens.mask)
        sampling = sampling | {"max_tokens": min(room, sampling.get("max_tokens") or room)}
        if stops := self.parser.stop_token_ids:
            sampling["stop_token_ids"] = sorted({*stops, *(sampling.get("stop_token_ids") or ())})
        with simple_timer("generate_sequences", tokens.metrics):
            output = await self.server_manager.generate(
                request_id=episode.id, prompt_ids=tokens.ids, sampling_params=sampling
            )
        if output.stop_reason in ("aborted", "abort") or not output.token_ids:
            raise AbortedError("the inference engine gave up a reply")
        merged, tokens.mask, tokens.logprobs = await self.ct_merge_assistant_token(
            tokens.ids, output.token_ids, tokens.mask, tokens.logprobs, output.log_probs
        )
        tokens.ids, tokens.routed_experts = merged.token_ids, output.routed_experts
        # An asynchronous trainer tells staleness from the oldest and the newest weights.
        oldest = {name: value for name, value in tokens.extra_fields.items() if name == "min_global_steps"}
        tokens.extra_fields = output.extra_fields | oldest
        return list(output.token_ids)

    async def _append(self, tokens: _Tokens, before: list[Json], after: list[Json], tools: Any) -> bool:
        """False if no room would be left for a reply."""
        merged, mask, logprobs = await self.ct_merge_context_msg(
            before, after, tokens.ids, tokens.mask, tokens.logprobs, tools=tools
        )
        if len(mask) >= self.rollout_config.response_length:
            return False
        tokens.ids, tokens.mask, tokens.logprobs = merged.token_ids, mask, logprobs
        return True

    async def _play(self, episode: AsyncEpisode, sampling: Json) -> AgentLoopOutput:
        messages, tools = opening_messages(episode), chat_tools(episode) or None
        schemas = [_parser_schema(tool) for tool in episode.tools]
        prompt = await self.ct_build_initial_tokens(messages, tools=tools)
        if len(prompt) >= self.rollout_config.prompt_length:
            raise Error(f"the prompt of {episode.task}, with its tools, needs a larger rollout.prompt_length")
        tokens = _Tokens(prompt, [] if sampling.get("logprobs") else None)
        turns = 0
        while not episode.outcome:
            sampled = await self._sample(episode, tokens, sampling)
            turns += 1
            text, calls = await self.parser.extract_tool_calls(sampled, schemas)
            if not calls:
                text = self.tokenizer.decode(sampled, skip_special_tokens=True)
            with simple_timer("tool_calls", tokens.metrics):
                step = await episode.step([call.model_dump() for call in calls], text=answer_of(text))
            if step.done or turns == self.rollout_config.multi_turn.max_assistant_turns:
                break
            call_ids = [call.tool_call_id or f"call{turns:03}{index:02}" for index, call in enumerate(calls)]
            before = [*messages, _assistant_message(text, calls, call_ids)]
            messages = before + reply_messages(episode, step, call_ids)
            if not await self._append(tokens, before, messages, tools):
                break
        outcome = await episode.finish()
        start = len(tokens.ids) - len(tokens.mask)
        return AgentLoopOutput(
            prompt_ids=tokens.ids[:start],
            response_ids=tokens.ids[start:],
            response_mask=tokens.mask,
            response_logprobs=tokens.logprobs,
            routed_experts=tokens.routed_experts,
            multi_modal_data={},
            reward_score=outcome.require_reward(),
            num_turns=2 * turns,
            metrics=tokens.metrics,
            extra_fields=tokens.extra_fields | {"rollcage_episode": episode.id, "reward_extra_info": {}},
        )


def _plain(container: Any) -> Any:
    return dict(container) if isinstance(container, Mapping) else list(container)
