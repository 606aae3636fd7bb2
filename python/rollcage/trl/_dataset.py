"""A run's tasks as the rows of a data set."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from datasets import Dataset

from .._blocking_runs import Run


def task_dataset(
    run: Run, pattern: str = "*", *, seeds: Iterable[int] = (0,), instructions: bool = True
) -> Dataset:
    """A row of `prompt`, `task` and `seed` for each seed and each task whose name matches the pattern.

    Without `instructions`, the prompts are empty, and an environment fills each in from its episode.
    """
    tasks = [task for task in run.tasks() if fnmatchcase(task.name, pattern)]
    if not tasks:
        raise ValueError(f"no task of the run matches {pattern!r}")
    rows = []
    for seed in seeds:
        for task in tasks:
            # A rollout function is given the prompt alone, so the message names the task too.
            which = {"task": task.name, "seed": seed}
            text = task.instruction if instructions else None
            rows.append({"prompt": [{"role": "user", "content": text or "", **which}], **which})
    return Dataset.from_list(rows)


def task_and_seed(prompt: Any) -> tuple[str, int]:
    for message in prompt:
        if isinstance(message, Mapping) and message.get("task") is not None:
            return message["task"], message.get("seed") or 0
    raise ValueError("a prompt names no task; make the data set with rollcage.trl.task_dataset()")
