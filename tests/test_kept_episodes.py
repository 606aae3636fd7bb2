"""`rollcage run --keep` and `--from`."""

import json
import time

import pytest
from support.catalog import FORMAT, make_old, sql
from support.program import json_lines
from support.tasks import check, refusal
from support.world_tasks import BORROWED, WORLD, Town, call, grader

SANDBOX = '[environment]\nnetwork_mode = "no-network"\n'


@pytest.fixture
def town(tmp_path):
    return Town(tmp_path / "bundle")


def keep(rollcage, folder, *calls):
    outcome = rollcage.run_one(folder, "--keep", "--agent", rollcage.script(*calls))
    assert outcome["kept"], outcome
    return outcome


def go_on(rollcage, folder, kept, *calls, flags=()):
    outcome = rollcage.run_one(folder, "--from", kept["episode"], "--agent", rollcage.script(*calls), *flags)
    return outcome, [result["text"] for result in rollcage.events(outcome, "tool_result")]


def gc(rollcage, *flags):
    return json.loads(rollcage("gc", "--json", *flags).stdout)


def test_a_world_goes_on_as_if_it_had_never_stopped(rollcage, town):
    folder = town.task(lua=grader("return { score = 1, reason = #world.actions() .. ' ' .. #world.diff() }"))
    first, second = [call("borrow", id=1), call("roll")], [call("roll"), call("add", title="Emma")]
    whole, results = rollcage.play(folder, *first, *second)
    kept = keep(rollcage, folder, *first)
    outcome, texts = go_on(rollcage, folder, kept, *second)

    assert texts == [result["text"] for result in results[2:]]
    assert outcome["rewards"] == whole["rewards"]
    assert outcome["rewards"]["graded"]["reason"] == "4 2"
    assert (outcome["from"], outcome["kept"], whole["from"]) == (kept["episode"], False, None)


def test_the_world_and_the_files_are_kept_together(rollcage, town):
    files = {"environment/notes": "given\n", "tests/test.sh": "#!/bin/sh\n" + check("grep -q second notes")}
    folder = town.task(SANDBOX + BORROWED, files=files)
    one = keep(rollcage, folder, "echo first > notes; echo a > /logs/artifacts/a", call("borrow", id=1))
    two, _ = go_on(rollcage, folder, one, "echo second >> notes", flags=["--keep"])
    three, texts = go_on(rollcage, folder, two, "cat notes /logs/artifacts/a")

    assert [one["reward"], two["reward"], three["reward"]] == [0.5, 1, 1]
    assert texts == ["first\nsecond\na\n"]
    adding = rollcage.script("echo more >> notes; wc -l < notes", call("add", title="Emma"))
    for fork in rollcage.run(folder, "--from", one["episode"][:12], "--agent", adding, "-n", 2):
        assert [result["text"] for result in rollcage.events(fork, "tool_result")] == ["2\n", "3"]


def test_a_separate_grader_gets_a_fresh_sandbox(rollcage, task):
    toml = 'artifacts = ["/app/out"]\n[verifier]\nenvironment_mode = "separate"'
    folder = task(
        toml=toml, test=check("test -e out -a -e given -a ! -e other"), files={"environment/given": ""}
    )
    kept = keep(rollcage, folder, "touch out other; rm given")
    outcome, texts = go_on(rollcage, folder, kept, "ls")
    assert (outcome["reward"], texts) == (1, ["other\nout\n"])


def test_a_grader_that_was_broken_before_the_checkpoint_still_gives_the_floor(rollcage, town):
    folder = town.task("", lua=grader("assert(#world.diff() == 0) return 0.5"))
    outcome, _ = go_on(rollcage, folder, keep(rollcage, folder, call("borrow", id=1)))
    assert (outcome["reward"], outcome["fault"]) == (0, "agent")


def test_what_does_not_fit_the_checkpoint_is_refused(rollcage, town, task, busybox):
    folder = town.task()
    plain, kept = rollcage.run_one(folder, "--agent", "nop"), keep(rollcage, folder)
    start = ["--from", kept["episode"]]

    assert "has a checkpoint" in refusal(rollcage, folder, "--from", plain["episode"])
    assert "whose task borrow had a world" in refusal(rollcage, task(), *start)
    assert "had no sandbox" in refusal(rollcage, town.task(SANDBOX, name="boxed"), *start)
    town.world.write_text(WORLD.replace("Persuasion", "Emma"))
    assert "another version" in refusal(rollcage, folder, *start)
    on_host = keep(rollcage, task())
    assert (
        "whose image was host"
        in rollcage.run_one(task(image=busybox), "--from", on_host["episode"], status=1)["error"]
    )


def test_a_resumed_run_starts_from_the_same_checkpoint(rollcage, town):
    kept = keep(rollcage, town.task(), call("borrow", id=1))
    first = rollcage.run_one(town.folder, "--from", kept["episode"][:8], "--agent", "nop", "--keep")
    town.task(name="again")
    [second] = json_lines(rollcage("resume", first["run"], "--json").stdout)

    assert (second["reward"], second["from"], second["kept"]) == (1, kept["episode"], True)
    assert sql(rollcage, "SELECT value FROM run_options WHERE name = 'from'") == [(kept["episode"],)]


def test_gc_frees_checkpoints_only_when_told_to(rollcage, town):
    folder = town.task(SANDBOX + BORROWED)
    large = ["head -c 200000 /dev/urandom > large", call("add", title="x" * 200_000), call("borrow", id=1)]
    one = keep(rollcage, folder, *large)
    two, _ = go_on(rollcage, folder, one, "touch small", flags=["--keep"])

    assert gc(rollcage)["changes"] == 0
    assert gc(rollcage, "--forget", one["episode"])["episodes"] == 1
    assert "has a checkpoint" in refusal(rollcage, folder, "--from", one["episode"])
    outcome, texts = go_on(rollcage, folder, two, "wc -c < large; ls")
    assert (outcome["reward"], texts) == (1, ["200000\nlarge\nsmall\n"])

    assert "no run or episode" in rollcage("gc", "--forget", two["run"], "--forget", "-", status=2).stderr
    assert gc(rollcage, "--forget", two["run"])["bytes"] >= 200_000
    assert sql(rollcage, "SELECT count(*) FROM changes") == [(0,)]
    assert not [path for path in rollcage.home.glob("**/changes/**/*") if path.is_file()]
    assert rollcage.events(two, "tool_result")


def test_gc_frees_a_checkpoint_whose_episode_was_lost(rollcage, task):
    keep(rollcage, task())
    with rollcage.start("run", task(test="sleep 300"), "--keep") as running:
        try:
            deadline = time.monotonic() + 60
            while sql(rollcage, "SELECT count(*) FROM episode_checkpoints") != [(2,)]:
                assert time.monotonic() < deadline
                time.sleep(0.02)
            assert gc(rollcage)["episodes"] == 0
        finally:
            running.kill()
    assert gc(rollcage)["episodes"] == 1
    assert sql(rollcage, "SELECT count(*) FROM changes") == [(1,)]


def test_a_home_of_format_2_is_migrated(rollcage, task):
    folder = task()
    old = rollcage.run_one(folder)
    added = "'$.world', '$.world_version', '$.from', '$.kept'"
    sql(rollcage, f"UPDATE episodes SET outcome = json_remove(outcome, {added})")
    make_old(rollcage, 2)

    assert go_on(rollcage, folder, keep(rollcage, folder, "touch a"), "ls")[1] == ["a\n"]
    assert sql(rollcage, "PRAGMA user_version") == [(FORMAT,)]
    assert json.loads(rollcage("show", old["episode"], "--format", "json").stdout)["outcome"] == old
