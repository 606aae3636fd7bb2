"""Reward functions that all give None for an episode that failed.

TRL leaves a row out of its group only if every function does so. Otherwise it sums the rest, and an outage
becomes a low score.
"""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any

from .._errors import Error
from ._environment import Environment

RewardFunction = Callable[..., Any]
Scores = list[float | None]

_MOST_EMPTY_BATCHES = 3
_log = logging.getLogger("rollcage.trl")


def _answer(completion: Any) -> str | None:
    if isinstance(completion, str):
        return completion
    last = completion[-1]
    return last.get("content") if last["role"] == "assistant" and not last.get("tool_calls") else None


def _verdicts(batch: dict[str, Any]) -> Sequence[tuple[float | None, str | None]]:
    """Each row's reward and fault. An episode is graded once, however often this is called."""
    if "rollcage_fault" in batch:
        return list(zip(batch["rollcage_reward"], batch["rollcage_fault"], strict=True))
    if "environments" not in batch:
        raise ValueError("rewards() needs rollcage.trl's environment_factory or rollout_func")
    gradings = [
        environment._grade(_answer(completion)) if isinstance(environment, Environment) else None
        for environment, completion in zip(batch["environments"], batch["completions"], strict=True)
    ]
    return [grading.result() if grading else (None, None) for grading in gradings]


def _name(function: Any) -> str:
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


def _mask(scores: Sequence[float | None], batch: dict[str, Any]) -> Scores:
    return [None if fault else score for score, (_, fault) in zip(scores, _verdicts(batch), strict=True)]


def _masked(function: RewardFunction) -> RewardFunction:
    if not callable(function) or hasattr(function, "state_dict"):
        raise TypeError(f"rewards() takes functions, not {type(function).__name__}; call a model from one")

    def masked(**batch: Any) -> Scores:
        return _mask(function(**batch), batch)

    async def masked_later(**batch: Any) -> Scores:
        return _mask(await function(**batch), batch)

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    wrapper = masked_later if is_async else masked
    wrapper.__name__ = _name(function)
    return wrapper


def check_reward_functions(trainer: Any) -> None:
    """TRL's own are those that ask an environment's get_reward(), about that environment's rows alone."""
    for function in trainer.reward_funcs:
        if getattr(function, "__module__", None) not in (__name__, "trl.trainer.grpo_trainer"):
            raise ValueError(
                f"the reward function {_name(function)} would turn a failed episode into a low score; "
                f"pass reward_funcs=rollcage.trl.rewards({_name(function)})"
            )


def rewards(*others: RewardFunction) -> list[RewardFunction]:
    """GRPOTrainer's `reward_funcs`: the task's reward, then the others. A failed episode gets None."""
    empty_batches = 0

    def rollcage(**batch: Any) -> Scores:
        nonlocal empty_batches
        # That method is all that a reward function is shown of its trainer.
        check_reward_functions(batch["log_metric"].__self__)
        verdicts = _verdicts(batch)
        faults = [fault for _, fault in verdicts if fault]
        batch["log_metric"]("rollcage/masked", len(faults) / len(verdicts))
        if left_out := batch.get("rollcage_left_out"):
            batch["log_metric"]("rollcage/segments_left_out", sum(left_out) / len(left_out))
        if faults:
            _log.warning("%d of %d episodes are masked. The first: %s", len(faults), len(verdicts), faults[0])
        empty_batches = empty_batches + 1 if len(faults) == len(verdicts) else 0
        if empty_batches >= _MOST_EMPTY_BATCHES:
            raise Error(f"every episode of the last {empty_batches} batches failed: {faults[0]}")
        return [reward for reward, _ in verdicts]

    return [rollcage, *map(_masked, others)]
