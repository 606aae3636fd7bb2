"""Code that a bundle's tasks share, from its lib/."""

import shutil

import pytest
from support.tasks import refusal, write_files
from support.world_tasks import Town, grader

USES = 'modules = ["marks"]'
LUA = 'local mark = require "marks.deep.mark"\n' + grader("return mark")


@pytest.fixture
def town(tmp_path):
    made = Town(tmp_path / "bundle")
    write_files(
        made.folder / "lib/marks", {"deep/mark.lua": "\ufeffreturn 0.25\r\n", "notes.txt": "Not code."}
    )
    return made


def test_tasks_share_a_module_and_each_version_keeps_its_own(rollcage, town):
    town.task(USES, name="a", lua=LUA)
    town.task(USES, name="nested/b", lua=LUA)
    old = {outcome["task"]: outcome for outcome in rollcage.run(town.folder, "--agent", "nop")}
    assert {name: outcome["reward"] for name, outcome in old.items()} == {"a": 0.25, "nested/b": 0.25}

    write_files(town.folder, {"lib/marks/deep/mark.lua": "return 0.75\n"})
    regraded = rollcage("regrade", old["a"]["episode"])
    assert "0.25 -> 0.75" in regraded.stdout
    assert "lib/marks/deep/mark.lua" in regraded.stderr

    shutil.rmtree(town.folder)
    stored = rollcage.run_one(old["a"]["versions"]["task"], "--agent", "nop")
    assert (stored["reward"], stored["task_version"]) == (0.25, old["a"]["task_version"])


def test_a_task_in_python_imports_one(rollcage, town):
    write_files(town.folder, {"lib/marks/deep/mark.py": "MARK = 0.5\n"})
    code = "from marks.deep.mark import MARK\nfrom rollcage import grader\n@grader\ndef g(): return MARK\n"
    assert rollcage.run_one(town.task(USES, files={"task.py": code}), "--agent", "nop")["reward"] == 0.5


@pytest.mark.parametrize(
    ("toml", "lua", "words"),
    [
        ("", LUA, "there is no file marks/deep/mark.lua"),
        (USES, None, "the task has neither"),
        ('modules = "marks"', LUA, "a list of folders"),
        ("modules = [1]", LUA, "the name of a folder"),
        ('modules = ["absent"]', LUA, "there is no folder"),
        ('modules = ["../worlds"]', LUA, "letters, digits"),
        ('modules = ["rollcage"]', LUA, 'is not "rollcage"'),
        ('modules = ["linked"]', LUA, "through a link"),
        ('modules = ["leaky"]', LUA, "leads out"),
    ],
)
def test_a_bad_module_is_refused(rollcage, town, tmp_path, toml, lua, words):
    outside = write_files(tmp_path / "outside", {"mark.lua": "return 1\n"})
    (town.folder / "lib/linked").symlink_to(outside)
    (town.folder / "lib/leaky").mkdir()
    (town.folder / "lib/leaky/mark.lua").symlink_to(outside / "mark.lua")
    assert words in refusal(rollcage, town.task(toml, lua=lua))
