"""HUD gives a rollout that failed the reward 0.0. These tell that from a grade."""

from __future__ import annotations

import hud

from .._errors import Error


class UngradedError(Error):
    """One of HUD's rollouts has no reward, whatever its `reward` says."""


def reward_of(run: hud.Run) -> float | None:
    """None if the environment, the grader or the agent's own program failed. Running out of time counts."""
    has_failed = run.trace.status in ("error", "cancelled") and run.trace.stop_reason != "timeout"
    return None if has_failed or run.grade.is_error else float(run.reward)


def require_reward(run: hud.Run) -> float:
    """The same, but it raises UngradedError."""
    reward = reward_of(run)
    if reward is None:
        causes = [step.error for step in run.trace.steps if step.error] or [str(run.trace.status)]
        raise UngradedError(f"the rollout of {run.slug or run.task_id} has no reward: {'; '.join(causes)}")
    return reward
