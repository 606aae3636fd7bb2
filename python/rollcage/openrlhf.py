"""An agent executor for OpenRLHF. Its file of agent code subclasses EpisodeExecutor as `AgentExecutor`.

OpenRLHF's own MultiTurnAgentExecutor would give 0, ungraded, to an episode that fills the context.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from openrlhf.utils.agent import AgentExecutorBase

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
from ._text_turns import read_calls

__all__ = ["EpisodeExecutor", "rows"]

_REPLY = "ROLLCAGE-SAMPLED-REPLY"


def rows(*targets: StrPath, **options: Any) -> list[Json]:
    """A row of OpenRLHF's data set for each task. The model gets its prompt from the episode, not the row."""
    return [
        {"input": task.instruction or task.name, "label": task.name} for task in list_tasks(targets, options)
    ]


class EpisodeExecutor(AgentExecutorBase):
    """Plays the task that a row's label names."""

    targets: ClassVar[Sequence[StrPath]]
    options: ClassVar[Mapping[str, Any]] = {}
    """Both as for a Run."""
    seed: ClassVar[int] = 0
    attempts: ClassVar[int] = 3
    """An episode without a reward is played this often in all, and then raises EpisodeError."""
    template_options: ClassVar[Mapping[str, Any]] = {}
    """For the tokenizer's chat template, such as `enable_thinking`."""

    def parse_calls(self, text: str) -> list[Json]:
        """The `name` and `arguments` of each call in a reply. This reads the format of Hermes and Qwen."""
        return read_calls(text)

    async def execute(
        self,
        prompt: str,
        label: str,
        sampling_params: Any,
        max_length: int,
        hf_tokenizer: Any,
        llm_engine: Any,
        images: Any = None,
    ) -> Json:
        run = await shared_run(self.targets, self.options)

        async def play(episode: AsyncEpisode) -> Json:
            return await self._play(episode, sampling_params, max_length, hf_tokenizer, llm_engine)

        result = await play_until_scored(run, label, self.seed, self.attempts, play)
        return result | {"prompt": prompt, "label": label, "images": None, "mm_train_inputs": None}

    def _render(self, tokenizer: Any, messages: list[Json], tools: list[Json] | None = None) -> str:
        options = {"tools": tools or None, "add_generation_prompt": True, **self.template_options}
        return str(tokenizer.apply_chat_template(messages, tokenize=False, **options))

    def _ids_between_replies(self, tokenizer: Any, messages: list[Json], last_sampled: int) -> list[int]:
        """What the template puts after a reply. The reply itself is never tokenized again."""
        before = [{"role": "user", "content": "Begin."}, {"role": "assistant", "content": _REPLY}]
        _, found, text = self._render(tokenizer, before + messages).partition(_REPLY)
        if not found:
            raise Error("the tokenizer's chat template does not show the model's earlier replies")
        ids: list[int] = tokenizer(text=text, add_special_tokens=False)["input_ids"]
        # The model has ended its turn by itself, unless it was cut short.
        return ids[1:] if ids[:1] == [last_sampled] else ids

    async def _play(
        self, episode: AsyncEpisode, sampling: Any, longest: int, tokenizer: Any, engine: Any
    ) -> Json:
        opening = self._render(tokenizer, opening_messages(episode), chat_tools(episode))
        ids: list[int] = tokenizer(text=opening, add_special_tokens=False)["input_ids"]
        if len(ids) >= longest:
            raise Error(f"the prompt of {episode.task}, with its tools, needs a max_len above {len(ids)}")
        logprobs = [0.0] * len(ids)
        ranges = []
        while True:
            this_turn = copy.deepcopy(sampling)
            this_turn.max_tokens = min(longest - len(ids), sampling.max_tokens or longest)
            [output] = (await engine.generate(ids, this_turn)).outputs
            sampled = list(output.token_ids)
            if output.finish_reason not in ("stop", "length") or not sampled:
                raise AbortedError(f"the inference engine gave up a reply: {output.finish_reason}")
            ranges.append((len(ids), len(ids) + len(sampled)))
            ids = ids + sampled
            if sampling.logprobs is not None:
                logprobs += [
                    choices[id].logprob for id, choices in zip(sampled, output.logprobs, strict=True)
                ]

            calls = self.parse_calls(tokenizer.decode(sampled))
            text = answer_of(tokenizer.decode(sampled, skip_special_tokens=True))
            step = await episode.step(calls, text=text)
            if step.done:
                break
            messages = reply_messages(episode, step, [f"call{index:05}" for index in range(len(calls))])
            shown = self._ids_between_replies(tokenizer, messages, sampled[-1])
            if len(ids) + len(shown) >= longest:
                break
            ids = ids + shown
            logprobs += [0.0] * len(shown)

        reward = (await episode.finish()).require_reward()
        return {
            "observation_tokens": ids,
            "action_ranges": ranges,
            "rollout_log_probs": None if sampling.logprobs is None else logprobs,
            "reward": reward,
            "scores": reward,
            "truncated": output.finish_reason == "length" or not step.done,
            "extra_logs": {"turns": len(ranges)},
        }
