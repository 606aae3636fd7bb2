"""Plays each case through veRL and OpenRLHF with a scripted engine, and writes what they made of it.

It runs in a folder with cases.json, the tasks and the manual's files.
"""

import asyncio
import json
import runpy
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import datasets
import numpy
import tokenizers
import transformers
import verl
from omegaconf import OmegaConf
from verl.experimental.agent_loop import AgentLoopWorker
from verl.protocol import DataProto
from verl.workers.rollout.replica import TokenOutput

import rollcage.openrlhf

TEMPLATE = (
    "{% if tools %}<|im_start|>system\n{{ tools | map(attribute='function.name') | join(' ') }}<|im_end|>\n"
    "{% endif %}{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PROMPT_LENGTH, RESPONSE_LENGTH = 200, 400


def make_model():
    """Its tokenizer prefers `hello` to that word's letters."""
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(["hello"] * 2, special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    bpe.save("tokenizer.json")
    special = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file="tokenizer.json", chat_template=TEMPLATE, **special
    )
    tokenizer.save_pretrained("model")
    transformers.Qwen2Config(architectures=["Qwen2ForCausalLM"]).save_pretrained("model")
    assert len(tokenizer.encode("hello")) == 1
    return tokenizer


class Engine:
    """Samples its replies a letter at a time. A reply of None is aborted."""

    def __init__(self, tokenizer):
        self.tokenizer = tokenizer

    def begin(self, replies):
        self.replies = iter(replies)
        self.calls = []

    def sample(self, prompt, most):
        reply = next(self.replies)
        ids = [id for letter in reply or "" for id in self.tokenizer.encode(letter)]
        ids = [] if reply is None else [*ids, self.tokenizer.eos_token_id][:most]
        logprobs = [-(1 + place % 4) / 8 for place in range(len(ids))]
        self.calls.append({"prompt": list(prompt), "sampled": ids, "logprobs": logprobs})
        return ids, logprobs


class Verl(Engine):
    def __init__(self, tokenizer):
        super().__init__(tokenizer)
        config = OmegaConf.load(
            Path(verl.__file__).with_name("trainer") / "config/_generated_ppo_trainer.yaml"
        )
        rollout = {
            "name": "vllm",
            "prompt_length": PROMPT_LENGTH,
            "response_length": RESPONSE_LENGTH,
            "calculate_log_probs": True,
            "agent": {"agent_loop_config_path": "loops.yaml"},
        }
        changes = {"actor_rollout_ref": {"model": {"path": "model"}, "rollout": rollout}}
        self.worker = AgentLoopWorker(OmegaConf.merge(config, changes), self)
        self.rows = {row["extra_info"]["task"]: row for row in datasets.Dataset.from_parquet("train.parquet")}

    async def generate(self, request_id, *, prompt_ids, sampling_params):
        ids, logprobs = self.sample(prompt_ids, sampling_params["max_tokens"])
        return TokenOutput(token_ids=ids, log_probs=logprobs, stop_reason="completed" if ids else "aborted")

    async def play(self, task):
        row = self.rows[task] | {"raw_prompt": self.rows[task]["prompt"]}
        columns = {name: numpy.empty(1, dtype=object) for name in row}
        for name, column in columns.items():
            column[0] = row[name]
        batch = (await self.worker.generate_sequences(DataProto(non_tensor_batch=columns))).batch[0]
        kept = batch["attention_mask"].bool()
        start = [0] * int(kept[:PROMPT_LENGTH].sum())
        return {
            "ids": batch["input_ids"][kept].tolist(),
            "mask": start + batch["response_mask"][kept[PROMPT_LENGTH:]].tolist(),
            "logprobs": start + batch["rollout_log_probs"][kept[PROMPT_LENGTH:]].tolist(),
            "reward": batch["rm_scores"].sum().item(),
        }


@dataclass
class SamplingParams:
    max_tokens: int | None = None
    logprobs: int | None = 1


def stand_in_for_vllm():
    members = {"vllm": {"SamplingParams": SamplingParams}, "vllm.inputs": {"TokensPrompt": dict}}
    members["vllm.utils"] = {"random_uuid": lambda: "request"}
    for name, values in members.items():
        sys.modules[name] = types.ModuleType(name)
        vars(sys.modules[name]).update(values)


class OpenRlhf(Engine):
    def __init__(self, tokenizer):
        super().__init__(tokenizer)
        stand_in_for_vllm()
        from openrlhf.trainer.ppo_utils.samples_generator import SamplesGenerator
        from openrlhf.trainer.ray import vllm_engine

        self.actor = object.__new__(vllm_engine.RolloutRayActor.__ray_actor_class__)
        self.actor.executor = vllm_engine._load_agent_executor("agent.py")
        self.actor.llm = self
        self.generator = object.__new__(SamplesGenerator)
        self.rows = {row["label"]: row for row in rollcage.openrlhf.rows("tasks")}

    async def generate(self, prompt, sampling_params, request_id):
        ids, logprobs = self.sample(prompt["prompt_token_ids"], sampling_params.max_tokens)
        choices = [
            {id: types.SimpleNamespace(logprob=value)} for id, value in zip(ids, logprobs, strict=True)
        ]
        end = "abort" if not ids else "stop" if ids[-1] == self.tokenizer.eos_token_id else "length"
        yield types.SimpleNamespace(
            outputs=[types.SimpleNamespace(token_ids=ids, logprobs=choices, finish_reason=end)]
        )

    async def play(self, task):
        row, longest = self.rows[task], PROMPT_LENGTH + RESPONSE_LENGTH
        [response] = await self.actor.generate_responses(
            row["input"], row["label"], SamplingParams(), longest, self.tokenizer
        )
        experience = self.generator._process_response_into_experience(response, max_len=longest)
        return {
            "ids": experience.sequences[0].tolist(),
            "mask": [0, *experience.action_mask[0].tolist()],
            "logprobs": [0, *experience.rollout_log_probs[0].tolist()],
            "reward": experience.rewards.item(),
        }


async def main():
    tokenizer = make_model()
    results = {}
    for name, kind in (("verl", Verl), ("openrlhf", OpenRlhf)):
        trainer = kind(tokenizer)
        for case, (task, replies) in json.loads(Path("cases.json").read_text()).items():
            trainer.begin(replies)
            try:
                result = await trainer.play(task)
                result["text"] = tokenizer.decode(result["ids"])
            except rollcage.Error as error:
                result = {"error": f"{type(error).__name__}: {error}"}
            results.setdefault(name, {})[case] = result | {"calls": trainer.calls}
    Path("results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    runpy.run_path("write_rows.py")
    asyncio.run(main())
