"""`rollcage audit --against`: contamination and duplicates."""

import csv
import gzip
import io
import json
import random
import shutil

import pytest
from support.copies import OTHER_QUESTIONS, QUESTIONS, REWORDINGS, renamed, reworded
from support.examples import check_example
from support.program import PROJECT, json_lines
from support.tasks import write_files, write_task
from support.world_tasks import Town

HUMANEVAL = PROJECT.parent / "shared" / "data" / "HumanEval.jsonl.gz"
TWINS = {7: 29, 40: 43, 46: 63, 56: 61}
PREAMBLE = (
    "You are a careful assistant. Read the whole of the problem below, think it through one step at a time, "
    "check your working twice over, and end your reply with the final answer alone on its own line. "
)
HARNESS = "\n".join(
    f"run_case {number} --timeout {number * 7} || fail 'case {number} broke'" for number in range(60)
)
CODE = {
    "task_id": "streak",
    "prompt": 'def longest_streak(days, goal):\n    """Gives the most days in a row that met the goal.\n'
    '    >>> longest_streak([3, 9, 8, 1, 7], 5)\n    2\n    """\n',
    "entry_point": "longest_streak",
    "canonical_solution": "    best = run = 0\n    for steps in days:\n"
    "        run = run + 1 if steps >= goal else 0\n"
    "        best = max(best, run)\n    return best\n",
    "test": "def check(candidate):\n    assert candidate([], 4) == 0\n"
    "    assert candidate([6, 6, 2, 9], 6) == 2\n",
}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def sentence(seed, words=14):
    dice = random.Random(str(seed))
    return " ".join("".join(dice.choices("abcdefghiklmnoprstu", k=6)) for _ in range(words)) + "?"


@pytest.fixture
def problems():
    if not HUMANEVAL.exists():
        pytest.skip("needs shared data")
    return json_lines(gzip.decompress(HUMANEVAL.read_bytes()).decode())


@pytest.fixture
def audit(rollcage, tmp_path):
    """Gives the match of each task that is found. `tasks` is a target, or rows for a template."""
    template = write_task(
        tmp_path / "set",
        image="nowhere.invalid/none",
        test=HARNESS,
        toml='[dataset]\nid = "task_id"',
        files={"instruction.md": PREAMBLE + "{{prompt}}"},
    )

    def run(tasks, against=None):
        is_rows = isinstance(tasks, list)
        target = [template, "--data", write_rows(tmp_path / "rows.jsonl", tasks)] if is_rows else [tasks]
        if isinstance(against, list):
            against = write_rows(tmp_path / "benchmark.jsonl", against)
        flags = ["--against", against] if against else ["--probe", "duplicates"]
        result = rollcage("audit", *target, *flags, "--json", status=None)
        reports = json_lines(result.stdout)
        assert result.returncode == any(report["findings"] for report in reports), result.stderr
        assert reports
        assert not is_rows or len(reports) == len(tasks)
        return {
            report["task"].removeprefix("set/"): finding["match"].removeprefix("set/").split(" (")[0]
            for report in reports
            for finding in report["findings"]
            if finding["probe"] == ("contamination" if against else "duplicates")
        }

    return run


def prompts(texts, prefix=""):
    return [{"task_id": f"{prefix}{number}", "prompt": text} for number, text in enumerate(texts)]


def prompt_alone(row):
    return {"task_id": row["task_id"], "prompt": row["prompt"]}


def themselves(rows):
    return {row["task_id"]: row["task_id"] for row in rows}


def test_the_manuals_example(rollcage):
    check_example(rollcage, "contamination.md", 1)


@pytest.mark.peers
def test_every_renamed_problem_is_named(audit, problems):
    copies = [renamed(row) for row in problems]
    assert audit(copies, HUMANEVAL) == themselves(problems)
    assert audit([prompt_alone(row) for row in copies], HUMANEVAL) == themselves(problems)
    blanked = [renamed(reworded(row, sentence(row["task_id"]), keep_examples=False)) for row in problems]
    assert audit(blanked, HUMANEVAL) == themselves(problems)


@pytest.mark.peers
def test_a_renamed_solution_alone_is_named_unless_it_is_very_short(audit, problems, tmp_path):
    for number, original in enumerate(problems):
        row = renamed(reworded(original, sentence(number), keep_examples=False))
        write_task(
            tmp_path / "folders" / str(number),
            test=f"python3 -c 'from s import *; assert {row['entry_point']}({number * 7919})'",
            solve=f"cat > s.py <<'END'\n{row['prompt']}{row['canonical_solution']}END",
            files={"instruction.md": sentence(f"asks {number}", 24)},
        )
    found = audit(tmp_path / "folders", HUMANEVAL)
    assert found == {number: f"HumanEval/{number}" for number in found}
    assert len(found) == 121


def test_renamed_and_reworded_problems_are_named(audit, problems, tmp_path):
    copies = [renamed(reworded(problems[number], prose)) for number, prose in REWORDINGS.items()]
    assert audit(copies, HUMANEVAL) == themselves(copies)

    found = audit([prompt_alone(row) for row in copies], HUMANEVAL)
    assert len(found) == 9
    assert found.items() <= themselves(copies).items()

    for number, row in zip(REWORDINGS, copies, strict=True):
        write_task(
            tmp_path / "folders" / str(number),
            test=HARNESS,
            solve=f"cat > /app/answer.py <<'END'\n{row['prompt']}{row['canonical_solution']}END",
            files={
                "instruction.md": f"{PREAMBLE}\n```python\n{row['prompt']}```",
                "tests/cases.py": row["test"],
            },
        )
    assert audit(tmp_path / "folders", HUMANEVAL) == {str(n): f"HumanEval/{n}" for n in REWORDINGS}
    assert audit(tmp_path / "folders") == {}


def test_of_humanevals_own_problems_only_the_twins_are_duplicates(audit, problems):
    assert audit(problems) == {f"HumanEval/{b}": f"HumanEval/{a}" for a, b in TWINS.items()}


@pytest.mark.peers
def test_each_problem_against_the_other_163(audit, problems):
    found = {}
    for row in problems:
        found |= audit([row], [other for other in problems if other is not row])
    pairs = TWINS | {b: a for a, b in TWINS.items()}
    assert found == {f"HumanEval/{a}": f"HumanEval/{b}" for a, b in pairs.items()}


def test_prose_with_other_names_and_numbers(audit):
    originals = prompts(original for original, _ in QUESTIONS)
    copies = prompts((copy for _, copy in QUESTIONS), "copy-")
    others = prompts(OTHER_QUESTIONS, "other-")
    expected = {f"copy-{number}": str(number) for number in range(len(QUESTIONS))}
    assert audit(copies + others, originals) == expected
    assert audit(originals + others + copies) == expected


def test_a_question_is_found_beside_other_text_and_a_short_one_only_whole(audit):
    question, short = QUESTIONS[0][0], "What is the capital of Peru?"
    chat = [{"role": "system", "content": sentence("system", 40)}, {"role": "user", "content": question}]
    benchmark = [
        {"id": "chat", "messages": chat, "working": sentence("theirs", 200)},
        {"id": "short", "q": short},
    ]
    tasks = prompts(
        [f"{sentence(1, 300)} {question} {sentence(2, 300)}", short, short.replace("Peru", "Chad")]
    )
    assert audit(tasks, benchmark) == {"0": "chat", "1": "short"}


def test_each_form_of_benchmark(rollcage, tmp_path):
    original, copy = QUESTIONS[0]
    rows = [{"n": 1, "text": sentence(1)}, {"n": 2, "text": original}]

    def table(delimiter, header=True):
        text = io.StringIO()
        lines = (
            [["n", "text"], *(row.values() for row in rows)] if header else [[original, "B"], ["Why", "A"]]
        )
        csv.writer(text, delimiter=delimiter).writerows(lines)
        return text.getvalue()

    json_rows = "".join(json.dumps(row) + "\r\n" for row in rows)
    forms = {
        "a.jsonl": ("\ufeff" + json_rows, "line 2"),
        "b.jsonl.gz": (gzip.compress(json_rows.encode()), "line 2"),
        "c.json": (json_rows, "line 2"),
        "d.csv": (table(";").encode("utf-16"), "line 3"),
        "e.tsv": (table("\t"), "line 3"),
        "f.csv": (table(",", header=False), "line 1"),
        "g.json": (json.dumps(rows, indent=2), "item 2"),
        "h.json.gz": (gzip.compress(json.dumps([sentence(1), original]).encode()), "item 2"),
        "i.json": (json.dumps({"name": "exam", "examples": rows}, indent=2), "item 2"),
        "j.json": (json.dumps({"first": rows[0], "second": rows[1]}), "second"),
        "k.txt": (f"{sentence(1)}\n\n{original}\n", "line 3"),
    }
    write_files(tmp_path, {name: content for name, (content, _) in forms.items()})
    write_task(tmp_path / "folder" / "muffins", files={"instruction.md": original})
    expected = {name: place for name, (_, place) in forms.items()} | {"folder": "muffins"}
    task = write_task(tmp_path / "task", files={"instruction.md": copy})
    flags = [f"--against={name}" for name in expected]
    [report] = json_lines(rollcage("audit", task, *flags, "--json", cwd=tmp_path, status=1).stdout)
    assert {finding["benchmark"]: finding["match"] for finding in report["findings"]} == expected
    assert (report["sound"], report["probes"], report["episodes"]) == (
        False,
        ["contamination", "duplicates"],
        0,
    )


def test_a_benchmark_that_cannot_be_read_is_refused(rollcage, task, tmp_path):
    cases = {
        "missing.jsonl": (None, "No such file"),
        "empty.jsonl": ("", "has no text"),
        "ids.jsonl": ('{"id": 1}\n', "has no text"),
        "cut.jsonl": ('{"q": "a"}\n{"q": \n', "cut.jsonl:2"),
        "cut.json": ('[\n{"q": "a"},\n{"q"', "cut.json:"),
        "cut.jsonl.gz": (gzip.compress(b'{"q": "a"}\n' * 99)[:-12], "cut.jsonl.gz"),
        "table.parquet": (b"PAR1\0\0", "is Parquet"),
    }
    write_files(tmp_path, {name: content for name, (content, _) in cases.items() if content is not None})
    folder = task()
    for name, (_, message) in cases.items():
        result = rollcage("audit", folder, "--against", tmp_path / name, status=2)
        assert message in result.stderr
        assert not result.stdout
    assert "needs --against" in rollcage("audit", folder, "--probe", "contamination", status=2).stderr


@pytest.mark.parametrize("count", [3, 6, 60])
def test_boilerplate_makes_nothing_alike(audit, tmp_path, count):
    rows = prompts(PREAMBLE + sentence(number, 7) for number in range(count))
    items = prompts(PREAMBLE + sentence(-1 - number, 7) for number in range(count))
    assert audit(rows) == {}
    assert audit(rows, items) == audit(rows, items[:1]) == audit(rows[:1], items) == {}
    assert audit(rows, [*items, rows[1] | {"task_id": "leak"}]) == {"1": "leak"}

    for number in range(min(count, 30)):
        files = {"instruction.md": PREAMBLE + sentence(number, 7), "solution/common.sh": HARNESS}
        write_task(tmp_path / "folders" / str(number), test=HARNESS, solve=f"echo {number}", files=files)
    assert audit(tmp_path / "folders") == {}


def test_two_tasks_are_not_alike_for_their_tests_or_for_an_instruction_on_other_files(audit, tmp_path):
    for number in range(2):
        write_task(tmp_path / "tests" / str(number), test=HARNESS, files={"instruction.md": sentence(number)})
        files = {"instruction.md": PREAMBLE, "environment/main.py": sentence(number)}
        write_task(
            tmp_path / "files" / str(number),
            test=sentence(number, 30),
            solve=sentence(-number - 1, 30),
            files=files,
        )
    assert audit(tmp_path / "tests") == audit(tmp_path / "files") == {}


def test_rows_that_differ_in_their_numbers_and_answers_are_not_duplicates(audit):
    story = "A crate holds {} bolts and another holds {} bolts. How many bolts do the two crates hold in all?"
    sums = [(a, b) for a in range(10, 30) for b in range(40, 50)]
    for form in ("{} + {}", story):
        assert (
            audit([{"task_id": f"{a}-{b}", "prompt": form.format(a, b), "sum": a + b} for a, b in sums]) == {}
        )


def test_a_crowd_of_copies_is_reported(audit):
    exact = [CODE | {"task_id": f"exact-{number}"} for number in range(80)]
    near = [renamed(CODE, number) | {"task_id": f"near-{number}"} for number in range(80)]
    numbered = prompts((f"{PREAMBLE}{QUESTIONS[0][0]} ({number})" for number in range(80)), "numbered-")
    others = prompts(sentence(number) for number in range(30))
    rows = exact + near + numbered + others
    assert audit(rows).keys() == themselves(exact[1:] + near + numbered[1:]).keys()
    for benchmark in ([CODE], [CODE, *prompts(sentence(-1 - number) for number in range(30))]):
        assert audit(rows, benchmark) == dict.fromkeys(themselves(exact + near), "streak")


def test_variants_are_not_duplicates_unless_their_folder_is_a_copy(audit, tmp_path):
    town = Town(tmp_path / "town")
    question = json.dumps(QUESTIONS[0][1])
    lua = f"generator {{ run = function(a) return {{ instruction = {question} .. a.index }} end }}"
    first = town.task("variants = 3", name="first", lua=lua)
    town.task("variants = 3", name="harder", lua=lua + " -- harder")
    assert audit(town.folder) == {}
    assert len(audit(town.folder, prompts([QUESTIONS[0][0]]))) == 6
    shutil.copytree(first, first.with_name("second"))
    assert audit(town.folder) == {f"second/{number}": "first/1" for number in (1, 2, 3)}


def test_beside_the_graders_probes(rollcage, tmp_path):
    town = Town(tmp_path / "town")
    solution = json.dumps({"tool": "library_borrow", "arguments": {"id": 1}})
    for name, text in {"a": QUESTIONS[0][0], "b": QUESTIONS[0][0], "c": QUESTIONS[0][1]}.items():
        town.task(name=name, files={"instruction.md": text, "solution.jsonl": solution})

    def said(*flags):
        reports = json_lines(rollcage("audit", town.folder, *flags, "--json", status=1).stdout)
        assert all(report["episodes"] > 0 for report in reports)
        return {
            (report["task"], kind, entry["probe"])
            for report in reports
            for kind in ("findings", "notes")
            for entry in report[kind]
            if entry["probe"] in ("duplicates", "contamination")
        }

    assert said() == {("b", "findings", "duplicates"), ("c", "notes", "duplicates")}
    benchmark = write_rows(tmp_path / "exam.jsonl", prompts([QUESTIONS[0][0]]))
    assert said("--against", benchmark, "--probe", "all") == {
        *((name, "findings", "contamination") for name in "abc"),
        *((name, "findings", "duplicates") for name in "bc"),
    }


def test_any_bytes_and_any_size_are_read(audit, tmp_path):
    dice = random.Random(1)
    odd = bytes(dice.choices(range(1, 256), k=20_000)) + "'\"é\u3000𠀀Ⱥ İ".encode() * 50 + b"\xe4"
    for name in "ab":
        files = {f"tests/{number}.txt": sentence(number) for number in range(70)}
        files |= {"instruction.md": sentence(1, 40_000) + name, "solution/odd": odd, "solution/nul": b"\0"}
        write_task(tmp_path / "folders" / name, files=files)
    assert audit(tmp_path / "folders") == {"b": "a"}
