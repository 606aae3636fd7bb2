"""What a run gives back: outcomes, groups, tokens and the results of steps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ._errors import EpisodeError
from ._results import Json, read

GroupStatus = Literal["ready", "filtered", "stale", "failed", "quarantined", "cancelled"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How an episode ended."""

    episode: str
    task: str
    status: Literal["scored", "unscored", "error", "cancelled"]
    reward: float | None
    """None unless it was scored."""
    stop: Literal["done", "timeout", "max_turns", "max_tokens", "crash", "out_of_memory"] | None
    fault: Literal["agent", "task", "model", "infra"] | None
    error: str | None
    details: Json = field(repr=False)
    """All its fields, as `rollcage run --json` prints them."""

    @property
    def truncated(self) -> bool:
        """A budget of time, turns or tokens stopped the agent."""
        return self.stop in ("timeout", "max_turns", "max_tokens")

    def require_reward(self) -> float:
        """The reward. If there is none, it raises EpisodeError."""
        if self.reward is None:
            cause = self.error or (
                "the task has no grader" if self.status == "unscored" else "it was cancelled"
            )
            raise EpisodeError(f"episode {self.episode} of {self.task} has no reward: {cause}", self)
        return self.reward


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One segment of an episode, in the ids that the model saw and sampled. The three lists are as long."""

    token_ids: list[int] = field(repr=False)
    loss_mask: list[int] = field(repr=False)
    """1 where the model sampled the id."""
    logprobs: list[float] = field(repr=False)
    """0.0 where the mask is 0."""
    turns: list[Json]
    """Each sampled span's `start`, `end` and `policy_version`."""
    images: list[Json] = field(repr=False)
    agent: str | None


@dataclass(frozen=True, kw_only=True)
class Member:
    """A scored episode of a group."""

    outcome: Outcome
    reward: float
    advantage: float
    samples: list[Sample] = field(repr=False)
    """Empty unless the run has `tokens=True`."""
    messages: list[Json] = field(repr=False)
    """The conversation, as OpenAI's chat messages."""


@dataclass(frozen=True, kw_only=True)
class Group:
    """Episodes that share a task and a seed. Each group that was submitted comes back once."""

    key: str
    position: int
    """From 1, in the order in which the run's groups finished."""
    task: str
    seed: int
    status: GroupStatus
    """Train only on `ready`. A `filtered` group has its episodes too, and the others have none."""
    reason: str | None
    """Why it is not ready."""
    evaluation: bool
    oldest_version: int | None
    """Of the policy, among its model calls. None if it made none."""
    newest_version: int | None
    replaced: int
    """How many episodes failed and were played again."""
    episodes: list[Member]


@dataclass(frozen=True, kw_only=True)
class TaskInfo:
    name: str
    instruction: str | None
    """None if it is only written when an episode starts."""
    quarantined: bool


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    id: str
    name: str | None
    tasks: int
    version: int
    paused: bool
    waiting: int
    """Groups that have not started."""
    running: int
    finished: int
    """The last position."""
    acknowledged: int
    in_flight: int
    """Episodes."""
    slowest_start: float
    """The most seconds from an episode's start to its first model call."""
    quarantined: list[str]
    servers: list[Json]
    """Each one's `url`, `episodes` and `healthy`."""
    nodes: list[Json]
    """On a cluster, each one's `node`, `episodes` and `room`."""


@dataclass(frozen=True, kw_only=True)
class ToolResult:
    name: str
    text: str
    """What a model would be shown."""
    is_error: bool
    images: list[Json] = field(repr=False)
    """Each has a `mime_type` and `base64`."""
    details: Json = field(repr=False)
    """The other members of its event in the trajectory, such as `exit_status`."""


@dataclass(frozen=True, kw_only=True)
class Step:
    """What followed one turn."""

    results: list[ToolResult]
    """One for each call, unless the episode failed on the way."""
    message: str | None
    """If the turn was an answer and the task goes on: its next message."""
    outcome: Outcome | None
    """Set when the episode has ended and been graded."""

    @property
    def done(self) -> bool:
        return self.outcome is not None


def read_outcome(facts: Json) -> Outcome:
    return read(Outcome, facts | {"details": facts})


def _read_member(facts: Json) -> Member:
    outcome = read_outcome(facts["outcome"])
    samples = [read(Sample, sample) for sample in facts["samples"]]
    return read(Member, facts | {"outcome": outcome, "reward": outcome.reward, "samples": samples})


def read_group(facts: Json) -> Group:
    return read(Group, facts | {"episodes": [_read_member(member) for member in facts["episodes"]]})


def read_step(facts: Json) -> Step:
    return Step(
        results=[read(ToolResult, result) for result in facts["results"]],
        message=facts["message"]["text"] if "message" in facts else None,
        outcome=read_outcome(facts["outcome"]) if "outcome" in facts else None,
    )
