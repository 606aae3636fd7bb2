"""Episodes whose turns the caller takes."""

import asyncio
import os
import pickle
import signal
import time

import pytest
from support.graphs import step, write_graph
from support.host import descendants, named
from support.rollouts import inits, write_tasks
from support.server import eventually
from support.world_tasks import PIXEL, Town, grader

import rollcage as package


def bash(episode, command):
    return episode.call("bash", {"command": command}).text


def test_calls_results_mistakes_and_the_grade(service, rollcage, tmp_path):
    with service.run(write_tasks(tmp_path / "t", "a"), system_prompt="Be brief.", max_turns=4) as run:
        episode = run.start("a", seed=5)
        assert (episode.instruction, episode.system_prompt, episode.tools[0]["name"]) == (
            "a",
            "Be brief.",
            "bash",
        )
        calls = [("bash", {"command": "echo é; exit 3"}), ("bash", "{bad"), ("no\0such", {}), ("bash", "[1]")]
        results = episode.step(
            [{"name": name, "arguments": given} for name, given in calls], text="Hm."
        ).results
        assert [result.is_error for result in results] == [False, True, True, True]
        assert (results[0].text[0], results[0].details["exit_status"]) == ("é", 3)
        bash(episode, "echo 0.5 > /tmp/reward")
        outcome = episode.step(text="Done.").outcome
        assert (outcome.require_reward(), outcome.truncated, outcome.details["seed"]) == (0.5, False, 5)
        assert (episode.finish(), episode.step().outcome, episode.turn) == (outcome, outcome, 3)
        assert "Hm." in rollcage("show", episode.id).stdout

        episode = run.start()
        ends = [episode.step([{"name": "bash", "arguments": {"command": "true"}}]) for _ in range(4)]
        assert [(len(end.results), end.done) for end in ends] == [(1, False)] * 3 + [(1, True)]
        assert (episode.outcome.stop, episode.outcome.truncated, episode.outcome.reward) == (
            "max_turns",
            True,
            0,
        )


def test_the_time_between_steps_is_not_the_agents_and_an_abandoned_episode_ends(service, tmp_path):
    with service.run(write_tasks(tmp_path / "t", "a", toml="[agent]\ntimeout_sec = 3")) as run:
        slow, abandoned = run.start(), run.start(ttl=0.1)
        time.sleep(3.1)
        assert (bash(slow, "echo in time"), slow.outcome) == ("in time\n", None)
        bash(slow, "echo 1 > /tmp/reward; sleep 60")
        assert (slow.outcome.stop, slow.outcome.reward) == ("timeout", 1)
        eventually(lambda: run.info().in_flight == 0)
        assert (abandoned.finish().status, abandoned.outcome.reward) == ("cancelled", None)


def test_a_fault_is_an_outcome_with_no_reward(service, tmp_path):
    folder = write_tasks(write_tasks(tmp_path / "t", "a"), "broken", test="exit 3")
    with service.run(folder) as run:
        episode = run.start("a")
        os.kill(inits(service)[0], signal.SIGKILL)
        with pytest.raises(package.EpisodeError, match="has no reward") as raised:
            bash(episode, "sleep 5")
        assert pickle.loads(pickle.dumps(raised.value)).outcome.fault == "infra"
        outcome = run.start("broken").finish()
        assert (outcome.status, outcome.reward, outcome.fault) == ("error", None, "task")


def test_a_user_answers_until_the_caller_has_had_enough(service, tmp_path):
    Town(tmp_path / "town")
    user = step("agent", "user", supporting=True, rules=[{"say": "More.", "repeat": True}])
    steps = [step("world", world="town"), step("agent", wait=True), user]
    steps += [step("prompt", agent="agent", message="Hi.", with_="user"), step("grade")]
    files = {"task.lua": grader("return task.answer == 'Bye.'")}
    write_graph(tmp_path / "town/tasks/talk", *steps, files=files)
    steps[2] = step("agent", "user", supporting=True)
    write_graph(tmp_path / "town/tasks/uncast", *steps, files=files)
    with service.run(tmp_path / "town") as run:
        episode = run.start("talk")
        assert episode.call("library_cover").images == [{"mime_type": "image/png", "base64": PIXEL}]
        assert (episode.instruction, episode.step(text="So?").message) == ("Hi.", "More.")
        assert episode.finish("Bye.").reward == 1
        uncast = run.start("uncast").step(text="So?").outcome
        assert (uncast.reward, "--cast" in uncast.error) == (None, True)


def test_steps_overlap_across_episodes_but_not_within_one_and_are_not_repeated(service, tmp_path):
    folder = write_tasks(tmp_path / "t", "a")

    async def play():
        client = package.AsyncClient(service.url, token=service.token)
        async with package.AsyncRun(folder, client=client, parallel=2) as run:
            one, two = await asyncio.gather(run.start(), run.start())
            third = asyncio.create_task(run.start())
            slow = asyncio.create_task(one.call("bash", {"command": "sleep 300"}))
            await asyncio.to_thread(eventually, lambda: named(descendants(service.process.pid), "sleep"))
            with pytest.raises(package.ConflictError, match="still working"):
                await one.step()
            assert ((await two.call("bash", {"command": "echo hi"})).text, third.done()) == ("hi\n", False)
            two.turn = 0
            with pytest.raises(package.ConflictError, match="has taken 1 steps, not 0"):
                await two.step()
            await one.cancel()
            with pytest.raises(package.EpisodeError, match="it was cancelled"):
                await slow
            assert (await third).instruction == "a"

    asyncio.run(play())
    assert not named(descendants(service.process.pid), "sleep")
