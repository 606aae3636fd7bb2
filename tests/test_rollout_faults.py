"""A served run whose sandboxes, model server and own server are killed."""

import contextlib
import os
import random
import signal
import threading

from support.model_server import Reply, run
from support.rollouts import Gate, Service, earn, inits, policy, rewards, session, turn, write_tasks
from support.runs import instruction
from support.server import eventually

GROUPS, SIZE = 50, 4
EARNED = {"half": 0.5, "whole": 1}


def test_every_group_arrives_once_and_no_fault_is_a_reward(rollcage, tmp_path):
    """The policy always earns its task's reward, in steps that each need the last."""
    folder = write_tasks(tmp_path / "tasks", *EARNED)
    servers = [Service(rollcage)]
    dice, lock, begun, killed = random.Random(8), threading.Lock(), set(), []

    def answer(request):
        with lock, contextlib.suppress(ProcessLookupError, IndexError):
            begun.add(session(request))
            if len(killed) < len(begun) * 0.05:
                victim = dice.choice(inits(servers[-1]))
                os.kill(victim, signal.SIGKILL)
                killed.append(victim)
        commands = [f"export R={EARNED[instruction(request)]}; cd /tmp", "echo $R > draft", "mv draft reward"]
        return run(commands[turn(request)]) if turn(request) < len(commands) else Reply("Done.")

    terms = {"group_size": SIZE, "parallel": 16, "max_replacements": 5, "checkpoint_seconds": 0.1}
    try:
        with policy(answer) as model:
            training = servers[0].train(folder, model, name="job", **terms)
            keys = training.submit(list(EARNED) * (GROUPS // 2))
            groups = training.take(GROUPS // 4)
        eventually(lambda: not training.info().servers[0]["healthy"])
        with policy(answer, port=model.server_port):
            groups += training.take(GROUPS // 4)
            training.acknowledge()
            assert training.info().running > 0
            restart = threading.Thread(target=lambda: servers.append(servers[0].restart()))
            restart.start()
            groups += training
            restart.join()
    finally:
        servers[-1].stop()

    assert sorted(group.key for group in groups) == sorted(keys)
    assert [group.position for group in groups] == list(range(1, GROUPS + 1))
    assert [(g.status, rewards(g)) for g in groups] == [("ready", [EARNED[g.task]] * SIZE) for g in groups]
    members = [member for group in groups for member in group.episodes]
    assert len({member.outcome.episode for member in members}) == GROUPS * SIZE
    assert {(m.outcome.stop, m.outcome.fault, len(m.samples[0].turns)) for m in members} == {
        ("done", None, 4)
    }
    assert len(killed) >= GROUPS * SIZE * 0.05
    assert sum(group.replaced for group in groups) > 0


def test_after_a_restart_a_group_keeps_its_scored_episodes_and_the_run_its_pause_and_version(
    rollcage, tmp_path
):
    folder = write_tasks(tmp_path / "tasks", "a")
    gate = Gate(earn(1))
    with (
        Service(rollcage) as first,
        policy(lambda request: earn(0.5)(request), Reply("Done."), gate) as model,
    ):
        training = first.train(folder, model, group_size=2, parallel=1, version=3)
        training.submit("a")
        eventually(lambda: gate.held and "1 scored" in rollcage("show", training.id).stdout)
        training.pause("leave")
        with first.restart():
            gate.open()
            assert (training.info().paused, training.info().version, training.take(timeout=0.1)) == (
                True,
                3,
                [],
            )
            training.resume(4)
            [group] = training.take()

    assert (rewards(group), group.oldest_version, group.newest_version, group.replaced) == ([0.5, 1], 3, 4, 0)
    assert len(set(map(session, model.requests))) == 3
