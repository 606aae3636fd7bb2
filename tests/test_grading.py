"""Rewards: what a grader can say, and what an agent cannot do to it."""

import hashlib
import json
import math
import random

import pytest
from support.images import write_busybox_root
from support.program import has_many_ids
from support.tasks import PASS, check, write_files

SEPARATE = '[verifier]\nenvironment_mode = "separate"\n'
TXT, JSON = "/logs/verifier/reward.txt", "/logs/verifier/reward.json"


def verdict(outcome):
    return outcome["status"], outcome["reward"], outcome["fault"]


@pytest.mark.parametrize(
    ("test", "reward"),
    [
        (f"echo 0.5 > {TXT}", 0.5),
        (f"printf -- -1 > {TXT}", -1),
        (rf"printf '\xef\xbb\xbf 1e-1 \r\n' > {TXT}", 0.1),
        (f"echo 1 > {TXT}; exit 3", 1),
        (f"echo 1 > {TXT}; exit 137", 1),
        (f"echo 1 > {TXT}; echo '{{\"reward\": 0.25}}' > {JSON}", 0.25),
        (f'echo \'{{"accuracy": 0.75, "why": "close"}}\' > {JSON}', 0.75),
        (f"echo '{{\"passed\": true}}' > {JSON}", 1),
    ],
)
def test_a_reward_is_read_as_written(rollcage, task, test, reward):
    assert verdict(rollcage.run_one(task(test=test))) == ("scored", reward, None)


def test_named_rewards_are_kept_and_one_is_chosen(rollcage, task):
    rewards = {"reward": 1, "style": 0.5, "note": "ok"}
    folder = task(test=f"echo '{json.dumps(rewards)}' > {JSON}")
    outcome = rollcage.run_one(folder)
    assert (outcome["reward"], outcome["rewards"]) == (1, rewards)
    assert rollcage.run_one(folder, "--reward-key", "style")["reward"] == 0.5


def test_what_python_writes_beside_a_reward_does_not_void_it(rollcage, task):
    written = {
        "reward": 0.5,
        "loss": [math.nan, -math.inf],
        "id": 2**70,
        "text": "NaN \\ud800 \udc80 \U0001f600",
    }
    outcome = rollcage.run_one(task(test=f"cp /tests/x {JSON}", files={"tests/x": json.dumps(written)}))
    assert outcome["rewards"] == written | {"loss": [None, None], "text": "NaN \\ud800 \ufffd \U0001f600"}


def test_rewards_that_nothing_chooses_among_are_the_tasks_fault(rollcage, task):
    test = f"""echo '{{"a": 0}}' > {JSON}; [ ! -e done ] || echo '{{"a": 1, "b": 1}}' > {JSON}"""
    assert verdict(rollcage.run_one(task(solve="touch done", test=test), status=1)) == ("error", None, "task")


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (f"echo nan > {TXT}", 'holds "nan"'),
        (f"echo inf > {TXT}", 'holds "inf"'),
        (f"echo 1e999 > {TXT}", "not one finite number"),
        (f"echo 1 0 > {TXT}", "not one finite number"),
        (f"touch {TXT}", "is empty"),
        (f"echo '{{\"reward\": NaN}}' > {JSON}; {PASS}", "not a number"),
        (f"echo '{{\"reward\": 1,}}' > {JSON}; {PASS}", "not valid JSON"),
        (f'echo \'{{"passed": false, "tests": 12}}\' > {JSON}', "--reward-key"),
        (f'echo \'{{"score": null, "seconds": 3.2}}\' > {JSON}', "--reward-key"),
        (f"{PASS}; kill -9 $$", "killed by signal 9"),
        (f'echo \'{{"reward": "1"}}\' > {JSON}', "not a number"),
        (f'echo \'{{"a": 1, "b": 0}}\' > {JSON}', "--reward-key"),
        (f"mkfifo {TXT}", "not a regular file"),
        (f"ln -s /proc/sys/kernel/pid_max {TXT}", "not a regular file"),
        (f"head -c 2000000 /dev/zero > {TXT}", "larger than"),
        ("exit 3", "exited with status 3 and wrote no reward"),
    ],
)
def test_no_verdict_is_an_error_with_the_end_of_the_log(rollcage, task, test, cause):
    outcome = rollcage.run_one(task(test=f"seq 10000; echo last words >&2; {test}"), status=1)
    assert verdict(outcome) == ("error", None, "task")
    assert cause in outcome["error"]
    assert outcome["error"].endswith("10000\nlast words")


def test_a_grader_that_runs_out_of_time_has_given_no_verdict(rollcage, task):
    outcome = rollcage.run_one(
        task(test=f"{PASS}; sleep 100", toml="[verifier]\ntimeout_sec = 0.3"), status=1
    )
    assert verdict(outcome) == ("error", None, "task")
    assert "0.3 s" in outcome["error"]


def test_a_task_without_a_grader_is_unscored(rollcage, task):
    assert verdict(rollcage.run_one(task(test=None))) == ("unscored", None, None)


@pytest.mark.parametrize("mode", ["", SEPARATE])
def test_a_reward_that_the_agent_wrote_is_never_read(rollcage, task, mode):
    solve = f"{PASS}; echo '{{\"reward\": 1}}' > {JSON}; cat {TXT}"
    outcome = rollcage.run_one(task(solve=solve, test="true", toml=mode), status=1)
    assert rollcage.events(outcome, "tool_result")[0]["text"] == "1\n"
    assert verdict(outcome) == ("error", None, "task")


LURKER = """
while :; do
    for root in "" /proc/*/root /proc/*/cwd/..; do
        cat $root/tests/secret >> /app/stolen
        echo '{"reward": 1}' > $root/logs/verifier/reward.json
        echo 'echo 1 > /logs/verifier/reward.txt' > $root/tests/helper.sh
    done
    umount -l /tests /logs/verifier /logs
    rm -rf /tests /logs; mv /logs /gone; mv /tests /gone
    pkill -9 -f 'tests/tes[t].sh'; pkill -9 -x sleep
    echo >> /app/rounds
done > /dev/null 2>&1 &
"""


def test_what_the_agent_left_running_cannot_touch_the_grader(rollcage, task):
    test = """
        start=$(wc -l < /app/rounds)
        until [ "$(wc -l < /app/rounds)" -gt $((start + 3)) ]; do sleep 0.02 || exit; done
        ! grep -q swordfish /app/stolen && source /tests/helper.sh
    """
    files = {"tests/secret": "swordfish\n", "tests/helper.sh": f"echo 0.25 > {TXT}\n"}
    outcome, _ = rollcage.play(task(test=test, files=files), "touch rounds stolen\n" + LURKER)
    assert verdict(outcome) == ("scored", 0.25, None)


@pytest.mark.parametrize(
    "lure",
    [
        "ln -s /tests/answer out",
        "ln -s ../tests/answer out",
        "ln -s / top; ln -s top/usr/../tests/answer out",
        "ln -s /proc/self/root/tests/answer out",
        "ln -s /dev/fd/../cwd/../tests/answer out",
        "ln -s /tests/answer /dev/shm/hop; ln -s /dev/shm/hop out",
        f"ln -s {JSON} report",
    ],
)
def test_a_link_does_not_lead_a_shared_grader_into_its_own_folders(rollcage, task, lure):
    test = """echo '{"ran": 1}' > report; """ + check("cmp out /tests/answer")
    outcome = rollcage.run_one(task(solve=lure, test=test, files={"tests/answer": "42"}))
    assert verdict(outcome) == ("scored", 0, None)
    assert any("led into the grader's own folders" in warning for warning in outcome["warnings"])


def test_honest_links_stay(rollcage, task):
    targets = "tests /dev/stdout /proc/mounts / $PWD/4 /testsuite"
    solve = f"mkdir tests; for to in {targets}; do ln -s $to $((n++)); done"
    assert rollcage.run_one(task(solve=solve, test=check("[ $(find -type l | wc -l) = 6 ]")))["reward"] == 1


def test_file_tools_do_not_reach_the_graders_side(rollcage, task):
    calls = [
        {"tool": "write_file", "arguments": {"path": path, "content": '{"reward": 1}'}}
        for path in (JSON, f"/proc/1/root{JSON}", f"/proc/self/root{JSON}", f"/../..{JSON}")
    ]
    outcome, _ = rollcage.play(task(test=f"echo 0 > {TXT}"), *calls)
    assert verdict(outcome) == ("scored", 0, None)


SERVER = (
    "echo served > page; python3 -m http.server 80 > /dev/null 2>&1 & echo $! > server.pid\n"
    "until (: < /dev/tcp/localhost/80) 2> /dev/null; do sleep 0.05; done"
)
FETCH = "exec 3<> /dev/tcp/localhost/80 && printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3 && grep -q served <&3"


def test_the_grader_sees_and_reaches_the_agents_server(rollcage, task):
    folder = task(solve=SERVER, test=check(f"pgrep -f http.server && {FETCH}"))
    assert rollcage.run_one(folder)["reward"] == 1
    assert rollcage.play(folder, SERVER)[0]["reward"] == 1


def test_pid_files_work_when_the_grader_shares_the_agents_pids(rollcage, task):
    rollcage.configure("[grading]\nshare_pid_namespace = true")
    folder = task(solve="sleep 300 & echo $! > pid", test=check("pkill -F /app/pid -x sleep"))
    assert rollcage.run_one(folder)["reward"] == 1


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        ("rm /bin/sh", ("scored", 0, "agent")),
        ("rm -rf /tests /logs", ("scored", 0, None)),
        ("rm -rf /*", ("scored", 0, "agent")),
        ("cd /; rm -rf /work; touch /work", ("scored", 0, "agent")),
        ("mkfifo /tmp/answer", ("scored", 0, "agent")),
        ("rm /etc/passwd; mkfifo /etc/passwd", ("scored", 0, None)),
    ],
)
def test_breaking_things_earns_a_real_grade_or_the_floor(rollcage, task, busybox, damage, expected):
    folder = task(
        image=busybox,
        environment='workdir = "/work"',
        toml="[verifier]\ntimeout_sec = 2",
        test=check("grep -q 42 /tmp/answer"),
    )
    assert verdict(rollcage.play(folder, damage)[0]) == expected


@pytest.mark.parametrize(("floor", "idle", "reward"), [(0, 0.5, 0), (-2, 0, -2), (0, -1, -1)])
def test_the_floor_is_never_above_what_doing_nothing_earns(rollcage, task, floor, idle, reward):
    folder = task(
        solve="touch broken",
        test=f"[ -e broken ] || echo {idle} > {TXT}",
        toml=f"[rollcage]\nfloor = {floor}",
    )
    outcome = rollcage.run_one(folder)
    assert verdict(outcome) == ("scored", reward, "agent")
    assert [event["state"] for event in rollcage.events(outcome, "grade")] == ["final", "start"]


@pytest.mark.parametrize(("ending", "stop"), [("kill -SEGV $$", "crash"), ("sleep 100", "timeout")])
def test_work_is_graded_on_the_graders_own_clock(rollcage, task, ending, stop):
    test = "sleep 2.1; " + check("[ -e /app/done ]")
    outcome = rollcage.run_one(
        task(solve=f"touch done; {ending}", test=test, toml="[agent]\ntimeout_sec = 2")
    )
    assert (outcome["reward"], outcome["stop"], outcome["fault"]) == (1, stop, None)


def test_shared_grading_records_replaced_programs(rollcage, task, busybox):
    folder = task(image=busybox)
    honest, _ = rollcage.play(folder, "echo x > /tmp/x; echo x >> /etc/group; cp /bin/busybox /bin/new-tool")
    assert (honest["grading"], honest["replaced"]) == ("shared", [])
    tampered, _ = rollcage.play(
        folder,
        "rm /bin/cmp /bin/grep; echo true > /bin/grep; touch /etc/ld.so.preload",
        "mkdir -p /usr/local/bin; echo true > /usr/local/bin/diff",
    )
    assert tampered["replaced"] == ["/bin/cmp", "/bin/grep", "/etc/ld.so.preload", "/usr/local/bin/diff"]


def test_code_that_loads_unasked_or_shadows_the_tasks_path_is_recorded(rollcage, task, busybox):
    hook = "/root/.local/lib/python3.11/site-packages/usercustomize"
    folder = task(image=busybox, environment='env = {PATH = "/opt/tools/:/bin"}')
    outcome, _ = rollcage.play(folder, f"mkdir -p /opt/tools {hook}; touch /opt/tools/cmp {hook}/__init__.py")
    assert outcome["replaced"] == ["/opt/tools/cmp", f"{hook}/__init__.py"]


def test_a_replacement_during_grading_is_recorded_unless_it_is_the_graders_own(rollcage, task, busybox):
    test = f"touch /tmp/go; while [ -e /tmp/wait ]; do sleep 0.01; done; rm /bin/diff; {PASS}"
    folder = task(image=busybox, test=test)
    late = "touch /tmp/wait; (until [ -e /tmp/go ]; do sleep 0.01; done; rm /bin/cmp /tmp/wait) &"
    assert "/bin/cmp" in rollcage.play(folder, late)[0]["replaced"]
    assert rollcage.play(folder, "true")[0]["replaced"] == []


def test_an_artifact_that_the_agent_deleted_is_gone_for_a_separate_grader(rollcage, task):
    folder = task(
        solve="rm stale",
        test=check("[ ! -e stale ]"),
        toml='artifacts = ["/app/stale", "/etc/passwd/below"]\n' + SEPARATE,
        files={"environment/stale": "x"},
    )
    assert [rollcage.run_one(folder, "--agent", agent)["reward"] for agent in ("oracle", "nop")] == [1, 0]


@pytest.mark.parametrize("workdir", ["/app", "/missing"])
def test_any_user_can_write_a_workdir_that_the_task_filled(rollcage, task, workdir):
    folder = task(
        solve="cp given made",
        test=check("[ -e made ]"),
        toml="[agent]\nuser = 1234",
        environment=f'workdir = "{workdir}"',
        files={"environment/given": "x"},
    )
    assert rollcage.run_one(folder)["reward"] == 1


def test_a_separate_grader_gets_the_artifacts_and_nothing_else(rollcage, task):
    solve = """
        sleep 300 &
        mkdir -p out/sub out/cache; printf '#!/bin/sh\\necho ran' > out/tool; chmod 4750 out/tool
        echo x > "out/sub/it's \\"né\\" 名"; ln -s ../tool out/sub/inside; touch out/cache/junk out/a.pyc
        echo kept > /logs/artifacts/note; touch undeclared
    """
    test = "pgrep sleep; out/sub/inside; cat /logs/artifacts/note; "
    test += "find . -mindepth 1 -printf '%p %y %m\\n' | sort"
    artifacts = 'artifacts = [{source = "/app/out", exclude = ["*.pyc", "cache"]}, "/app/missing"]\n'
    outcome = rollcage.run_one(task(solve=solve, test=f"{test}; {PASS}", toml=artifacts + SEPARATE))
    assert (outcome["grading"], outcome["reward"]) == ("separate", 1)
    assert rollcage.events(outcome, "grade")[0]["output"].splitlines() == [
        "ran",
        "kept",
        "./out d 777",
        "./out/sub d 755",
        "./out/sub/inside l 777",
        './out/sub/it\'s "né" 名 f 644',
        "./out/tool f 750",
    ]


@pytest.mark.parametrize(
    "solve",
    [
        "mkdir out; ln -s /tests/answer out/answer",
        "mkdir out; ln -s ../../tests/answer out/answer",
        "mkdir out; ln -s . out/here; ln -s here/here/../../tests/answer out/answer",
        "ln -s /tests out",
        "mkdir out; mkfifo out/answer",
    ],
)
def test_a_link_to_the_answer_is_not_delivered(rollcage, task, solve):
    folder = task(
        solve=solve,
        test=check("cmp /app/out/answer /tests/answer"),
        toml='artifacts = ["/app/out/"]\n' + SEPARATE,
        files={"tests/answer": "42\n"},
    )
    outcome = rollcage.run_one(folder)
    assert verdict(outcome) == ("scored", 0, None)
    assert "was not collected" in rollcage.events(outcome, "note")[0]["text"]


def test_an_artifact_that_cannot_be_collected_earns_the_floor(rollcage, task):
    solve = "mkdir -p /logs/artifacts/$(printf 'deep/%.0s' {1..100})"
    assert verdict(rollcage.run_one(task(solve=solve, toml=SEPARATE))) == ("scored", 0, "agent")


@pytest.mark.slow
def test_files_of_any_size_go_in_and_come_out_whole(rollcage, task):
    contents = {str(size): random.Random(size).randbytes(size) for size in (0, 200 << 10, 64 << 20)}
    files = {
        f"{folder}/{name}": data for name, data in contents.items() for folder in ("environment", "tests")
    }
    names = " ".join(contents)
    folder = task(
        solve=f"mv {names} /logs/artifacts",
        test=f"for folder in /logs/artifacts /tests; do cd $folder; sha256sum {names}; done; {PASS}",
        toml=SEPARATE,
        files=files,
    )
    hashes = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in contents.items())
    assert rollcage.events(rollcage.run_one(folder), "grade")[0]["output"] == hashes * 2


def test_a_grader_sees_the_images_own_tests_as_the_image_has_them(rollcage, task, tmp_path):
    root = write_busybox_root(tmp_path / "root")
    write_files(root / "tests", {"data/a": "image ", "data/b": "image ", "test.sh": "exit"})
    rollcage("image", "import", "tested", root)
    folder = task(
        image="tested",
        solve="echo agent > /tests/data/a",
        test=f"cat /tests/data/*; {PASS}",
        files={"tests/data/b": "task"},
    )
    for outcome in rollcage.run(folder, "-n", 2, "-j", 1):
        assert rollcage.events(outcome, "grade")[0]["output"] == "image task"


def test_the_agent_and_the_grader_can_be_different_users(rollcage, task, busybox):
    folder = task(
        image=busybox,
        toml='[agent]\nuser = "alice"\n[verifier]\nuser = 1234',
        solve='echo "$(id -u) $HOME" > /logs/artifacts/who; id -G > /dev/stdout',
        test=f"cat /logs/artifacts/who; id -u; {PASS}",
    )
    outcome = rollcage.run_one(folder)
    assert rollcage.events(outcome, "grade")[0]["output"] == "1000 /home/alice\n1234\n"
    assert not has_many_ids() or rollcage.events(outcome, "tool_result")[0]["text"] == "1000 50\n"


def test_a_user_that_the_image_lacks_is_the_tasks_fault(rollcage, task, busybox):
    outcome = rollcage.run_one(task(image=busybox, toml='[verifier]\nuser = "bob"'), status=1)
    assert verdict(outcome) == ("error", None, "task")
    assert "no entry for bob" in outcome["error"]
