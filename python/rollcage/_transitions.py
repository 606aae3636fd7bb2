"""An episode as a sequence of rewarded steps, for the frameworks that have `reset` and `step`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._blocking_runs import Episode, Run
from ._errors import EpisodeError, Error
from ._options import StrPath
from ._run_results import Outcome, Step

Targets = StrPath | Sequence[StrPath]
SEEDS = 2**31


def list_targets(target: Targets) -> Sequence[StrPath]:
    return [target] if isinstance(target, str | os.PathLike) else target


def refuse_early_end(outcome: Outcome | None) -> None:
    """For an episode that has just started."""
    if outcome:
        outcome.require_reward()
        raise EpisodeError(f"episode {outcome.episode} of {outcome.task} gave its agent no turn", outcome)


@dataclass(frozen=True, kw_only=True)
class Transition:
    step: Step
    reward: float
    terminated: bool
    truncated: bool


class Player:
    """Plays one episode at a time. Its steps' rewards add up to the episode's, and a fault raises.

    It opens a run of its own on first use, unless `target` is one.
    """

    def __init__(self, target: Targets | Run, ttl: float | None, options: Mapping[str, Any]) -> None:
        if isinstance(target, Run) and options:
            raise TypeError(f"the run is open already, so it cannot be given {', '.join(options)}")
        self._target = target
        self._ttl = ttl
        self._options = options
        self._run = target if isinstance(target, Run) else None
        self._paid = 0.0
        self.episode: Episode | None = None

    def run(self) -> Run:
        if not self._run:
            assert not isinstance(self._target, Run)
            self._run = Run(*list_targets(self._target), **self._options)
        return self._run

    def start(self, task: str | None, seed: int) -> Episode:
        self._cancel()
        self._paid = 0.0
        self.episode = self.run().start(task, seed=seed % SEEDS, ttl=self._ttl)
        refuse_early_end(self.episode.outcome)
        return self.episode

    def _live_episode(self) -> Episode:
        if self.episode and self.episode.outcome:
            self.episode.outcome.require_reward()
        if not self.episode or self.episode.outcome:
            raise Error("no episode is under way; call reset()")
        return self.episode

    def step(self, calls: Sequence[Mapping[str, Any]], text: str | None = None) -> Transition:
        step = self._live_episode().step(calls, text=text)
        reward = 0.0
        for result in step.results:
            reward += result.details.get("reward", 0.0)
            self._paid += result.details.get("reward", 0.0)
        if not step.outcome:
            return Transition(step=step, reward=reward, terminated=False, truncated=False)
        reward += step.outcome.require_reward() - self._paid
        truncated = step.outcome.truncated
        return Transition(step=step, reward=reward, terminated=not truncated, truncated=truncated)

    def spawn(self, *, same_state: bool) -> Player:
        """Another player on this one's run."""
        child = Player(self.run(), self._ttl, {})
        if same_state:
            child.episode = self._live_episode().fork()[0]
            child._paid = self._paid
        return child

    def _cancel(self) -> None:
        episode, self.episode = self.episode, None
        if episode:
            episode.cancel()

    def close(self) -> None:
        self._cancel()
        if self._run and self._run is not self._target:
            run, self._run = self._run, None
            run.close()
