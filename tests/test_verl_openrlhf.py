"""The agent loops, inside veRL's and OpenRLHF's own rollout code. verl/trainers.py plays them."""

import json
import subprocess

import pytest
from support.docs import fenced
from support.program import BINARY, PROJECT, Rollcage
from support.tasks import check, write_files, write_task
from support.torch_python import torch_python

pytestmark = [pytest.mark.peers, pytest.mark.parametrize("trainer", ["verl", "openrlhf"])]

PAGE = "verl-openrlhf.md"
QUIET = {"HF_HUB_OFFLINE": "1", "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}
TALK = """
step = [
  { type = "agent", id = "a", instruction = "First question." },
  { type = "prompt", agent = "a", message = "Second question." },
  { type = "grade", check = [{ name = "answer", equals = "hello" }] },
]
"""


def bash(command):
    return f"<tool_call>{json.dumps({'name': 'bash', 'arguments': {'command': command}})}</tool_call>"


WRITE = bash("echo hello | tee out")
CASES = {
    "solved": ("write", [WRITE + bash("echo second"), "Done."]),
    "wrong": (
        "write",
        ['<tool_call>{"name": "nothing", "arguments": 3}</tool_call>', "Done."],
    ),
    "long output": ("write", [bash("echo hello > out; seq 1000")]),
    "long reply": ("write", [WRITE, "hello " * 200]),
    "many turns": ("short", [bash("true")] * 9),
    "talk": ("talk", ["One.", "<think>No.</think>hello"]),
    "aborted": ("write", [WRITE, None, "Done."]),
    "broken": ("broken", ["Done."] * 3),
    "ungraded": ("ungraded", ["Done."]),
    "long prompt": ("wordy", []),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    rollcage = Rollcage(tmp_path_factory.mktemp("trainers"))
    tasks = rollcage.folder / "tasks"
    write_task(tasks / "write", test=check('[ "$(cat out)" = hello ]'))
    write_task(tasks / "broken", test="echo no verdict")
    write_task(tasks / "ungraded", test=None)
    write_task(tasks / "wordy", files={"instruction.md": "word " * 200})
    short = 'step = [{ type = "sandbox" }, { type = "agent", instruction = "Go.", max_turns = 2 }, '
    short += '{ type = "grade", check = [{ name = "always", command = "true" }] }]'
    files = {
        "tasks/talk/task.toml": TALK,
        "tasks/short/task.toml": short,
        "cases.json": json.dumps(CASES),
        "loops.yaml": fenced(PAGE, "yaml"),
        "write_rows.py": fenced(PAGE, "python"),
        "agent.py": fenced(PAGE, "python", 1),
    }
    write_files(rollcage.folder, files)
    python = torch_python(PROJECT / "tests/verl/requirements.txt")
    env = rollcage.env | QUIET | {"PYTHONPATH": str(PROJECT / "python"), "ROLLCAGE_BINARY": str(BINARY)}
    try:
        subprocess.run(
            [python, PROJECT / "tests/verl/trainers.py"],
            cwd=rollcage.folder,
            env=env,
            check=True,
            timeout=600,
        )
    finally:
        rollcage.remove_scratch()
    return json.loads((rollcage.folder / "results.json").read_text())


def test_only_the_sampled_ids_are_trained_and_as_they_were_sampled(results, trainer):
    for case in ("solved", "wrong", "long output", "long reply", "many turns", "talk"):
        result = results[trainer][case]
        mask, logprobs = [0] * len(result["ids"]), [0] * len(result["ids"])
        for call in result["calls"]:
            start, end = len(call["prompt"]), len(call["prompt"]) + len(call["sampled"])
            assert result["ids"][:end] == call["prompt"] + call["sampled"], case
            mask[start:end], logprobs[start:end] = [1] * (end - start), call["logprobs"]
        assert (result["mask"], result["logprobs"]) == (mask, logprobs), case
        assert mask[-1] == 1, case


def test_the_model_sees_the_conversation_in_its_template(results, trainer):
    solved, talk = results[trainer]["solved"], results[trainer]["talk"]
    turns = [turn.split("\n", 1) for turn in solved["text"].split("<|im_start|>")[1:]]

    assert [role for role, _ in turns] == ["system", "user", "assistant", "tool", "tool", "assistant"]
    assert turns[0][1].startswith("bash")
    assert turns[1][1].startswith("Do the work.")
    assert turns[2][1].endswith("</tool_call><|im_end|>\n")
    assert (turns[3][1].split()[0], turns[4][1].split()[0]) == ("hello", "second")
    assert (
        "One.<|im_end|>\n<|im_start|>user\nSecond question.<|im_end|>\n<|im_start|>assistant\n"
        in talk["text"]
    )
    assert (solved["reward"], talk["reward"]) == (1, 1)


def test_a_models_mistakes_are_graded(results, trainer):
    wrong = results[trainer]["wrong"]

    assert (wrong["reward"], len(wrong["calls"])) == (0, 2)


def test_work_that_meets_a_limit_is_graded(results, trainer):
    cases = [results[trainer][case] for case in ("long output", "long reply", "many turns")]

    assert [(case["reward"], len(case["calls"])) for case in cases] == [(1, 1), (1, 2), (1, 2)]


def test_an_aborted_reply_starts_a_fresh_episode(results, trainer):
    aborted = results[trainer]["aborted"]

    assert aborted["calls"][2]["prompt"] == aborted["calls"][0]["prompt"]
    assert (aborted["reward"], "tool_call" in aborted["text"]) == (0, False)


def test_faults_raise(results, trainer):
    broken, ungraded, long = (results[trainer][case] for case in ("broken", "ungraded", "long prompt"))

    assert broken["error"].startswith("EpisodeError")
    assert "no verdict" in broken["error"]
    assert "has no grader" in ungraded["error"]
    assert (len(broken["calls"]), len(ungraded["calls"])) == (3, 1)
    assert "the prompt of wordy" in long["error"]
