"""Rollcage's tasks as GEM environments: `gem.make("rollcage:Task-v0", target=...)`, once this is imported."""

from __future__ import annotations

import random
from typing import Any

import gem

from ._blocking_runs import Episode, Run
from ._results import Json
from ._text_turns import TextTransition, start_in_text, step_in_text, write_call
from ._transitions import SEEDS, Player, Targets

__all__ = ["TaskEnv", "write_call"]


class TaskEnv(gem.Env):
    """Episodes of `task`, or of whichever of the target's tasks each seed chooses.

    `target` and `options` are as for rollcage.Run, or `target` is a run to share. `seed` decides the seeds of
    the resets that have none. An action is a model's whole response. An episode that has no reward raises
    rollcage.EpisodeError.
    """

    def __init__(
        self,
        target: Targets | Run,
        *,
        task: str | None = None,
        seed: int | None = None,
        ttl: float | None = None,
        **options: Any,
    ) -> None:
        self._task = task
        self._seeds = random.Random(seed)
        self._player = Player(target, ttl, options)

    def get_episode(self) -> Episode | None:
        """The present one. It is no property, since GEM's wrappers copy those once."""
        return self._player.episode

    def reset(self, seed: int | None = None) -> tuple[str, Json]:
        super().reset(seed)
        if seed is None:
            seed = self._seeds.randrange(SEEDS)
        else:
            self._seeds.seed(seed)
        return start_in_text(self._player, self._task, seed)

    def step(self, action: str) -> TextTransition:
        return step_in_text(self._player, action)

    def sample_random_action(self) -> str:
        """An answer, which ends the episode."""
        return f"\\boxed{{{random.randrange(100)}}}"

    def spawn(self, same_state: bool = False, *, task: str | None = None, seed: int | None = None) -> TaskEnv:
        """Another on the same run, which lasts until this one is closed. With `same_state` it has a fork of
        the episode: its files, its world and its transcript."""
        seed = self._seeds.randrange(SEEDS) if seed is None else seed
        child = TaskEnv(self._player.run(), task=task or self._task, seed=seed)
        child._player = self._player.spawn(same_state=same_state)
        return child

    def close(self) -> None:
        self._player.close()


gem.register("rollcage:Task-v0", f"{__name__}:TaskEnv")
