"""TRL's asynchronous trainer, with the rollout service in place of its rollout worker."""

from __future__ import annotations

import itertools
import os
import queue
import threading
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import trl
from trl.trainer.async_grpo_trainer import RolloutSample

from .._blocking_runs import Run
from .._errors import Error
from .._results import Json
from .._run_results import Group, Member, Sample
from ._dataset import task_and_seed
from ._sampling import check_run, trainable_samples

_POLL_SECONDS = 0.2
_STOP_SECONDS = 15
_FEWEST_DROPS_TO_FAIL = 32


def _rollout_sample(group: Group, number: int, member: Member, sample: Sample) -> RolloutSample:
    length = len(sample.token_ids)
    roles = [message["role"] for message in member.messages]
    opening = roles.index("assistant") if "assistant" in roles else len(roles)
    return RolloutSample(
        prompt=member.messages[:opening],
        completion=member.messages[opening:],
        input_ids=np.asarray(sample.token_ids, dtype=np.int64),
        completion_mask=np.asarray(sample.loss_mask, dtype=np.int64),
        old_log_probs=np.asarray(sample.logprobs, dtype=np.float32),
        sampling_mask=np.zeros(0, dtype=np.int64),
        sampling_mask_counts=np.zeros(length, dtype=np.int64),
        sampler_ids=np.zeros((length, 0), dtype=np.int64),
        sampler_log_probs=np.zeros((length, 0), dtype=np.float32),
        advantage=member.advantage,
        model_version=group.oldest_version,
        group_id=number,
        metrics={"reward_trained": member.reward},
        enqueued_at=time.time(),
    )


class RolloutWorker:
    """A thread that submits the data set's tasks, and queues the groups that come back as TRL's samples.

    The public attributes and `_loop_kwargs` are those that the trainer uses of its own worker.
    """

    def __init__(self, run: Run, dataset: Any, config: Any) -> None:
        self.rollout_buffer: queue.Queue[RolloutSample | int] = queue.Queue()
        """Samples, and the numbers of groups that gave none."""
        self.metrics_queue: queue.Queue[Json] = queue.Queue()
        self.token_allowance = SimpleNamespace(value=0)
        """How many tokens may have been queued in all. The trainer raises it as it takes samples."""
        self._loop_kwargs: Json = {"dataset_start_index": 0, "consumed_groups": []}
        """Where a resumed checkpoint stood."""
        self._run = run
        self._dataset = dataset
        self._config = config
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._failure: Exception | None = None
        self._heartbeat = time.monotonic()
        self._unfinished: dict[str, int] = {}
        self._queued_tokens = 0
        self._group_tokens: float | None = None
        self._drops = 0

    def start(self) -> None:
        if not self._thread:
            # The checkpoint says which tasks are still to be trained on, so an earlier trainer's groups go.
            self._run.cancel()
            self._stopping.clear()
            self._heartbeat = time.monotonic()
            self._thread = threading.Thread(target=self._work, name="rollcage-rollouts", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._stopping.set()
            self._thread.join(_STOP_SECONDS)
            self._thread = None

    def update_model_version(self, model_version: int) -> None:
        """The trainer calls this while vLLM is paused, so later calls are answered by the new weights."""
        self._run.update(version=model_version)

    def check_health(self, stale_after_s: float) -> None:
        if self._failure:
            raise RuntimeError(f"the rollout worker failed: {self._failure}") from self._failure
        if (silence := time.monotonic() - self._heartbeat) > stale_after_s:
            raise RuntimeError(f"the Rollcage server has not answered for {silence:.0f} s")

    def _wishes(self) -> Iterator[tuple[int, Json]]:
        """Without end, each with TRL's number for its group."""
        consumed = set(self._loop_kwargs["consumed_groups"])
        rows = itertools.chain.from_iterable(itertools.repeat(self._dataset))
        for number, row in enumerate(itertools.islice(rows, self._loop_kwargs["dataset_start_index"], None)):
            if number not in consumed:
                task, seed = task_and_seed(row["prompt"])
                size = self._config.num_generations
                yield number, {"key": os.urandom(12).hex(), "task": task, "seed": seed, "size": size}

    def _has_room(self) -> bool:
        """Until a group has shown how long its episodes are, one runs at a time."""
        count = len(self._unfinished)
        most = max(1, self._config.max_concurrent_rollouts // self._config.num_generations)
        expected = self._queued_tokens + count * (self._group_tokens or 0)
        return count < (most if self._group_tokens else 1) and bool(expected < self.token_allowance.value)

    def _work(self) -> None:
        try:
            wishes = self._wishes()
            number, wish = next(wishes)
            while not self._stopping.is_set():
                while self._has_room() and self._run.submit([wish], timeout=0):
                    self._unfinished[wish["key"]] = number
                    number, wish = next(wishes)
                for group in self._run.take(timeout=_POLL_SECONDS):
                    if group.key in self._unfinished:
                        self._deliver(group, self._unfinished.pop(group.key))
                    self._run.acknowledge(group)
                self._heartbeat = time.monotonic()
            self._run.cancel(self._unfinished)
            self._unfinished.clear()
        except Exception as error:
            self._failure = error

    def _deliver(self, group: Group, number: int) -> None:
        samples = [
            _rollout_sample(group, number, member, sample)
            for member in group.episodes
            for sample in trainable_samples(member)
        ]
        tokens = sum(len(sample.input_ids) for sample in samples)
        if tokens:
            self._group_tokens = 0.9 * (self._group_tokens or tokens) + 0.1 * tokens
        rewards = [member.reward for member in group.episodes]
        is_useful = group.status == "ready" and len(set(rewards)) > 1 and samples
        status = "filtered" if group.status == "ready" and not is_useful else group.status
        metrics: Json = {f"rollcage/{status}_count": 1.0, "rollcage/replaced_count": float(group.replaced)}
        self.metrics_queue.put(metrics | ({"reward": (sum(rewards), len(rewards))} if rewards else {}))
        if is_useful:
            self._drops = 0
            self._queued_tokens += tokens
            for sample in samples:
                self.rollout_buffer.put(sample)
            return
        self.rollout_buffer.put(number)
        self._drops += 1
        if self._drops >= max(len(self._dataset), _FEWEST_DROPS_TO_FAIL):
            cause = group.reason or "its rewards were all equal"
            raise Error(
                f"{self._drops} groups in a row gave nothing to train on; the last was {status}: {cause}"
            )


def _scored_by_rollcage(**_: Any) -> None:
    """TRL insists on a reward function, which only the worker that is replaced would call."""


class AsyncGRPOTrainer(trl.AsyncGRPOTrainer):
    """Trains on the groups of a run that has an agent, `tokens=True` and the config's `temperature`."""

    def __init__(self, model: Any, *, run: Run, args: Any, train_dataset: Any, **options: Any) -> None:
        check_run(run, args)
        if unused := sorted(options.keys() & {"reward_funcs", "tools", "environment_factory"}):
            raise ValueError(f"{unused[0]} would not be used: the run's tasks have the tools and the graders")
        if args.score_centering or args.top_k > 0 or args.top_p < 1 or args.min_p:
            raise ValueError(
                "Rollcage keeps the log-probabilities of sampled tokens alone; "
                "set score_centering=False, and leave top_k, top_p and min_p unset"
            )
        if not hasattr(train_dataset, "__len__"):
            raise TypeError("train_dataset must have a length; make it with rollcage.trl.task_dataset()")
        super().__init__(model, _scored_by_rollcage, args=args, train_dataset=train_dataset, **options)
        if self._lora_sync:
            raise ValueError(
                "TRL would serve each version of the adapter under a new name, and a run asks for one model; "
                "start vLLM without --enable-lora, so that TRL sends merged weights"
            )
        if self.accelerator.is_main_process:
            self.rollout_worker = RolloutWorker(run, train_dataset, args)
            self.rollout_queue = self.rollout_worker.rollout_buffer
