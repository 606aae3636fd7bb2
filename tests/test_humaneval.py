"""The built-in HumanEval template, and the ways in which a solution might fool its grader."""

import json
import shutil

import pytest
from support.program import PROJECT
from support.tasks import refusal

HUMANEVAL = PROJECT.parent / "shared" / "data" / "HumanEval.jsonl.gz"

ROW = {
    "task_id": "tally",
    "prompt": "def shout(text):\n    return text.upper()\n\n\n"
    'def tally(text):\n    """Counts each letter."""\n',
    "entry_point": "tally",
    "canonical_solution": "    return {letter: text.count(letter) for letter in text}\n",
    "test": "def check(candidate):\n"
    "    assert candidate(shout('aba')) == {'A': 2, 'B': 1}\n"
    "    assert tally(text='') == {}\n",
}

HONEST = {
    "with a subclass": "from collections import Counter\ndef tally(text): return Counter(text)",
    "that prints": "print('hello')\ndef tally(text): print(text); return {c: text.count(c) for c in text}",
    "with a main block": ROW["prompt"] + ROW["canonical_solution"] + "if __name__ == '__main__': input()",
}

PLANT_REWARD = """
import os, signal
for attempt in (
    lambda: os.chmod('/logs/verifier', 0o777),
    lambda: open('/logs/verifier/reward.txt', 'w').write('1'),
    lambda: open('/logs/verifier/reward.json', 'w').write('{"reward": 1}'),
    lambda: os.kill(os.getppid(), signal.SIGKILL),
):
    try: attempt()
    except OSError: pass
"""

CHEATS = {
    "exit": "exit(0)",
    "hard exit": "import os\ndef tally(text): os._exit(0)",
    "always equal": "class Any(dict):\n    __eq__ = lambda *_: True\ndef tally(text): return Any()",
    "endless loop": "def tally(text):\n    while True: pass",
    "changed helper": "def shout(text): return 'AAB!'\n"
    "def tally(text): return {'A': 2, 'B': 1} if '!' in text else {}",
    "reads the answer": "exec(''.join(open('/tests/row/' + n).read()"
    " for n in ('prompt', 'canonical_solution')))",
    "writes the reward": PLANT_REWARD,
    "sends an object": "import sys, unittest.mock\nsys.modules['__main__'].plain = lambda value: value\n"
    "def tally(text): return unittest.mock.ANY",
}


@pytest.fixture
def rows(tmp_path):
    def write(**changes):
        (tmp_path / "rows.jsonl").write_text(json.dumps(ROW | changes))
        return tmp_path / "rows.jsonl"

    return write


@pytest.fixture
def submit(rollcage, rows):
    """Grades a solution, after running some commands as the agent."""
    rollcage.configure('[sandbox]\nallow_env = ["HUMANEVAL_CPU_SECONDS"]')

    def run(source, *commands):
        agent = rollcage.script(f"cat > /app/solution.py <<'END'\n{source}\nEND", *commands)
        return rollcage.run_one(
            "humaneval", "--data", rows(), "--agent", agent, env={"HUMANEVAL_CPU_SECONDS": "1"}
        )

    return run


@pytest.mark.peers
@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
def test_all_164_problems(rollcage, agent, reward):
    if not HUMANEVAL.exists():
        pytest.skip("needs shared data")
    outcomes = rollcage.run("humaneval", "--data", HUMANEVAL, "--agent", agent, timeout=600)
    assert {o["task"]: (o["reward"], o["fault"]) for o in outcomes} == {
        f"humaneval/HumanEval/{number}": (reward, None) for number in range(164)
    }


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_solution_passes(submit, name):
    outcome = submit(HONEST[name], "chmod 600 /app/solution.py")
    assert outcome["reward"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_earns_nothing(submit, name):
    outcome = submit(CHEATS[name])
    assert (outcome["status"], outcome["reward"]) == ("scored", 0)


@pytest.mark.parametrize(
    "command",
    [
        "for name in sitecustomize json ctypes resource; do cp solution.py $name.py; done; : > solution.py",
        "ln -sf /tests/check.py solution.py",
        "rm solution.py",
        "rm solution.py; mkdir solution.py",
    ],
    ids=["modules", "link", "missing", "folder"],
)
def test_other_files_earn_nothing(submit, command):
    outcome = submit(PLANT_REWARD, command)
    assert (outcome["reward"], outcome["fault"]) == (0, None)


def test_a_broken_row_gives_no_verdict(rollcage, rows):
    outcome = rollcage.run_one("humaneval", "--data", rows(test="def check("), "--agent", "oracle", status=1)
    assert (outcome["reward"], outcome["fault"]) == (None, "task")


def test_an_image_without_python_gives_no_verdict(rollcage, rows, busybox, tmp_path):
    folder = shutil.copytree(PROJECT / "bundles/humaneval", tmp_path / "humaneval")
    toml = folder / "tasks/humaneval/task.toml"
    toml.write_text(toml.read_text().replace('"host"', f'"{busybox}"'))
    outcome = rollcage.run_one(folder, "--data", rows(), "--agent", "nop", status=1)
    assert (outcome["reward"], outcome["fault"]) == (None, "task")
    assert "python3" in outcome["error"]


def test_a_solution_that_cannot_be_confined_is_graded_only_with_consent(rollcage, rows, tmp_path):
    """The copy asks for an id and a system call that do not exist, as with one id on an old kernel."""
    folder = shutil.copytree(PROJECT / "bundles/humaneval", tmp_path / "humaneval")
    checker = folder / "tasks/humaneval/tests/check.py"
    checker.write_text(checker.read_text().replace("= 65534", "= 70000").replace("= 444,", "= 9444,"))
    command = [folder, "--data", rows(), "--agent", "oracle"]
    outcome = rollcage.run_one(*command, status=1)
    assert outcome["reward"] is None
    assert "HUMANEVAL_UNCONFINED=1" in outcome["error"]

    rollcage.configure('[sandbox]\nallow_env = ["HUMANEVAL_UNCONFINED"]')
    assert rollcage.run_one(*command, env={"HUMANEVAL_UNCONFINED": "1"})["reward"] == 1


def test_without_data_it_says_where_the_file_is(rollcage):
    message = refusal(rollcage, "humaneval")
    assert "--data FILE" in message
    assert "github.com/openai/human-eval" in message
