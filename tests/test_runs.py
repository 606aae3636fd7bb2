"""`rollcage run`: what is played, what is printed, and the summary."""

import fcntl
import os
import pty
import re
import resource
import sqlite3
import struct
import termios
import threading
from contextlib import closing, suppress

import pytest
from support.model_server import HANG, ModelServer, Reply, failure, run
from support.program import json_lines
from support.runs import (
    MODEL_ENV,
    instruction,
    model_flags,
    numbered_rows,
    run_id,
    slots,
    wait_until,
    write_dataset,
)

CONTRACT = ["run", "episode", "task", "status", "reward", "stop", "fault", "error"]


@pytest.fixture
def server():
    with ModelServer() as started:
        yield started


def test_an_outcome_starts_with_the_fields_of_the_contract(rollcage, task):
    result = rollcage("run", task("greet"), "--json")
    [outcome] = json_lines(result.stdout)
    assert list(outcome)[:8] == CONTRACT
    assert result.stdout.startswith(
        f'{{"run":"{run_id(result.stderr)}","episode":"{outcome["episode"]}","task":"greet",'
        '"status":"scored","reward":1.0,"stop":"done","fault":null,"error":null,'
    )
    assert "1 scored of 1" in result.stderr


def test_only_a_scored_episode_has_a_reward_and_only_an_error_fails_the_run(rollcage, task):
    zero = task("zero", test="echo 0 > /logs/verifier/reward.txt")
    unscored = task("unscored", test=None)
    broken = task("broken", test="exit 3")
    assert len(rollcage.run(zero, unscored, status=0)) == 2
    outcomes = rollcage.run(zero, unscored, broken, status=1)
    assert {o["task"]: (o["status"], o["reward"], o["fault"]) for o in outcomes} == {
        "zero": ("scored", 0, None),
        "unscored": ("unscored", None, None),
        "broken": ("error", None, "task"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "repeats"), [(1, 260), (31, 1), (32, 1), (33, 2), (70, 1)])
def test_each_task_and_repeat_is_played_once_across_batches(rollcage, tmp_path, rows, repeats):
    folder = write_dataset(tmp_path / "set", [{"id": f"r{n}", "reward": n} for n in range(rows)])
    outcomes = rollcage.run(folder, "-n", repeats, "--agent", "nop")
    assert slots(outcomes) == sorted((f"set/r{n}", r, 0) for n in range(rows) for r in range(repeats))
    assert all(outcome["task"] == f"set/r{outcome['reward']:.0f}" for outcome in outcomes)
    assert len({outcome["episode"] for outcome in outcomes}) == rows * repeats


def test_limit_counts_tasks_and_one_worker_keeps_their_order(rollcage, tmp_path):
    outcomes = rollcage.run(write_dataset(tmp_path / "set", numbered_rows(5)), "--limit", 2, "-n2", "-j1")
    assert [outcome["task"] for outcome in outcomes] == ["set/r0", "set/r0", "set/r1", "set/r1"]


def test_seeds_depend_on_the_run_seed_the_task_and_the_repeat_alone(rollcage, task):
    one, other = task("one"), task("other")

    def seeds(*arguments):
        return {(o["task"], o["repeat"]): o["seed"] for o in rollcage.run(*arguments, "-n2")}

    first = seeds(one, other, "--seed", 7)
    assert len(set(first.values())) == 4
    assert seeds(other, one, "--seed", 7, "-j1") == first
    assert not set(seeds(one, other, "--seed", 8).values()) & set(first.values())


def test_as_many_episodes_run_at_once_as_were_asked_for(rollcage, task, server):
    barrier = threading.Barrier(5, timeout=60)
    inside = []
    crowds = []

    def meet(request):
        inside.append(request)
        barrier.wait()
        crowds.append(len(inside))
        inside.pop()
        return Reply("Done.")

    server.script(meet)
    assert len(rollcage.run(task(), *model_flags(server), "-n10", "-j5", env=MODEL_ENV)) == 10
    assert max(crowds) == 5


def test_a_bad_row_far_into_the_data_stops_the_run_before_anything_plays(rollcage, tmp_path):
    folder = write_dataset(tmp_path / "set", numbered_rows(99))
    with (folder / "rows.jsonl").open("a") as rows:
        rows.write("{broken\n")
    result = rollcage("run", folder, "--json", status=2)
    assert "rows.jsonl:100" in result.stderr
    assert result.stdout == rollcage("runs", "--json").stdout == ""


def test_a_task_that_cannot_be_played_stops_the_run_before_anything_plays(rollcage, task):
    result = rollcage("run", task("good"), task("odd", image="absent"), "--json", status=2)
    assert "absent" in result.stderr
    assert result.stdout == ""


def test_a_task_that_breaks_in_mid_run_stops_it_after_what_was_queued(rollcage, task, server):
    """The run reads some 256 episodes ahead, to find images that need fetching."""
    folders = [task(f"t{number:03}") for number in range(289)]
    broken = threading.Event()
    server.script(lambda _: broken.wait(60) and Reply("Done."))
    flags = [*model_flags(server), "-j4", "--json"]
    with rollcage.start("run", folders[0].parent, *flags, env=MODEL_ENV) as process:
        assert server.asked.wait(60)
        (folders[-1] / "task.toml").write_text("[")
        broken.set()
        stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 2
    assert "t288/task.toml:1" in stderr
    assert "288 scored of 288; 1 more still to play" in stderr
    assert len(json_lines(stdout)) == 288


def test_no_tasks_is_an_error(rollcage, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "empty" in rollcage("run", tmp_path / "empty", status=2).stderr
    assert "rows.jsonl" in rollcage("run", write_dataset(tmp_path / "set", []), status=2).stderr


def test_a_warning_about_a_template_is_logged_once(rollcage, tmp_path):
    folder = write_dataset(tmp_path / "set", numbered_rows(3))
    (folder / "tests" / "outside").symlink_to("/etc/hostname")
    assert rollcage("run", folder).stderr.count("is a link out of") == 1


def test_an_outcome_is_in_the_journal_and_printed_while_others_still_run(rollcage, task, server):
    server.script(Reply("Done."), HANG)
    with rollcage.start("run", task(), *model_flags(server), "-n2", "--json", env=MODEL_ENV) as process:
        line = process.stdout.readline()
        with closing(sqlite3.connect(rollcage.home / "catalog.db")) as catalog:
            stored = catalog.execute("SELECT outcome, status, reward, stop, fault FROM episodes").fetchall()
        process.kill()
    assert stored == [(line.strip(), "scored", 1, "done", None)]


def test_the_readable_output_has_a_line_an_episode_and_a_summary(rollcage, tmp_path):
    rows = [{"id": f"r{n}", "reward": int(n < 7)} for n in range(10)]
    result = rollcage("run", write_dataset(tmp_path / "set", rows), "-j1")
    lines = result.stdout.splitlines()
    assert re.fullmatch(r"\w{16}  reward 1 +[\d.]+ s  set/r0", lines[0])
    assert lines[10:15] == [
        f"run {run_id(result.stderr)}: 10 scored of 10",
        "  mean reward  0.700 (95% interval 0.397 to 0.892)",
        "  pass@1       0.700 over 10 tasks",
        "  stops        10 done",
        "  faults       none",
    ]
    assert re.fullmatch(r"  rate +10 episodes in [\d.]+ s, [\d.]+/(s|min)", lines[15])
    assert "reward    0\n" in rollcage(*re.search(r"rollcage (show \w+)", lines[16])[1].split()).stdout
    assert "\r" not in result.stderr


def test_a_large_run_lists_only_its_errors(rollcage, tmp_path):
    rows = [*numbered_rows(100), {"id": "bad", "reward": "nan"}]
    lines = rollcage(
        "run", write_dataset(tmp_path / "set", rows), "--agent", "nop", status=1
    ).stdout.splitlines()
    assert re.match(r"\w{16}  error .* set/bad  \(fault: task\)", lines[0])
    assert lines[1].endswith("100 scored of 101 (1 in error)")


def test_an_outage_is_never_a_bare_hundred_percent(rollcage, task, server):
    server.script(Reply("Done."), failure(503))
    summary = rollcage("run", task(), *model_flags(server), "-n10", env=MODEL_ENV, status=1).stdout
    assert "1 scored of 10 (9 in error)" in summary
    assert "mean reward  1.000 (95% interval 0.207 to 1.000)" in summary
    assert "pass@5       unknown: no task has 5 scored" in summary
    assert "faults       9 model" in summary
    assert re.search(r"errors +9 x model: .*503", summary)
    assert "100 tokens in (20 cached), 10 out" in summary
    assert re.search(r"rollcage resume \w{16}  # plays the 9 unfinished", summary)
    assert "100%" not in summary


def test_pass_at_k_leaves_out_and_counts_tasks_with_too_few_scores(rollcage, tmp_path, server):
    write = run("touch /tmp/pass")
    moves = {
        "a": [write, Reply("No."), Reply("No."), Reply("No.")],
        "b": [Reply("No.")] * 4,
        "c": [write, failure(503), failure(503), failure(503)],
    }
    server.script(lambda request: moves[instruction(request)].pop())
    test = "[ -e /tmp/pass ] && echo 1 > /logs/verifier/reward.txt || echo 0 > /logs/verifier/reward.txt"
    folder = write_dataset(tmp_path / "set", [{"id": name} for name in moves], test=test)
    flags = [*model_flags(server), "-n4", "--max-turns", 1]
    summary = rollcage("run", folder, *flags, env=MODEL_ENV, status=1).stdout
    assert "9 scored of 12" in summary
    assert re.search(r"mean reward  0.222 \(95% interval .*, clustered by task\)", summary)
    assert "pass@1       0.417 over 3 tasks\n" in summary
    assert "pass@2       0.250 over 2 tasks (1 left out, with fewer than 2 scored)" in summary
    assert "pass@4       0.500 over 2 tasks (1 left out, with fewer than 4 scored)" in summary
    assert "stops        7 done, 2 max_turns" in summary


def test_equal_partial_rewards_claim_no_interval(rollcage, task):
    summary = rollcage("run", task(test="echo 0.5 > /logs/verifier/reward.txt"), "-n2").stdout
    assert "mean reward  0.500 (no interval: every reward is the same)" in summary


def test_a_narrow_interval_is_not_rounded_to_a_point(rollcage, tmp_path):
    rows = [{"id": f"r{n}", "reward": f"0.5000{n}"} for n in range(1, 6)]
    summary = rollcage("run", write_dataset(tmp_path / "set", rows)).stdout
    assert "mean reward  0.50003 (95% interval 0.50001 to 0.50005)" in summary


def test_a_stalled_reader_does_not_stall_running_episodes(rollcage, task, server):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    flags = [*model_flags(server), "-n60", "-j2", "--json"]
    with (
        rollcage.start("run", task(), *flags, env=MODEL_ENV, stdout=writer) as process,
        open(reader) as output,
    ):
        os.close(writer)
        wait_until(lambda: len(server.requests) == 60)
        assert process.poll() is None
        outcomes = json_lines(output.read())
    assert process.returncode == 0
    assert [outcome["stop"] for outcome in outcomes] == ["done"] * 60


def test_a_line_longer_than_a_pipe_takes_at_once_arrives_whole(rollcage, task):
    test = """printf '{"reward":1,"note":"%09000d"}' 0 > /logs/verifier/reward.json"""
    outcomes = rollcage.run(task(test=test), "-n8")
    assert [outcome["rewards"]["note"] for outcome in outcomes] == ["0" * 9000] * 8


def test_a_journal_that_cannot_grow_stops_the_run_and_loses_nothing_printed(rollcage, task):
    with rollcage.start("run", task(), "-n", 100000, "--json") as process:
        first = process.stdout.readline()
        size = (rollcage.home / "catalog.db-wal").stat().st_size
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))
        printed = first + process.stdout.read()
        stderr = process.stderr.read()
    assert process.returncode == 1
    assert "cannot write the journal" in stderr
    assert rollcage("show", run_id(stderr), "--json").stdout == printed


def read_terminal(terminal, until=None):
    shown = b""
    # Linux gives EIO once the other end is closed.
    with suppress(OSError):
        while not (until and re.search(until, shown)):
            shown += os.read(terminal, 4096)
    return shown.decode()


@pytest.mark.parametrize("width", [80, 30])
def test_a_terminal_shows_progress_that_fits_and_is_erased(rollcage, task, server, width):
    terminal, other_end = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
    seen = threading.Event()
    server.script(Reply("Done."), lambda _: seen.wait(60) and Reply("Done."))
    flags = [*model_flags(server), "-n2", "-j1"]
    with rollcage.start("run", task(), *flags, env=MODEL_ENV, stdout=other_end, stderr=other_end) as process:
        os.close(other_end)
        shown = read_terminal(terminal, until=rb"1/2 .* left")
        seen.set()
        shown += read_terminal(terminal)
    os.close(terminal)

    assert process.returncode == 0
    bars = [piece for piece in re.split(r"\r\x1b\[K|\r\n", shown) if "1/2" in piece]
    assert re.fullmatch(r"(\[#{15}-{15}\] )?1/2  [\d.]+/(s|min)  \d+ s left", bars[0])
    assert bars[0].startswith("[") == (width == 80)
    assert max(map(len, bars)) < width
    screen = [line.split("\r\x1b[K")[-1] for line in shown.split("\r\n")]
    assert len([line for line in screen if re.match(r"\w{16}  reward 1 ", line)]) == 2
    assert not [line for line in screen if "/2 " in line]
