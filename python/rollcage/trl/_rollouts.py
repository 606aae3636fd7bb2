"""`rollout_func`: the service plays each batch, and TRL gets the ids that the model sampled."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from typing import Any

from .._blocking_runs import Run
from .._errors import Error
from .._results import Json
from .._run_results import Group, Member
from ._dataset import task_and_seed
from ._rewards import check_reward_functions
from ._sampling import check_run, trainable_samples


def _empty_row(end: int) -> Json:
    """TRL needs a token on each side. The mask keeps this one out of the loss."""
    return {
        "prompt_ids": [end],
        "completion_ids": [end],
        "logprobs": [0.0],
        "env_mask": [0],
        "rollcage_left_out": 0,
    }


def _tokens(member: Member, end: int) -> Json:
    samples = trainable_samples(member)
    if not samples:
        return _empty_row(end)
    if len(samples) > 1:
        warnings.warn(
            "GRPOTrainer has one row for an episode, so only the segment with the most sampled tokens is "
            "trained on; rollcage.trl.AsyncGRPOTrainer trains on all",
            stacklevel=1,
        )
    sample = max(samples, key=lambda sample: sum(sample.loss_mask))
    start = sample.loss_mask.index(1)
    return {
        "prompt_ids": sample.token_ids[:start],
        "completion_ids": sample.token_ids[start:],
        "logprobs": sample.logprobs[start:],
        "env_mask": sample.loss_mask[start:],
        "rollcage_left_out": len(samples) - 1,
    }


def _rows(group: Group, size: int, end: int) -> list[Json]:
    if not group.episodes:
        fault = f"a group of {group.task} is {group.status}: {group.reason}"
        nothing = dict.fromkeys(("rollcage_reward", "rollcage_episode"))
        return [_empty_row(end) | nothing | {"rollcage_fault": fault, "rollcage_messages": []}] * size
    if len(group.episodes) != size:
        raise Error(f"a group of {group.task} has {len(group.episodes)} episodes, and TRL needs {size}")
    return [
        _tokens(member, end)
        | {
            "rollcage_reward": member.reward,
            "rollcage_fault": None,
            "rollcage_episode": member.outcome.episode,
            "rollcage_messages": member.messages,
        }
        for member in group.episodes
    ]


def _play(run: Run, wishes: list[Json]) -> list[Group]:
    """The groups, in the wishes' order. Any that an earlier trainer left in the run are passed over."""
    keys: list[str] = []
    groups: dict[str, Group] = {}
    # A batch may be larger than the run's queues, so groups are taken and acknowledged while others wait.
    while len(keys) < len(wishes) or not groups.keys() >= set(keys):
        keys += run.submit(wishes[len(keys) :], timeout=0)
        taken = run.take()
        if not taken:
            raise Error("the run has lost groups of this batch; is another trainer using it?")
        groups[taken[0].key] = taken[0]
        run.acknowledge()
    return [groups[key] for key in keys]


def rollout_func(run: Run) -> Callable[[list[Any], Any], dict[str, list[Any]]]:
    """For GRPOTrainer, from a run that has an agent, `tokens=True` and the trainer's `temperature`."""

    def roll_out(prompts: list[Any], trainer: Any) -> dict[str, list[Any]]:
        check_run(run, trainer.args)
        check_reward_functions(trainer)
        if trainer.tools:
            raise ValueError(
                "the run's agent calls the tools; give TRL neither tools nor environment_factory"
            )
        is_evaluation = not trainer.model.training
        most = trainer.num_generations_eval if is_evaluation else trainer.num_generations
        # TRL has repeated each prompt already. With several processes, one may hold only a part of a group.
        wishes = []
        for (task, seed), repeats in itertools.groupby(map(task_and_seed, prompts)):
            count = len(list(repeats))
            sizes = [min(most, count - done) for done in range(0, count, most)]
            wishes += [
                {"task": task, "seed": seed, "size": size, "evaluation": is_evaluation} for size in sizes
            ]
        run.update(version=trainer.state.global_step)
        end = trainer.eos_token_ids[0]
        groups = zip(_play(run, wishes), wishes, strict=True)
        rows = [row for group, wish in groups for row in _rows(group, wish["size"], end)]
        return {column: [row[column] for row in rows] for column in rows[0]}

    return roll_out
