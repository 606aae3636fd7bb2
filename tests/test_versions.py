"""Versions of tasks, worlds, apps and data: keeping them, naming them and freeing them."""

import os
import random
import shutil
import time

import pytest
from support.catalog import sql
from support.faces import Up
from support.program import json_lines
from support.runs import run_id, write_rows
from support.tasks import check, write_files
from support.world_tasks import TOOLS, Town, call, grader, lines
from support.worlds import Player

WORLD = '[apps.library]\ndata = "books.csv"\n[apps.mail]\n[roles.default]\nuser = "sam"\n'
SOLUTION = {"solution.jsonl": lines(call("borrow", id=1))}
LARGE = random.Random(1).randbytes(300_000)
DAY = 24 * 60 * 60 * 1000


@pytest.fixture
def town(tmp_path):
    made = Town(tmp_path / "town")
    write_files(made.world.parent, {"world.toml": WORLD, "books.csv": "title\nEmma\n"})
    made.task(files=SOLUTION)
    return made


def versions(rollcage, *name):
    return json_lines(rollcage("versions", *name, "--json").stdout)


def names(listed):
    return [f"{version['name']}:{version['number']}" for version in listed]


def made_by(outcome):
    return [
        outcome[key]
        for key in ("task", "task_version", "world", "world_version", "versions", "seed", "reward")
    ]


def titles(rollcage, world):
    with Player(rollcage, world) as player:
        return [book["title"] for book in player.call("library_list")]


def edit(town):
    """Changes the app, the data, and so the world and the task."""
    write_files(town.folder, {"apps/library/tools.lua": TOOLS.replace("caller.user", '"kim"')})
    write_files(town.world.parent, {"books.csv": "title\nUlysses\n"})


def test_an_old_version_runs_with_the_world_that_it_had(rollcage, town):
    old = rollcage.run_one(town.folder)
    edit(town)
    new = rollcage.run_one(town.folder)
    shutil.rmtree(town.folder)
    # Nor does another bundle's world or app of the same name come between.
    Town(rollcage.folder)

    assert (old["reward"], new["reward"]) == (1, 0)
    for reference in ["borrow:1", old["versions"]["task"], f"borrow:{old['task_version']}"]:
        assert made_by(rollcage.run_one(reference)) == made_by(old)
    newest = rollcage("run", "borrow", "--json")
    assert made_by(json_lines(newest.stdout)[0]) == made_by(new)
    assert "its newest version is used, borrow:2" in newest.stderr

    listed = versions(rollcage)
    assert names(listed) == [
        *("books.csv:1", "books.csv:2", "borrow:1", "borrow:2"),
        *("library:1", "library:2", "mail:1", "town:1", "town:2"),
    ]
    short = {
        name: f"{one['name']}:{one['hash'][:12]}" for name, one in zip(names(listed), listed, strict=True)
    }
    assert old["versions"] == {
        "task": short["borrow:1"],
        "worlds": [short["town:1"]],
        "apps": [short["library:1"], short["mail:1"]],
        "data": [short["books.csv:1"]],
    }
    assert "town:2  with app library:2, app mail:1, data books.csv:2\n" in rollcage("versions", "town").stdout


def test_a_version_stands_wherever_a_name_does(rollcage, town, tmp_path):
    with Up(rollcage, town.folder):
        edit(town)
    rollcage.run_one(town.folder)
    shutil.rmtree(town.folder)

    def task(name, world):
        return write_files(tmp_path / name, {"task.toml": world, "instruction.md": "Go.", **SOLUTION})

    def result(name, world):
        sql = "SELECT borrower = 'sam' FROM books WHERE title = 'Emma'"
        roles = '[world.roles.default]\nuser = "sam"' if world.startswith("[") else ""
        toml = f'{world}\n{roles}\n[[check]]\nname = "c"\napp = "library"\nsql = "{sql}"'
        return task(name, toml)

    outcomes = rollcage.run(
        result("named", 'world = "town:1"'),
        result("later", 'world = "town:2"'),
        result("included", '[world]\ninclude = ["town:1"]'),
        result("parts", '[world.apps.library]\napp = "library:1"\ndata = ["books.csv:1"]'),
        result("mixed", '[world.apps.library]\napp = "library:2"\ndata = ["books.csv:1"]'),
    )
    rewards = {outcome["task"]: outcome["reward"] for outcome in outcomes}
    assert rewards == {"named": 1, "later": 0, "included": 1, "parts": 1, "mixed": 0}
    assert rollcage.run_one("parts:1")["reward"] == 1
    assert [titles(rollcage, name) for name in ("town:1", "town:2+chat", "library:1")] == [
        ["Emma"],
        ["Ulysses"],
        [],
    ]
    with Up(rollcage, "town:1"):
        pass

    # In a file, a missing folder must not quietly become whatever once had its name.
    bare = result("bare", 'world = "town"')
    assert 'there is no world or app "town"' in rollcage("run", bare, status=2).stderr
    assert names(json_lines(rollcage("save", "town:1", "--json").stdout)) == ["town:1"]
    assert rollcage.run_one(bare)["reward"] == 1
    assert titles(rollcage, "town") == ["Emma"]


def test_files_come_back_as_they_were(rollcage, task):
    test = "[ -x run ] && [ -d empty ] && [ $(readlink link) = run ] && cmp large /tests/large && [ -f caf* ]"
    files = {
        "environment/large": LARGE,
        "tests/large": LARGE,
        "environment/run": "",
        "results/log": "x",
        ".env": "x",
    }
    folder = task("group/kept", test=None, files=files | {"shared/test.sh": f"#!/bin/bash\n{check(test)}"})
    (folder / "environment/run").chmod(0o755)
    (folder / "environment/empty").mkdir()
    (folder / "environment/link").symlink_to("run")
    (folder / os.fsdecode(b"environment/caf\xe9")).touch()
    (folder / "tests/test.sh").symlink_to("../shared/test.sh")
    old = rollcage.run_one(folder.parents[1])
    shutil.rmtree(folder)

    assert (old["task"], old["reward"]) == ("group/kept", 1)
    assert made_by(rollcage.run_one("group/kept:1")) == made_by(old)
    [stored] = (rollcage.home / "objects/versions").iterdir()
    assert stored.read_bytes() == LARGE
    assert sql(rollcage, "SELECT path FROM version_files WHERE path IN ('results/log', '.env')") == []

    [unpacked] = rollcage.scratch.glob("versions/*/files/kept")
    (unpacked / "environment/run").unlink()
    assert rollcage.run_one("group/kept:1")["reward"] == 1
    shutil.rmtree(unpacked)
    stored.write_bytes(LARGE[::-1])
    assert "its stored copy is damaged" in rollcage("run", "group/kept:1", status=1).stderr


def test_a_data_set_is_one_version_with_its_rows(rollcage, town, tmp_path):
    def rewards(*arguments):
        return [outcome["reward"] for outcome in rollcage.run(*arguments, "--agent", "nop", "-j", 1)]

    folder = town.task('[dataset]\nfile = "rows.jsonl"', name="set", lua=grader("return task.worth"))
    write_rows(folder, [{"worth": 0.25}, {"worth": 0.5}])
    assert rewards(folder) == [0.25, 0.5]
    write_rows(folder, [{"worth": 0.75}])
    assert rewards(folder) == [0.75]
    write_rows(tmp_path, [{"worth": 1}])
    outcome = rollcage.run_one(folder, "--data", tmp_path / "rows.jsonl", "--agent", "nop")
    (tmp_path / "rows.jsonl").unlink()
    shutil.rmtree(town.folder)

    assert names(versions(rollcage, "set")) == ["set:1", "set:2", "set:3"]
    assert rewards("set:1") == [0.25, 0.5]
    assert rewards("set:2") == [0.75]
    result = rollcage(
        "run",
        outcome["versions"]["task"],
        "--data",
        outcome["versions"]["data"][-1],
        "--agent",
        "nop",
        "--json",
    )
    assert made_by(json_lines(result.stdout)[0]) == made_by(outcome)
    assert "nothing is left to play" in rollcage("resume", run_id(result.stderr)).stderr


def test_resuming_stays_with_the_version_that_a_name_meant(rollcage, town):
    rollcage("save", town.folder)
    run = rollcage.run_one("borrow")["run"]
    edit(town)
    saved = json_lines(rollcage("save", town.folder, "--data", town.world, "--json").stdout)

    assert names(saved) == ["borrow:2", "library:2", "town:2", "world.toml:1"]
    assert rollcage.run_one("borrow")["reward"] == 0
    assert rollcage("resume", run, "--rerun-changed", "--json").stdout == ""


def test_a_built_in_app_of_an_earlier_release_keeps_its_code(rollcage):
    rollcage("save", "mail")
    [(library,)] = sql(rollcage, "SELECT count(*) FROM version_files WHERE path LIKE 'rollcage/%.lua'")
    # That release had a mail app with one tool, from a shared module that has since gone.
    earlier = {
        "tools.lua": 'require "rollcage.gone"',
        "schema.sql": "CREATE TABLE t (id INTEGER PRIMARY KEY);",
        "rollcage/gone.lua": 'tool { name = "old", description = "Old.", run = function() return 7 end }',
    }
    rollcage("save", write_files(rollcage.folder / "earlier/mail", earlier))
    sql(rollcage, "UPDATE versions SET is_built_in = 1, hash = ? WHERE number = 2", "ab" * 32)
    folder = write_files(rollcage.folder / "t", {"task.toml": 'world = "mail:2"', "instruction.md": "Go."})
    outcome, [result] = rollcage.play(folder, {"tool": "mail_old", "arguments": {}})

    assert library > 0
    assert (result["text"], outcome["versions"]["apps"]) == ("7", ["mail:abababababab"])
    assert names(versions(rollcage, "mail")) == ["mail:1", "mail:2"]


def test_gc_frees_what_is_neither_saved_nor_used(rollcage, town):
    def collect(*flags):
        [freed] = json_lines(rollcage("gc", "--json", *flags).stdout)
        return freed["versions"], freed["bytes"]

    write_files(town.folder, {"apps/library/large": LARGE})
    rollcage.run_one(town.folder)
    edit(town)
    rollcage("save", town.world.parent)
    rollcage.run_one(town.folder)
    assert collect() == (0, 0)

    sql(rollcage, "UPDATE versions SET used = used - ?", 32 * DAY)
    rollcage.run_one("borrow:1")
    assert collect() == (1, 0)
    assert "`rollcage gc` has freed it" in rollcage("run", "borrow:2", status=2).stderr
    assert collect("--forget", "library:1") == (0, 0)
    assert rollcage.run_one("borrow:1")["reward"] == 1

    sql(rollcage, "UPDATE versions SET used = used - ?", 32 * DAY)
    assert collect() == (4, 0)
    assert names(versions(rollcage)) == ["books.csv:2", "library:2", "mail:1", "town:2"]
    assert collect("--forget", "town:2") == (4, len(LARGE))
    assert sql(rollcage, "SELECT * FROM version_contents") == list(rollcage.scratch.glob("versions/*")) == []

    # A number never comes to mean other content.
    rollcage.run_one(town.folder)
    rollcage.run_one(town.task(files={"instruction.md": "Other."}))
    assert names(versions(rollcage, "borrow")) == ["borrow:2", "borrow:3"]


def test_a_known_version_costs_no_write_and_a_large_one_is_only_saved(rollcage, town):
    rollcage.run_one(town.folder)
    before = sql(rollcage, "SELECT * FROM versions")
    time.sleep(0.002)
    rollcage.run_one(town.folder)
    assert sql(rollcage, "SELECT * FROM versions") == before

    rollcage.configure('[versions]\nlargest = "100K"')
    write_files(town.folder, {"apps/library/large": LARGE})
    warning = rollcage("run", town.folder).stderr
    assert "a version is not kept: app library: it is larger than versions.largest" in warning
    assert names(versions(rollcage, "borrow")) == ["borrow:1"]
    rollcage("save", town.folder)
    assert "warning" not in rollcage("run", "borrow:2").stderr


def test_processes_keep_and_unpack_one_version_at_once(rollcage, town):
    for target in (town.folder, "borrow:1"):
        processes = [rollcage.start("run", target) for _ in range(4)]
        assert [("warning" in p.communicate()[1], p.returncode) for p in processes] == [(False, 0)] * 4
    assert names(versions(rollcage, "borrow")) == ["borrow:1"]


def test_bad_references_are_refused(rollcage, town):
    rollcage.run_one(town.folder)
    edit(town)
    rollcage.run_one(town.folder)
    sql(rollcage, "UPDATE versions SET hash = 'abc' || number WHERE name = 'library'")
    for arguments, message in [
        (["run", "borrow:3"], "borrow:3: there is no such version"),
        (["run", "borrow:1", "borrow:2"], "give each version a run of its own"),
        (["run", "town:1"], "town:1: No such file or directory"),
        (["play", "library:abc"], "more than one version fits"),
        (["gc", "--forget", "library:abc"], "more than one version fits"),
        (["gc", "--forget", "borrow:x"], "there is no such version"),
        (["versions", "nothing"], "no version of nothing is kept"),
        (["save"], "name a task"),
        (["save", "nothing"], "nothing: No such file or directory"),
        (["save", "--data", "nothing"], "nothing: No such file or directory"),
    ]:
        assert message in rollcage(*arguments, status=2).stderr
