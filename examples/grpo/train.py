"""Trains a small model with TRL's GRPO to do file chores with one shell command. See docs/trl.md."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from model_server import ModelServer
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

import rollcage
from rollcage.trl import rewards, rollout_func, task_dataset

TASKS = Path(__file__).with_name("chores")
TEMPERATURE = 0.7
GROUP_SIZE = 8
GROUPS = 4
TRAINED_LAYERS = 10
"""The last ones. Leaving the rest as they are makes a step cheaper."""


class HeldOut(TrainerCallback):
    """Prints the reward on the held-out tasks as JSON: at the start, now and then, and at the end."""

    def __init__(self, run: rollcage.Run, options: argparse.Namespace) -> None:
        self.run = run
        self.options = options
        self.tasks = list(task_dataset(run, f"*/held-out/{options.tasks}")["task"])
        self.started = time.monotonic()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.evaluate(0)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % self.options.every == 0 or state.global_step == state.max_steps:
            self.evaluate(state.global_step)

    def evaluate(self, step: int) -> None:
        self.run.submit(self.tasks, size=2, evaluation=True)
        by_kind: dict[str, list[float]] = {}
        for group in self.run.take(len(self.tasks)):
            if not group.episodes:
                raise SystemExit(f"{group.task} is {group.status}: {group.reason}")
            kind = group.task.split("/")[-1].split("-")[0]
            by_kind.setdefault(kind, []).extend(member.reward for member in group.episodes)
        self.run.acknowledge()
        scores = [score for scores in by_kind.values() for score in scores]
        point = {
            "seed": self.options.seed,
            "step": step,
            "reward": round(statistics.mean(scores), 3),
            "episodes": len(scores),
            "kinds": {kind: round(statistics.mean(by_kind[kind]), 3) for kind in sorted(by_kind)},
            "seconds": round(time.monotonic() - self.started),
        }
        print(json.dumps(point), flush=True)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--every", type=int, default=5, help="steps between evaluations")
    parser.add_argument("--tasks", default="*", help="a pattern for those of both splits, such as 'copy-*'")
    parser.add_argument("--groups", type=int, default=GROUPS, help=f"of {GROUP_SIZE} episodes, in each step")
    parser.add_argument("--save", type=Path, help="a folder for the trained model and TRL's log")
    return parser.parse_args()


def main() -> None:
    options = read_options()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.requires_grad_(False)
    model.model.layers[-TRAINED_LAYERS:].requires_grad_(True)
    server = ModelServer(model, tokenizer)
    run = rollcage.Run(
        TASKS,
        agent="model:policy",
        servers=[server.url],
        tokens=True,
        temperature=TEMPERATURE,
        max_turns=1,
        max_output_tokens=12,
        parallel=128,
    )
    with run, tempfile.TemporaryDirectory() as scratch:
        config = GRPOConfig(
            output_dir=options.save or scratch,
            seed=options.seed,
            max_steps=options.steps,
            num_generations=GROUP_SIZE,
            per_device_train_batch_size=GROUP_SIZE * options.groups,
            temperature=TEMPERATURE,
            learning_rate=3e-5,
            lr_scheduler_type="constant",
            use_cpu=True,
            bf16=False,
            activation_checkpointing=False,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = GRPOTrainer(
            model,
            args=config,
            processing_class=tokenizer,
            train_dataset=task_dataset(run, f"*/train/{options.tasks}"),
            rollout_func=rollout_func(run),
            reward_funcs=rewards(),
            callbacks=[HeldOut(run, options)],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
        if options.save:
            trainer.save_model()
            trainer.save_state()


if __name__ == "__main__":
    main()
