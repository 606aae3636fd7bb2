"""The installed package, of either kind."""

import asyncio
import gc
import importlib
import importlib.metadata
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

HOME = Path("/opt/hub")


class UnusableError(Exception):
    """Its message says all, so it needs no traceback."""


@dataclass
class Play:
    """One episode, as the agent has asked for it."""

    model: str
    port: int
    """In the sandbox `work`. It leads to the model proxy."""
    key: str
    system_prompt: str
    agent_left: asyncio.Event = field(default_factory=asyncio.Event)
    """The agent was ended: by a budget, its clock or the model's own commands."""
    turns_over: asyncio.Event = field(default_factory=asyncio.Event)
    """No more model calls will come, so the agent may go."""
    crash: str | None = None
    """Why the harness stopped short."""


class Package(Protocol):
    needs_itself_in_work: bool

    def rows(self, split: str | None, limit: int | None) -> Iterator[tuple[str, Any]]:
        """Each row's prompt, and all that play() needs of it as JSON."""

    async def play(self, row: Any, play: Play) -> tuple[float, dict[str, Any]]:
        """The reward, and what else the rubric has to say. Raises if there is none."""


def read_wish() -> dict[str, Any]:
    wish: dict[str, Any] = json.loads((HOME / "hub.json").read_text(encoding="utf-8"))
    return wish


def open_package() -> Package:
    wish = read_wish()
    name = wish["module"] or (HOME / "name").read_text().lower()
    release = importlib.metadata.version("verifiers")
    kind = "tasksets" if tuple(map(int, release.split(".")[:2])) >= (0, 4) else "environments"
    # These imports make a great many objects and free none.
    gc.disable()
    package: Package = importlib.import_module(kind).Package(name, wish["arguments"])
    gc.freeze()
    gc.enable()
    return package
