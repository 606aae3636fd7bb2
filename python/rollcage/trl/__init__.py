"""Rollcage's tasks for TRL's GRPO trainers. See docs/trl.md."""

from ._dataset import task_dataset
from ._environment import environment_factory
from ._rewards import rewards
from ._rollouts import rollout_func
from ._worker import AsyncGRPOTrainer

__all__ = ["AsyncGRPOTrainer", "environment_factory", "rewards", "rollout_func", "task_dataset"]
