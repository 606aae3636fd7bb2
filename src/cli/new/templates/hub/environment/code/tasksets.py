"""A package for verifiers 0.4, which exports a Taskset."""

import os
from collections.abc import Iterator
from typing import Any

import verifiers.v1 as vf
from package import Play, UnusableError
from verifiers.v1 import errors, runtimes
from verifiers.v1.configs.agent import agent_config_fields
from verifiers.v1.rollout import Rollout
from verifiers.v1.utils.loaders import load_environment, resolve_env_config
from work_runtime import WorkRuntime

KEY_VARIABLE = "ROLLCAGE_PROXY_API_KEY"
UNFINISHED = ("setup_timeout", "finalize_timeout", "scoring_timeout")


def pick_runtime(config: Any) -> Any:
    """What verifiers would run on its host stays here, and its container is the sandbox `work`."""
    return runtimes.SubprocessRuntime if config.type == "subprocess" else WorkRuntime


def could_be_models(error: Exception, play: Play) -> bool:
    """The proxy reports an outage by itself, and the engine a lost sandbox, whatever is graded here."""
    if isinstance(error, errors.ProviderError):
        return error.status_code == 400 or play.agent_left.is_set()
    if isinstance(error, errors.SandboxError):
        return WorkRuntime.is_broken
    return isinstance(error, errors.HarnessError | errors.InterceptionError)


def watch_rollouts(play: Play) -> None:
    """verifiers leaves a crashed rollout out, which would let a model crash its way around a low reward."""
    fail, close = Rollout.fail, Rollout.close

    def fail_or_stop(rollout: Any, error: Exception) -> None:
        if could_be_models(error, play) and rollout.trace.num_turns and not rollout.closed:
            play.crash = str(error)
            rollout.trace.stop("crash")
        else:
            fail(rollout, error)

    async def release_and_close(rollout: Any) -> Any:
        play.turns_over.set()
        return await close(rollout)

    Rollout.fail, Rollout.close = fail_or_stop, release_and_close


def read_verdict(episode: Any) -> tuple[float, dict[str, Any]]:
    if not episode.ok and WorkRuntime.is_broken and episode.num_turns:
        return 0.0, {"note": "the model broke its sandbox, so the rubric could not look there"}
    if not episode.ok:
        found = [error for holder in (*episode.traces, episode) for error in holder.errors]
        raise UnusableError("; ".join(f"{error.type}: {error.message}" for error in found))
    [trace] = episode.traces
    if trace.stop_condition in UNFINISHED or None in trace.rewards.values():
        raise UnusableError(f"the rubric did not finish: {trace.stop_condition}")
    if not trace.num_turns:
        raise UnusableError(f"the model never replied: {trace.stop_condition}")
    if not trace.rewards:
        raise UnusableError("the package recorded no reward")
    scores = {name: reward.score for name, reward in trace.rewards.items()}
    return trace.reward, {"scores": scores, "metrics": trace.metrics}


class Package:
    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        runtimes._runtime_cls = pick_runtime
        config = resolve_env_config(arguments | {"taskset": {"id": name} | arguments.get("taskset", {})})
        seats = agent_config_fields(config)
        if len(seats) != 1:
            raise UnusableError(
                f"it has {len(seats)} agents ({', '.join(seats)}), and only one can be played"
            )
        # The package's own choice of runtime, model and server gives way to the run's.
        ours = {"runtime": vf.DockerConfig(), "model": None, "client": None, "retries": vf.RetryConfig()}
        updates = {role: seat.model_copy(update=ours) for role, seat in seats.items()}
        self.env = load_environment(config.model_copy(update=updates | {"retries": vf.RetryConfig()}))
        self.task_type = self.env.taskset.task_type()
        servers = self.task_type.toolsets(config.taskset.task)
        self.needs_itself_in_work = any(getattr(server.config, "colocated", False) for server in servers)

    def rows(self, split: str | None, limit: int | None) -> Iterator[tuple[str, Any]]:
        if split:
            raise UnusableError("--split is for older packages; a taskset takes its own in --arguments")
        if not self.env.taskset.bounded and not limit:
            raise UnusableError("its rows never end; give --limit")
        for task in self.env.taskset:
            for key in ("image", "agent_user"):
                if value := getattr(task.data, key):
                    raise UnusableError(
                        f"row {task.data.idx} has the {key} {value!r}, which is not supported"
                    )
            yield task.data.prompt_text, task.data.model_dump(mode="json")

    async def play(self, row: Any, play: Play) -> tuple[float, dict[str, Any]]:
        task = self.task_type(self.task_type.data_type().model_validate(row), self.env.config.taskset.task)
        if play.system_prompt:
            task = task.with_system_prompt(play.system_prompt)
        os.environ[KEY_VARIABLE] = play.key
        client = vf.EvalClientConfig(base_url=f"http://work:{play.port}/v1", api_key_var=KEY_VARIABLE)
        WorkRuntime.agent_left = play.agent_left
        watch_rollouts(play)
        async with self.env.serving():
            return read_verdict(await self.env.run_episode(task, vf.ModelContext(play.model, client)))
