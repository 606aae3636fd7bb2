"""HUD both ways: TaskRuntime serves Rollcage's tasks, and SandboxRuntime runs HUD's environments."""

from ._rewards import UngradedError, require_reward, reward_of
from ._sandboxes import SandboxRuntime
from ._tasks import TaskRuntime, make_environment

__all__ = [
    "SandboxRuntime",
    "TaskRuntime",
    "UngradedError",
    "make_environment",
    "require_reward",
    "reward_of",
]
