"""Tasks as Gymnasium environments: `gymnasium.make("rollcage.gymnasium:Rollcage-v0", target=...)`."""

from __future__ import annotations

import string
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import gymnasium
import numpy
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ._blocking_runs import Episode, Run
from ._results import Json
from ._text_turns import TextTransition, start_in_text, step_in_text, write_call
from ._transitions import SEEDS, Player, Targets

__all__ = ["AnyText", "TaskEnv", "TaskVectorEnv", "write_call"]

T = TypeVar("T")
_LONGEST_SAMPLE = 32


class AnyText(gymnasium.Space[str]):
    """Every string. Gymnasium's own Text has an alphabet and a greatest length."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(None, None, seed)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        if mask is not None or probability is not None:
            raise ValueError("AnyText takes no mask and no probabilities")
        length = self.np_random.integers(1, _LONGEST_SAMPLE + 1)
        return "".join(self.np_random.choice(list(string.printable), size=length))

    def contains(self, x: object) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __repr__(self) -> str:
        return "AnyText()"


class TaskEnv(gymnasium.Env[str, str]):
    """Episodes of `task`, or of whichever of the target's tasks each seed chooses.

    `target` and `options` are as for rollcage.Run, or `target` is a run to share. An action is a model's
    whole response. An episode that has no reward raises rollcage.EpisodeError.
    """

    def __init__(
        self,
        target: Targets | Run,
        *,
        task: str | None = None,
        ttl: float | None = None,
        render_mode: None = None,
        **options: Any,
    ) -> None:
        if render_mode is not None:
            raise ValueError("there is nothing to render, since observations are text")
        self.action_space = AnyText()
        self.observation_space = AnyText()
        self._task = task
        self._player = Player(target, ttl, options)

    @property
    def episode(self) -> Episode | None:
        """The present one, with its `id`, its `tools` and at the end its `outcome`."""
        return self._player.episode

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[str, Json]:
        """`options` may name this episode's `task`."""
        super().reset(seed=seed)
        task = (options or {}).get("task", self._task)
        return start_in_text(
            self._player, task, int(self.np_random.integers(SEEDS)) if seed is None else seed
        )

    def step(self, action: str) -> TextTransition:
        return step_in_text(self._player, action)

    def close(self) -> None:
        self._player.close()


class TaskVectorEnv(VectorEnv):
    """`num_envs` of TaskEnv on one run, which all step at the same time."""

    def __init__(
        self,
        num_envs: int,
        target: Targets | Run,
        *,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        task: str | None = None,
        ttl: float | None = None,
        **options: Any,
    ) -> None:
        self.num_envs = num_envs
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_action_space = AnyText()
        self.single_observation_space = AnyText()
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._threads = ThreadPoolExecutor(num_envs)
        self._owner = Player(target, ttl, options)
        self.envs = [TaskEnv(self._owner.run(), task=task, ttl=ttl) for _ in range(num_envs)]
        self._observations = [""] * num_envs
        self._has_ended = [False] * num_envs

    def _each(self, work: Callable[[int], T], indexes: Iterable[int]) -> list[T]:
        """All of it ends before the first failure is raised."""
        futures = [self._threads.submit(work, index) for index in indexes]
        wait(futures)
        return [future.result() for future in futures]

    def _gather(self, indexes: Iterable[int], infos: Iterable[Json]) -> Json:
        gathered: Json = {}
        for index, info in zip(indexes, infos, strict=True):
            gathered = self._add_info(gathered, info, index)
        return gathered

    def _reset_one(self, index: int, seed: int | None = None, options: Json | None = None) -> Json:
        self._observations[index], info = self.envs[index].reset(seed=seed, options=options)
        self._has_ended[index] = False
        return info

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Json | None = None
    ) -> tuple[tuple[str, ...], Json]:
        """One seed counts up from member to member. `options` may have a `task` and a `reset_mask`."""
        members = range(self.num_envs)
        seeds = (
            [None if seed is None else seed + i for i in members] if isinstance(seed, int | None) else seed
        )
        mask = (options or {}).get("reset_mask", [True] * self.num_envs)
        self._check_count(seeds, "seeds")
        self._check_count(mask, "items in reset_mask")
        chosen = [index for index in members if mask[index]]
        infos = self._each(lambda index: self._reset_one(index, seeds[index], options), chosen)
        return tuple(self._observations), self._gather(chosen, infos)

    def _check_count(self, items: Sequence[object], noun: str) -> None:
        if len(items) != self.num_envs:
            raise ValueError(f"there are {len(items)} {noun} for {self.num_envs} environments")

    def _step_one(self, index: int, action: str) -> tuple[float, bool, bool, Json]:
        if self._has_ended[index]:
            return 0.0, False, False, self._reset_one(index)
        observation, reward, terminated, truncated, info = self.envs[index].step(action)
        self._observations[index] = observation
        self._has_ended[index] = terminated or truncated
        if self._has_ended[index] and self.autoreset_mode == AutoresetMode.SAME_STEP:
            info = {"final_obs": observation, "final_info": info} | self._reset_one(index)
        return reward, terminated, truncated, info

    def step(self, actions: Sequence[str]) -> tuple[tuple[str, ...], Any, Any, Any, Json]:
        self._check_count(actions, "actions")
        if self.autoreset_mode == AutoresetMode.DISABLED and any(self._has_ended):
            raise gymnasium.error.ResetNeeded("reset the members that have ended, with a reset_mask")
        members = range(self.num_envs)
        results = self._each(lambda index: self._step_one(index, actions[index]), members)
        rewards, terminations, truncations, infos = zip(*results, strict=True)
        arrays = numpy.array(rewards), numpy.array(terminations), numpy.array(truncations)
        return tuple(self._observations), *arrays, self._gather(members, infos)

    def close_extras(self, **_: Any) -> None:
        self._threads.shutdown()
        for env in self.envs:
            env.close()
        self._owner.close()


gymnasium.register(
    "Rollcage-v0", entry_point=f"{__name__}:TaskEnv", vector_entry_point=f"{__name__}:TaskVectorEnv"
)
