"""Stopping a run, in every way, and taking it up again."""

import fcntl
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import pytest
from support.model_server import HANG, KEY, ModelServer, Reply, failure
from support.model_server import run as run_command
from support.program import bash, json_lines
from support.runs import (
    MODEL_ENV,
    instruction,
    model_flags,
    numbered_rows,
    run_id,
    slots,
    wait_until,
    write_dataset,
    write_rows,
)
from support.tasks import check, write_files

DONE = Reply("Done.")


@pytest.fixture
def server():
    with ModelServer() as started:
        yield started


def resume(rollcage, run, *flags, **options):
    """The outcomes and the standard error of `rollcage resume --json`."""
    result = rollcage("resume", run, "--json", *flags, **{"env": MODEL_ENV} | options)
    return json_lines(result.stdout), result.stderr


def journaled(rollcage, run, *flags):
    return json_lines(rollcage("show", run, "--format", "json", *flags).stdout)


def newest_run(rollcage):
    return json_lines(rollcage("runs", "--json").stdout)[0]


def start_on_small_pipe(rollcage, *arguments, **options):
    """Starts a command whose standard output holds a few lines, and returns it with the reading end."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    process = rollcage.start(*arguments, stdout=writer, **options)
    os.close(writer)
    return process, open(reader)


@pytest.mark.parametrize("seed", range(3))
def test_kill_9_loses_and_doubles_no_outcome(rollcage, tmp_path, seed):
    chance = random.Random(seed)
    command = ["run", write_dataset(tmp_path / "set", numbered_rows(40)), "-n3", "--agent", "nop"]
    printed = ""
    for _ in range(4):
        with rollcage.start(*command, "--json") as process:
            announcement = next(line for line in process.stderr if line.startswith("rollcage: run "))
            for _ in range(chance.randrange(12)):
                printed += process.stdout.readline()
            time.sleep(chance.choice([0, 0, chance.random() / 30]))
            process.kill()
            printed += process.stdout.read()
        run = run_id(announcement)
        command = ["resume", run]
    rest, stderr = resume(rollcage, run)

    outcomes = json_lines(printed) + rest
    assert slots(outcomes) == sorted((f"set/r{n}", repeat, 0) for n in range(40) for repeat in range(3))
    assert outcomes == journaled(rollcage, run)
    assert "120 scored of 120" in stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_outcomes_that_a_stalled_reader_never_took_are_printed_by_resume(rollcage, task, server, number):
    flags = [*model_flags(server), "-n40", "-j2", "--json"]
    process, output = start_on_small_pipe(rollcage, "run", task(), *flags, env=MODEL_ENV)
    with process, output:
        wait_until(lambda: len(server.requests) == 40)
        process.send_signal(number)
        assert process.wait(timeout=60) == (130 if number == signal.SIGINT else -number)
        first = json_lines(output.read())
        run = run_id(process.stderr.read())
    assert len(journaled(rollcage, run)) > len(first)
    rest, stderr = resume(rollcage, run)
    assert first + rest == journaled(rollcage, run)
    assert "40 scored of 40" in stderr


def test_a_reader_that_leaves_stops_the_run(rollcage, task):
    with rollcage.start("run", task(), "-n", 100000, "--json") as process:
        first = json.loads(process.stdout.readline())
        process.stdout.close()
        stderr = process.stderr.read()
    assert process.returncode == 1
    assert "cannot write to standard output: Broken pipe" in stderr
    assert f"rollcage resume {first['run']}" in stderr
    assert 1 < len(journaled(rollcage, first["run"])) < 100000


def test_what_a_full_output_refused_is_printed_by_resume(rollcage, task):
    with open("/dev/full", "w") as full:
        stderr = rollcage("run", task(), "-n20", "--json", stdout=full, status=1).stderr
    assert "No space left on device" in stderr
    outcomes, _ = resume(rollcage, run_id(stderr))
    assert outcomes == journaled(rollcage, run_id(stderr))
    assert sorted(o["repeat"] for o in outcomes if o["status"] == "scored") == list(range(20))


@pytest.mark.slow
def test_only_the_3_errors_of_300_run_again_and_an_edited_grader_is_named(rollcage, tmp_path, server):
    unlucky = ["r17", "r150", "r299"]
    folder = write_dataset(tmp_path / "set", numbered_rows(300))
    server.script(lambda request: failure(503) if instruction(request) in unlucky else DONE)
    first = rollcage.run(folder, *model_flags(server), env=MODEL_ENV, status=1)
    run = first[0]["run"]

    server.script(DONE)
    again, stderr = resume(rollcage, run)
    assert slots(again) == sorted((f"set/{name}", 0, 1) for name in unlucky)
    assert {(o["task"], o["seed"]) for o in again} == {(o["task"], o["seed"]) for o in first if o["error"]}
    assert len(server.requests) == 303
    assert "300 scored of 300\n" in stderr
    assert "changed" not in stderr
    assert journaled(rollcage, run) == first + again
    assert journaled(rollcage, run, "--latest") == [o for o in first + again if not o["error"]]

    write_files(folder, {"tests/test.sh": f"#!/bin/bash\n{check('false')}\n"})
    again, stderr = resume(rollcage, run)
    assert again == []
    assert "tasks set/r0, set/r1, set/r2 and 297 more have changed since they ran: tests/test.sh\n" in stderr
    assert stderr.count("tests/test.sh") == 1
    assert "keeping 300 finished outcomes from before the change; --rerun-changed redoes them" in stderr


def test_rerun_changed_redoes_only_the_changed_task(rollcage, task):
    edited, untouched = task("edited", files={"tests/old.txt": ""}), task("untouched")
    first = rollcage.run(edited, untouched, "-n2")
    run = first[0]["run"]
    write_files(edited, {"tests/test.sh": f"#!/bin/bash\n{check('false')}\n", "tests/new.txt": ""})
    (edited / "tests/old.txt").unlink()

    again, stderr = resume(rollcage, run, "--rerun-changed")
    assert slots(again) == [("edited", 0, 1), ("edited", 1, 1)]
    assert again[0]["task_version"] not in {outcome["task_version"] for outcome in first}
    [note] = [line for line in stderr.splitlines() if "task edited has changed since it ran" in line]
    assert set(note.split(": ")[-1].split(", ")) == {
        "tests/test.sh",
        "tests/new.txt (added)",
        "tests/old.txt (removed)",
    }
    assert "4 scored of 4" in stderr
    assert "mean reward  0.500" in stderr

    again, stderr = resume(rollcage, run, "--rerun-changed")
    assert again == []
    assert "changed" not in stderr


def test_edited_added_and_removed_rows_are_noticed(rollcage, tmp_path):
    folder = write_dataset(tmp_path / "set", numbered_rows(3))
    run = rollcage.run(folder)[0]["run"]
    write_rows(folder, [{"id": "r0", "reward": 1}, {"id": "r1", "reward": 0}, {"id": "new", "reward": 1}])
    again, stderr = resume(rollcage, run)
    assert slots(again) == [("set/new", 0, 0)]
    assert "task set/r1 has changed since it ran: the data row\n" in stderr
    assert "the run had 3 episodes and now has 4" in stderr
    assert "no longer in the targets: 1" in stderr
    assert "4 scored of 4\n" in stderr


def test_a_changed_script_is_named_and_relative_paths_work_from_any_folder(rollcage, tmp_path):
    place = tmp_path / os.fsdecode(b"caf\xe9 = home")
    folder = write_dataset(place / "set", [], test=check("[ -e /tmp/made ]"))
    write_files(place, {"more.jsonl": '{"id":"a"}\n', "moves.jsonl": json.dumps(bash("true"))})
    first = rollcage.run_one(folder.name, "--data", "more.jsonl", "--agent", "script:moves.jsonl", cwd=place)
    write_files(place, {"moves.jsonl": json.dumps(bash("touch /tmp/made"))})

    again, stderr = resume(rollcage, first["run"][:6], cwd="/")
    assert again == []
    assert "the agent's script has changed since it ran" in stderr
    assert "home/moves.jsonl" in stderr
    [second], _ = resume(rollcage, first["run"], "--rerun-changed", cwd="/")
    assert (first["reward"], second["reward"]) == (0, 1)
    assert (first["task"], first["agent"]) == (second["task"], second["agent"])


def test_a_folder_never_stands_in_for_the_built_in_bundle_of_a_run(rollcage, task):
    run = rollcage.run_one("hello")["run"]
    assert "1 scored of 1" in resume(rollcage, run, cwd="/usr")[1]
    assert "built-in bundle hello" in resume(rollcage, run, cwd=task("hello").parent, status=2)[1]


def test_a_task_that_is_gone_is_named_and_its_outcomes_stay(rollcage, task):
    folder = task("fleeting")
    outcome = rollcage.run_one(folder)
    shutil.rmtree(folder)
    assert "fleeting" in resume(rollcage, outcome["run"], status=2)[1]
    assert journaled(rollcage, outcome["run"]) == [outcome]


def test_resume_sends_the_same_request_to_a_new_server(rollcage, task, server):
    flags = ["--temperature", "0.7", "--top-p=0.1", "--send-seed", "--seed", 5, "--system-prompt", "a=b\nné"]
    flags += ["--max-output-tokens", 9, "--extra-body", '{"stop_token_ids":[1]}']
    server.script(failure(503))
    run = rollcage.run_one(task(), *model_flags(server), *flags, env=MODEL_ENV, status=1)["run"]
    [outcome], _ = resume(rollcage, run, status=1)
    assert (outcome["attempt"], len(server.requests)) == (1, 2)

    with ModelServer() as moved:
        [outcome], _ = resume(rollcage, run, "--base-url", moved.url)
    assert (outcome["attempt"], outcome["reward"]) == (2, 1)
    assert moved.requests[0].body == server.requests[0].body
    assert (moved.requests[0].body["temperature"], moved.requests[0].body["seed"]) == (0.7, outcome["seed"])


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--base-url", "http://user:hunter2@127.0.0.1:{port}/v1"),
        ("--base-url", "http://127.0.0.1:{port}/v1?key=hunter2"),
        ("--extra-body", '{{"api_key":"hunter2"}}'),
    ],
)
def test_no_secret_is_stored(rollcage, task, server, flag, value):
    secret = [flag, value.format(port=server.server_port)]
    server.script(failure(503), DONE)
    run = rollcage.run_one(task(), *model_flags(server), *secret, env=MODEL_ENV, status=1)["run"]
    stored = b"".join(path.read_bytes() for path in rollcage.home.rglob("*") if path.is_file())
    assert run.encode() in stored
    assert b"hunter2" not in stored
    assert KEY.encode() not in stored
    assert f"{flag} may hold a secret" in resume(rollcage, run, status=2)[1]
    assert resume(rollcage, run, *secret)[0][0]["reward"] == 1


def test_an_unknown_run_is_status_2(rollcage):
    assert 'no run has an id that starts with "abc"' in resume(rollcage, "abc", status=2)[1]


def test_a_run_that_another_process_is_playing_is_refused(rollcage, task, server):
    server.script(HANG, DONE)
    with rollcage.start("run", task(), *model_flags(server), env=MODEL_ENV) as process:
        assert server.asked.wait(60)
        run = newest_run(rollcage)["run"]
        refusal = rollcage("resume", run, status=None, env=MODEL_ENV)
        process.kill()
    assert refusal.returncode == 1
    assert f"another process is still working on run {run}" in refusal.stderr
    assert slots(resume(rollcage, run)[0]) == [("task0", 0, 0)]


def test_processes_share_a_new_home(rollcage, task):
    processes = [rollcage.start("run", task(), "-n25", "--json") for _ in range(3)]
    results = [process.communicate(timeout=120) for process in processes]
    for process, (stdout, stderr) in zip(processes, results, strict=True):
        assert process.returncode == 0, stderr
        assert "25 scored of 25" in stderr
        assert journaled(rollcage, run_id(stderr)) == json_lines(stdout)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_cancels_running_episodes_and_says_how_to_resume(rollcage, task, server, number, status):
    server.script(DONE, HANG, HANG, DONE)
    flags = [*model_flags(server), "-n6", "-j2", "--json"]
    with rollcage.start("run", task(), *flags, env=MODEL_ENV, process_group=0) as process:
        wait_until(lambda: len(server.requests) == 3)
        # A terminal signals the whole group, and timeout(1) first the process and then its group.
        process.send_signal(number)
        os.killpg(process.pid, number)
        stdout, stderr = process.communicate(timeout=60)
    first = json_lines(stdout)
    run = run_id(stderr)
    assert process.returncode == status
    assert [(o["status"], o["reward"], o["fault"], o["error"]) for o in first] == [
        ("scored", 1, None, None),
        *[("cancelled", None, None, None)] * 2,
    ]
    assert "1 scored of 3 (2 cancelled); 3 more still to play" in stderr
    assert f"rollcage resume {run}" in stderr
    assert journaled(rollcage, run) == first

    again, stderr = resume(rollcage, run)
    cancelled = [("task0", outcome["repeat"], 1) for outcome in first[1:]]
    assert slots(again) == sorted([*cancelled, ("task0", 3, 0), ("task0", 4, 0), ("task0", 5, 0)])
    assert "6 scored of 6\n" in stderr


def test_ctrl_c_ends_a_command_that_would_run_for_hours(rollcage, task, server):
    server.script(run_command("sleep 10000"))
    with rollcage.start("run", task(), *model_flags(server), env=MODEL_ENV, process_group=0) as process:
        assert server.asked.wait(60)
        time.sleep(0.1)
        os.killpg(process.pid, signal.SIGINT)
        stdout, _ = process.communicate(timeout=60)
    assert process.returncode == 130
    assert stdout.split()[1] == "cancelled"


def test_a_second_signal_exits_without_waiting(rollcage, task, server):
    server.script(HANG)
    with rollcage.start("run", task(), *model_flags(server), "--json", env=MODEL_ENV) as process:
        assert server.asked.wait(60)
        # While the journal is locked, a clean stop cannot finish.
        with closing(sqlite3.connect(rollcage.home / "catalog.db")) as catalog:
            catalog.execute("BEGIN IMMEDIATE")
            for _ in range(200):
                process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=0.15)
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout) == (130, "")
    assert "a second signal exits at once" in stderr
    assert "scored of" not in stderr
