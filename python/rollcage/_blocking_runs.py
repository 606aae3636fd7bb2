"""The blocking counterparts of runs and episodes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._blocking import Client, _blocking, _inner_of
from ._episodes import AsyncEpisode
from ._options import StrPath
from ._results import Json
from ._run_results import Group, Outcome
from ._runs import AsyncRun
from ._transport import finish

if TYPE_CHECKING:
    from typing_extensions import Self


class Episode:
    """An episode of a run whose agent is `step`. Leaving its `with` block cancels it, unless it has ended.

    A call that the agent got wrong is an ordinary result, with `is_error`. A fault of the task or the machine
    ends the episode with an outcome that has no reward. The time between steps is not the agent's.
    """

    def __init__(self, inner: AsyncEpisode) -> None:
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def task(self) -> str:
        return self._inner.task

    @property
    def turn(self) -> int:
        """How many steps it has taken."""
        return self._inner.turn

    @property
    def instruction(self) -> str:
        """The message that the agent is answering."""
        return self._inner.instruction

    @property
    def system_prompt(self) -> str | None:
        return self._inner.system_prompt

    @property
    def images(self) -> list[Json]:
        """Those that came with the instruction, each with a `mime_type` and `base64`."""
        return self._inner.images

    @property
    def tools(self) -> list[Json]:
        """What may be called now: each has a `name`, a `description` and a JSON Schema as `parameters`."""
        return self._inner.tools

    @property
    def outcome(self) -> Outcome | None:
        """Set once it has ended, which a fault can make it do before its first step."""
        return self._inner.outcome

    def fork(self, count: int = 1) -> list[Episode]:
        """Episodes that go on from this turn, each with its own copy of the files, world and transcript."""
        return [Episode(child) for child in finish(self._inner.fork(count))]

    step = _blocking(AsyncEpisode.step)
    call = _blocking(AsyncEpisode.call)
    finish = _blocking(AsyncEpisode.finish)
    cancel = _blocking(AsyncEpisode.cancel)


class Run:
    """Episodes of the tasks in `targets`, which are as for `rollcage run`.

    With an `agent`, such as "model:NAME", submit() groups and take() them as they finish. Without one,
    start() episodes and take their turns yourself.

    `options` are a run's terms (`servers`, `group_size`, `max_staleness` and the rest in docs/rollouts.md)
    and the flags of `rollcage run`, with _ for -: `tokens=True, max_turns=8`. A run with a `name` is taken up
    again by whoever opens that name. It opens at once, and its `with` block closes it.
    """

    def __init__(
        self,
        *targets: StrPath,
        agent: str = "step",
        name: str | None = None,
        cluster: str | None = None,
        client: Client | None = None,
        **options: Any,
    ) -> None:
        self._inner = AsyncRun(
            *targets, agent=agent, name=name, cluster=cluster, client=_inner_of(client), **options
        )
        finish(self._inner.__aenter__())

    def __repr__(self) -> str:
        return repr(self._inner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Group]:
        while groups := self.take():
            yield groups[0]

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def position(self) -> int:
        """Of the last group taken. It starts at the last one acknowledged. Set it to go on from elsewhere."""
        return self._inner.position

    @position.setter
    def position(self, position: int) -> None:
        self._inner.position = position

    def start(
        self,
        task: str | None = None,
        *,
        seed: int | None = None,
        ttl: float | None = None,
        from_: str | None = None,
    ) -> Episode:
        """An episode at its first turn, or at the stored turn `from_` (EPISODE@TURN).

        With no `task`, the seed chooses one. It is cancelled after `ttl` (600) seconds with no step.
        """
        return Episode(finish(self._inner.start(task, seed=seed, ttl=ttl, from_=from_)))

    info = _blocking(AsyncRun.info)
    tasks = _blocking(AsyncRun.tasks)
    submit = _blocking(AsyncRun.submit)
    take = _blocking(AsyncRun.take)
    acknowledge = _blocking(AsyncRun.acknowledge)
    cancel = _blocking(AsyncRun.cancel)
    pause = _blocking(AsyncRun.pause)
    resume = _blocking(AsyncRun.resume)
    update = _blocking(AsyncRun.update)
    close = _blocking(AsyncRun.close)
