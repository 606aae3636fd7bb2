"""Both of TRL's trainers on the rollout service, with a scripted model server that reports ids."""

import itertools
import json
import os
import re
from types import SimpleNamespace

import pytest
import torch
import trl
from support import tokenizer
from support.docs import fenced
from support.host import wait_for
from support.model_server import ModelServer, Reply, failure
from support.model_server import run as bash
from support.tasks import check, write_task
from trl.trainer import async_grpo_trainer
from trl_parts import QUIET, Recorder, byte_tokenizer, lose_sandbox_that_sleeps, tiny_model, weights

from rollcage.trl import AsyncGRPOTrainer, rewards, rollout_func, task_dataset
from rollcage.trl._worker import RolloutWorker

VOCABULARY = 300


@pytest.fixture
def policy(monkeypatch):
    """Every second episode of a task solves it. But `easy` is always solved, and `down` has an outage."""
    for index, word in enumerate(tokenizer.WORDS):
        monkeypatch.setitem(tokenizer.IDS, word, 270 + index)
    counts = {}

    def reply(request):
        name = request.body["messages"][0]["content"].strip()
        if name == "down":
            return failure(401)
        if len(request.body["messages"]) > 1:
            return Reply("hello", pieces=["he", "llo"])
        solves = next(counts.setdefault(name, itertools.count())) % 2 == 0 or name == "easy"
        answer = bash(server.first.pop() if server.first else f"echo {41 + solves} | tee answer")
        answer.reasoning = "Hm."
        return answer

    with ModelServer() as server:
        server.first = []
        server.tokens = tokenizer.Tokens()
        server.script(reply)
        yield server


@pytest.fixture
def run_of(open_run, policy, tmp_path):
    def make(*names, **options):
        grader = check("grep -qx 42 answer")
        tasks = [write_task(tmp_path / name, test=grader, files={"instruction.md": name}) for name in names]
        usual = {"agent": "model:tiny", "servers": [policy.url], "tokens": True, "temperature": 1.0}
        return open_run(*tasks, **usual | options)

    return make


def trainer_for(run, folder, **options):
    parts = {"rollout_func": rollout_func(run), "reward_funcs": rewards(), "train_dataset": task_dataset(run)}
    return Recorder(tiny_model(VOCABULARY), folder, **parts | options)


def rows(batch):
    """Each row's ids, those that are in the loss, their log-probabilities, and its advantage."""
    for row, advantage in enumerate(batch["advantages"].tolist()):
        kept = batch["completion_mask"][row].bool()
        trained = kept & batch["tool_mask"][row].bool()
        prompt = batch["prompt_ids"][row][batch["prompt_mask"][row].bool()]
        yield SimpleNamespace(
            ids=prompt.tolist() + batch["completion_ids"][row][kept].tolist(),
            trained=batch["completion_ids"][row][trained].tolist(),
            positions=(trained.nonzero().flatten() + len(prompt)).tolist(),
            logprobs=batch["sampling_per_token_logps"][row][trained].tolist(),
            advantage=advantage,
        )


def text(ids):
    return "".join(chr(id) if id < 256 else tokenizer.WORDS[id - 270] for id in ids)


def test_rows_are_the_sampled_ids_in_the_order_of_the_prompts(run_of, policy, tmp_path):
    run = run_of("a", "b", "c", queue_size=1, ready_size=1)
    roll_out, asked = rollout_func(run), []

    def watched(prompts, trainer):
        asked.append("".join(prompt[0]["task"] for prompt in prompts))
        return roll_out(prompts, trainer)

    held_out = {"eval_dataset": task_dataset(run, "b"), "config": {"num_generations_eval": 2}}
    trainer = trainer_for(run, tmp_path, rows=12, steps=2, rollout_func=watched, **held_out)
    before = weights(trainer.model)
    trainer.train()
    assert trainer.evaluate()["eval_reward"] == 0.5
    assert asked == ["aaaabbbbcccc"] * 2 + ["bb"]
    assert len(policy.requests) == 2 * 26
    whole = [prompt + sampled for prompt, sampled in (request.ids for request in policy.requests)]
    for name, row in zip(asked[0], rows(trainer.batches[0]), strict=True):
        assert row.ids in whole
        assert f"<user>{name}<end>" in text(row.ids)
        number = 42 if row.advantage == 0.5 else 41
        call = f'<call>bash {{"command": "echo {number} | tee answer"}}'
        assert text(row.trained) == f"<think>Hm.</think>{call}<end>hello<end>"
        assert row.trained[-3:-1] == [tokenizer.IDS["he"], tokenizer.IDS["llo"]]
        assert f"<tool>{number}\n<end>" in text(row.ids)
        assert row.logprobs == list(map(tokenizer.logprob, row.trained, row.positions))
    assert not torch.equal(before, weights(trainer.model))
    info = run.info()
    assert (info.version, info.finished, info.acknowledged) == (2, 7, 7)


def test_an_episode_is_replaced_and_a_failed_group_is_masked(run_of, policy, server, tmp_path):
    def tidy(completions, **_):
        return [0.25] * len(completions)

    run = run_of("easy", "down")
    run.submit("easy", size=1)  # As if left by an earlier trainer.
    wait_for(lambda: run.info().finished)
    policy.first = ["sleep 60"]
    lose_sandbox_that_sleeps(server)
    trainer = trainer_for(run, tmp_path, rows=8, reward_funcs=rewards(tidy))
    trainer.train()
    assert [bool(row.trained) for row in rows(trainer.batches[0])] == [True] * 4 + [False] * 4
    assert (trainer.logged("reward"), trainer.logged("rollcage/masked")) == ([1.25], [0.5])
    assert not policy.first
    assert weights(trainer.model).isfinite().all()


def test_of_several_segments_the_one_with_most_sampled_tokens_is_trained_on(run_of, policy, tmp_path):
    policy.tokens.drops_reasoning = True
    trainer = trainer_for(run_of("a"), tmp_path)
    with pytest.warns(UserWarning, match="one row for an episode"):
        trainer.train()
    assert trainer.logged("rollcage/segments_left_out") == [1]
    for row in rows(trainer.batches[0]):
        assert re.fullmatch(r"<think>Hm.</think><call>[^<]*<end>", text(row.trained))


def test_mistakes_stop_the_trainer_before_any_episode(run_of, policy, tmp_path):
    run = run_of("a")
    bare = task_dataset(run).map(lambda _: {"prompt": "a"}, remove_columns="prompt")
    for own, options, message in [
        (run_of("a", tokens=None), {}, "tokens=True"),
        (run_of("a", temperature=None), {}, "temperature=1.0"),
        (run, {"config": {"temperature": 0.5}}, "temperature=0.5"),
        (run, {"reward_funcs": lambda **_: []}, "would turn a failed episode into a low score"),
        (run, {"train_dataset": bare}, "names no task"),
    ]:
        with pytest.raises(ValueError, match=message):
            trainer_for(own, tmp_path, **options).train()
    assert not policy.requests


def plain_attention(query, key, value, cu_seqlens_q, cu_seqlens_k, softmax_scale, **_):
    """What FlashAttention computes for packed sequences, each causal from its end."""
    parts = []
    for (start, end), (first, last) in zip(
        *map(itertools.pairwise, (cu_seqlens_q, cu_seqlens_k)), strict=True
    ):
        heads = [part.transpose(0, 1) for part in (query[start:end], key[first:last], value[first:last])]
        mask = torch.ones(end - start, last - first, dtype=torch.bool).tril(int(last - first - end + start))
        parts.append(torch.nn.functional.scaled_dot_product_attention(*heads, mask, scale=softmax_scale))
    return torch.cat(parts, dim=1).transpose(0, 1)


class NoTransfer:
    def __init__(self, **_):
        pass

    def __getattr__(self, _):
        return lambda *_: None


@pytest.fixture
def asynchronous(monkeypatch, policy, tmp_path):
    """Makes the real trainer, less what needs a GPU: attention, NCCL and the figure for its speed."""
    kernel = SimpleNamespace(flash_attn_varlen_func=plain_attention)
    monkeypatch.setattr(async_grpo_trainer, "_flash_attn", lambda _: kernel)
    monkeypatch.setattr(async_grpo_trainer, "WeightTransferClient", NoTransfer)
    monkeypatch.setattr(async_grpo_trainer, "get_peak_flops_per_device", lambda *_: None)

    def make(run, options=None, **config):
        usual = {"num_generations": 2, "token_budget": 400, "score_centering": False, "save_strategy": "no"}
        # The scripted log-probabilities are not the tiny model's, and would all count as outliers.
        usual |= {"vllm_importance_sampling_clip_min": 1e-9, "vllm_importance_sampling_clip_max": 1e9}
        usual |= {"vllm_server_base_url": policy.origin, "max_staleness": 2}
        args = trl.AsyncGRPOConfig(tmp_path / "output", **QUIET | usual | config)
        parts = {"train_dataset": task_dataset(run), "processing_class": byte_tokenizer()} | (options or {})
        trainer = AsyncGRPOTrainer(tiny_model(VOCABULARY), run=run, args=args, **parts)
        trainer.queued = []
        put = trainer.rollout_queue.put
        trainer.rollout_queue.put = lambda item: (trainer.queued.append(item), put(item))
        return trainer

    return make


def samples_of(trainer):
    return [item for item in trainer.queued if not isinstance(item, int)]


def test_the_asynchronous_trainer_trains_on_each_segment_with_our_advantages(run_of, policy, asynchronous):
    policy.tokens.drops_reasoning = True
    run = run_of("down", "easy", "a", advantage="centered")
    trainer = asynchronous(run, max_steps=6, max_concurrent_rollouts=2)
    before = weights(trainer.model)
    trainer.train()
    assert trainer.state.global_step == 6
    assert not torch.equal(before, weights(trainer.model))
    assert trainer.queued[:2] == [0, 1]
    assert {number % 3 for number in trainer._trained_groups} == {2}
    samples = samples_of(trainer)
    assert sorted(sample.advantage for sample in samples if sample.group_id == 2) == [-0.5, -0.5, 0.5, 0.5]
    calls = [request.ids for request in policy.requests]
    for sample in samples:
        trained = sample.completion_mask == 1
        assert (sample.input_ids[~trained].tolist(), sample.input_ids[trained].tolist()) in calls
        assert ("42" in json.dumps(sample.completion[1]["content"])) == (sample.advantage > 0)
    versions = [sample.model_version for sample in samples]
    assert versions[0] == 1 < versions[-1] <= run.info().version == 7
    logged = {name for entry in trainer.state.log_history for name in entry}
    assert {"reward", "rollcage/failed_count", "rollcage/filtered_count", "rollcage/ready_count"} <= logged
    assert run.info().acknowledged >= len({getattr(item, "group_id", item) for item in trainer.queued})
    wait_for(lambda: run.info().in_flight == 0)


def test_a_resumed_trainer_goes_on_with_the_tasks_that_its_checkpoint_had_not_had(
    run_of, asynchronous, tmp_path
):
    names = "abcdefghij"
    first = asynchronous(
        run_of(*names, name="kept"), token_budget=200, max_steps=4, save_strategy="steps", save_steps=2
    )
    first.train()
    checkpoint = tmp_path / "output/checkpoint-2"
    state = json.loads((checkpoint / "rollout_state.json").read_text())
    start = state["prompt_index"]
    had = {*range(start), *(start + number for number in state["consumed_groups"])}
    second = asynchronous(run_of(*names, name="kept"), max_steps=4, max_concurrent_rollouts=2)
    second.train(resume_from_checkpoint=str(checkpoint))
    tasks = {sample.group_id: sample.prompt[-1]["content"] for sample in samples_of(second)}
    wanted = [name for index, name in enumerate(names) if index not in had]
    assert 0 < len(had) < 8
    assert list(tasks.values())[:2] == wanted[:2]
    assert samples_of(second)[0].model_version == state["model_version"] + 1


@pytest.fixture
def worker_of():
    workers = []

    def make(run):
        config = SimpleNamespace(num_generations=2, max_concurrent_rollouts=8)
        workers.append(RolloutWorker(run, task_dataset(run), config))
        workers[-1].token_allowance.value = 1
        return workers[-1]

    yield make
    for worker in workers:
        worker.stop()


def test_the_worker_drops_a_stale_group_and_keeps_to_its_allowance(run_of, policy, worker_of):
    run = run_of("a", max_staleness=1)
    worker = worker_of(run)
    policy.first = ["sleep 60"]
    worker.start()
    wait_for(lambda: len(policy.requests) == 3)
    worker.update_model_version(2)
    assert worker.rollout_buffer.get(timeout=30) == 0
    assert worker.metrics_queue.get()["rollcage/stale_count"] == 1
    samples = [worker.rollout_buffer.get(timeout=30) for _ in range(2)]
    assert [(sample.group_id, sample.model_version) for sample in samples] == [(1, 2)] * 2
    beat = worker._heartbeat
    wait_for(lambda: worker._heartbeat > beat + 0.3)
    info = run.info()
    assert (info.finished, info.acknowledged, info.running, info.waiting) == (2, 2, 0, 0)
    worker.check_health(30)


def test_the_worker_raises_when_nothing_can_be_trained_on_or_the_server_is_gone(run_of, server, worker_of):
    hopeless, cut_off = worker_of(run_of("down")), worker_of(run_of("a"))
    hopeless.start()
    hopeless._thread.join(60)
    with pytest.raises(RuntimeError, match="32 groups in a row gave nothing to train on"):
        hopeless.check_health(300)
    cut_off.start()
    os.kill(server.process.pid, 9)
    server.process.wait()
    cut_off._thread.join(60)
    with pytest.raises(RuntimeError, match="the rollout worker failed"):
        cut_off.check_health(300)


def test_the_asynchronous_trainer_refuses_what_it_cannot_honour(run_of, asynchronous):
    run = run_of("a")
    for config in ({"score_centering": True}, {"top_k": 5}, {"top_k": 5, "top_p": 0.9}):
        with pytest.raises(ValueError, match="sampled tokens alone"):
            asynchronous(run, **config)
    with pytest.raises(ValueError, match="reward_funcs would not be used"):
        asynchronous(run, {"reward_funcs": rewards()})


def test_the_manuals_examples(server, policy, asynchronous, tmp_path):
    write_task(tmp_path / "my-tasks/a", test=check("grep -qx 42 answer"))
    usual = QUIET | {"num_generations": 2, "max_steps": 1, "save_strategy": "no"}
    configs = [
        trl.GRPOConfig("output", per_device_train_batch_size=2, **usual),
        trl.AsyncGRPOConfig("output", score_centering=False, token_budget=400, **usual),
    ]
    for index, config in enumerate(configs, 1):
        names = {"model": tiny_model(VOCABULARY), "tokenizer": byte_tokenizer(), "config": config}
        names["server_url"] = policy.url
        exec(fenced("trl.md", "python", index), names)
        assert names["trainer"].state.global_step == 1
        assert 0 < names["trainer"].state.log_history[0]["reward"] < 1
