"""An episode whose turns the caller takes."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from ._api import Api, Request, segment
from ._errors import ConnectionFailedError, NotFoundError
from ._results import Json
from ._run_results import Outcome, Step, ToolResult, read_outcome, read_step


class AsyncEpisode:
    """An episode of a run whose agent is `step`. Leaving its `with` block cancels it, unless it has ended.

    A call that the agent got wrong is an ordinary result, with `is_error`. A fault of the task or the machine
    ends the episode with an outcome that has no reward. The time between steps is not the agent's.
    """

    def __init__(self, api: Api, run_path: str, facts: Json) -> None:
        self._api = api
        self._run_path = run_path
        self._path = f"{run_path}/episodes/{segment(facts['id'])}"
        self.id: str = facts["id"]
        self.task: str = facts["task"]
        self.turn = 0
        """How many steps it has taken."""
        self.instruction = ""
        """The message that the agent is answering."""
        self.system_prompt: str | None = None
        self.images: list[Json] = []
        """Those that came with the instruction, each with a `mime_type` and `base64`."""
        self.tools: list[Json] = []
        """What may be called now: each has a `name`, a `description` and a JSON Schema as `parameters`."""
        self.outcome: Outcome | None = None
        """Set once it has ended, which a fault can make it do before its first step."""
        self._learn(facts)

    def _learn(self, facts: Json) -> None:
        self.turn = facts["turn"]
        self.tools = facts.get("tools", self.tools)
        if message := facts.get("message"):
            self.instruction = message["text"]
            self.system_prompt = message.get("system_prompt")
            self.images = message["images"]
        if "outcome" in facts:
            self.outcome = read_outcome(facts["outcome"])

    def __repr__(self) -> str:
        return f"<Episode {self.id} of {self.task}>"

    async def __aenter__(self) -> AsyncEpisode:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cancel()

    async def _step(self, body: Json) -> Step:
        facts = await self._api.call(Request("POST", f"{self._path}/step", body | {"turn": self.turn}))
        self._learn(facts)
        return read_step(facts)

    async def step(self, calls: Iterable[Mapping[str, Any]] = (), *, text: str | None = None) -> Step:
        """One turn. Each call has a `name`, and `arguments` as an object or as the JSON text a model wrote.

        With no calls, `text` is the agent's answer: the episode is graded, or gets its next message.
        """
        written = [{"name": _mend(call["name"]), **_write_arguments(call.get("arguments"))} for call in calls]
        return await self._step({"calls": written, "text": _mend(text)})

    async def call(self, tool: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """A turn of one call. If the episode failed before it had a result, it raises EpisodeError."""
        step = await self.step([{"name": tool, "arguments": arguments}])
        if not step.results and step.outcome:
            step.outcome.require_reward()
        return step.results[0]

    async def finish(self, answer: str | None = None) -> Outcome:
        """Gives the last answer, leaves any later message unanswered, and grades. It may be called again."""
        while not self.outcome:
            await self._step({"text": _mend(answer), "last": True})
        return self.outcome

    async def fork(self, count: int = 1) -> list[AsyncEpisode]:
        """Episodes that go on from this turn, each with its own copy of the files, world and transcript."""
        facts = await self._api.call(Request("POST", f"{self._path}/fork", {"count": count}))
        return [AsyncEpisode(self._api, self._run_path, child) for child in facts["episodes"]]

    async def cancel(self) -> None:
        """Ends it with no grade, unless it has ended."""
        if not self.outcome:
            with contextlib.suppress(NotFoundError, ConnectionFailedError):
                self._learn(await self._api.call(Request("DELETE", self._path)))


def _mend(text: str | None) -> str | None:
    """Half a surrogate pair would make the request a bad one, and so be a way around a grade."""
    return text and text.encode(errors="replace").decode()


def _write_arguments(arguments: Any) -> Json:
    if arguments is None or isinstance(arguments, Mapping):
        arguments = dict(arguments or {})
    # As text, whatever a model made of them is the agent's mistake and not a bad request.
    return {"arguments_text": _mend(arguments) if isinstance(arguments, str) else json.dumps(arguments)}
