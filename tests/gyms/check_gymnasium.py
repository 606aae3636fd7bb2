"""Gymnasium and GEM on the tasks of tests/test_gyms.py."""

import json
import warnings

import gem
import gymnasium
import numpy
from checks import LEAVE_MARK, WRITE_SEVEN, kill_marked_sandbox, raises, run_checks, run_example
from directly import play
from gem.wrappers.observation_wrapper import ObservationWrapper
from gymnasium.utils import env_checker
from gymnasium.vector import AutoresetMode

import rollcage
import rollcage.gem
from rollcage.gymnasium import write_call

ID = "rollcage.gymnasium:Rollcage-v0"
GEM_ID = "rollcage:Task-v0"
SOLVE = write_call("bash", WRITE_SEVEN)
MAKERS = (lambda **options: gymnasium.make(ID, **options), lambda **options: gem.make(GEM_ID, **options))


def check_with_gymnasiums_checker():
    with gymnasium.make(ID, target=["tasks/seven", "tasks/word"]) as env, warnings.catch_warnings():
        warnings.simplefilter("error")
        env_checker.check_env(env.unwrapped)
        assert {env.reset(seed=seed)[1]["task"] for seed in range(12)} == {"seven", "word"}
        assert env.reset(options={"task": "word"})[1]["task"] == "word"


def check_an_episode_and_a_budget():
    for make in MAKERS:
        env = make(target="tasks/seven", max_turns=2)
        observation, _ = env.reset(seed=1)
        assert '"name": "bash"' in observation
        assert observation.endswith("Do the work.\n")
        assert env.step(SOLVE)[:4] == ("<tool_response>\n7\n\n</tool_response>", 0, False, False)
        assert env.step("Done.")[1:4] == (1, True, False)
        with raises(rollcage.Error, "reset()"):
            env.step("Again.")

        env.reset()
        env.step(SOLVE)
        assert env.step(SOLVE)[1:4] == (1, False, True)
        env.reset()
        assert env.step("I would rather not.")[1:4] == (0, True, False)
        env.close()


def check_a_second_message_with_other_tools():
    with gymnasium.make(ID, target="tasks/twice") as env:
        assert '"mail_send_message"' in env.reset()[0]
        observation, *rest, _ = env.step("one")
        assert (observation.split("\n")[:2], *rest) == (
            ["Say two.", "You have these tools:"],
            0,
            False,
            False,
        )
        assert '"mail_send_message"' not in observation
        assert env.step("two")[1:3] == (1, True)


def check_that_no_text_dodges_a_grade():
    env = gem.make(GEM_ID, target="tasks/seven")
    env.reset()
    for mistake in (
        "<tool_call>ls</tool_call>",
        '<tool_call>{"name": "bash", "arguments": {"command": "ls',
        '<tool_call>{"name": "a\\u0000\\ud800", "arguments": NaN}</tool_call>',
        '<tool_call>{"name": "bash", "arguments": {"command": "\\ud800"}}</tool_call>',
        '<tool_call>{"name": "", "arguments": [1]}</tool_call>',
        "\0\ud800<tool_call>" + "[" * 100_000,
    ):
        observation, *rest, _ = env.step(mistake)
        assert ("[error: " in observation, *rest) == (True, 0, False, False), (mistake[:80], observation)
    echo = write_call("bash", {"command": "echo '</tool_call></think>'"})
    assert env.step(echo + echo)[0].count("</tool_call></think>\n") == 2
    assert env.step(f"<think>I could say {SOLVE}.</think>No.\0\ud800")[1:4] == (0, True, False)
    env.close()


def check_that_faults_raise():
    for make in MAKERS:
        env = make(target="tasks/broken")
        env.reset()
        with raises(rollcage.EpisodeError, "no verdict"):
            env.step("Done.")
        env.close()

        env = make(target="tasks/seven")
        env.reset()
        env.step(write_call("bash", LEAVE_MARK))
        kill_marked_sandbox()
        for action in (SOLVE, "Done."):
            with raises(rollcage.EpisodeError, "lost"):
                env.step(action)
        env.reset()
        env.step(SOLVE)
        assert env.step("Done.")[1] == 1
        env.close()


def play_vector(mode, autoreset_mode):
    options = {"autoreset_mode": autoreset_mode} | ({"shared_memory": False} if mode == "async" else {})
    options = options if mode == "vector_entry_point" else {"vector_kwargs": options}
    envs = gymnasium.make_vec(ID, 2, mode, target="tasks/seven", **options)
    record = [envs.reset(seed=3)]
    for actions in ((SOLVE, "No."), ("Done.", SOLVE), (SOLVE, "Done.")):
        record.append(envs.step(actions))
        assert record[-1][0] in envs.observation_space
        if autoreset_mode == AutoresetMode.DISABLED:
            record.append(envs.reset(options={"reset_mask": record[-1][2]}))
    envs.close()
    return json.loads(json.dumps(record, default=numpy.ndarray.tolist))


def check_that_the_vector_environments_agree():
    for autoreset_mode in AutoresetMode:
        native = play_vector("vector_entry_point", autoreset_mode)
        assert native == play_vector("sync", autoreset_mode)
    assert [step[1] for step in native[1::2]] == [[0, 0], [1, 0], [0, 1]]
    assert native == play_vector("async", autoreset_mode)


def check_that_members_step_at_the_same_time():
    envs = gymnasium.make_vec(ID, 3, target="tasks/seven")
    envs.reset()
    shown = envs.step([write_call("bash", {"command": "date +%s.%N; sleep 0.5; date +%s.%N"})] * 3)[0]
    starts, ends = zip(*(map(float, text.split()[1:3]) for text in shown), strict=True)
    assert max(starts) < min(ends)

    envs.step([SOLVE, write_call("bash", LEAVE_MARK), SOLVE])
    kill_marked_sandbox()
    with raises(rollcage.EpisodeError, "lost"):
        envs.step(["Done.", SOLVE, "Done."])
    envs.close()


def check_gems_vectors_and_spawns():
    def wrap(env):
        return ObservationWrapper(env, include_chat_template=False)

    with rollcage.Run("tasks/seven") as run:
        for async_mode in (False, True):
            envs = gem.make_vec([GEM_ID] * 2, [wrap], async_mode=async_mode, target=run)
            envs.reset()
            assert SOLVE in envs.step([SOLVE, write_call("bash", {"command": "true"})])[0][0]
            assert envs.step(["Done.", "Done."])[1].tolist() == [1, 0]

    env = gem.make(GEM_ID, target="tasks/seven")
    env.reset()
    env.step(SOLVE)
    twin, fresh = env.spawn(same_state=True), env.spawn()
    fresh.reset()
    env.step(write_call("bash", {"command": "rm number"}))
    assert [each.step("Done.")[1] for each in (env, twin, fresh)] == [0, 1, 0]
    env.close()


def check_that_each_steps_reward_is_passed_on_once():
    guesses = [f"\\boxed{{{number}}}" for number in (99, 99, *range(1, 11))]
    for make, (library, name, folder, actions) in zip(
        MAKERS,
        (
            ("gem", "game:GuessTheNumber-v0-easy", "tasks/guessthenumber-v0-easy", guesses),
            ("gymnasium", "CartPole-v1", "tasks/cartpole-v1", [1] * 30),
        ),
        strict=True,
    ):
        env = make(target=folder)
        env.reset(seed=11)
        for action, wanted in zip(actions, play(library, name, 11, actions)[1:], strict=False):
            _, reward, terminated, truncated, _ = env.step(write_call("step", {"action": action}))
            assert (reward, terminated or truncated) == (wanted["reward"], any(wanted["end"]))
        assert terminated
        env.close()


def check_that_a_game_forks_and_can_be_lost():
    push = write_call("step", {"action": 1})
    env = gem.make(GEM_ID, target="tasks/cartpole-v1")
    env.reset(seed=5)
    env.step(push)
    twin = env.spawn(same_state=True)
    assert twin.step(push) == env.step(push)
    assert twin.step("Enough.")[1:3] == (0, True)
    assert twin.get_episode().outcome.reward == 2

    kill_marked_sandbox("referee.py")
    with raises(rollcage.EpisodeError, "lost"):
        env.step("Enough.")
    env.close()


def check_the_manual():
    for index in range(2):
        run_example("gym.md", index, {})


run_checks(globals())
