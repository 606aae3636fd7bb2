"""The audit's command: controls, shrinking, waivers, tasks with no reference, and what it must not flag."""

import json
import signal

import pytest
from support.docs import fenced
from support.gallery import (
    CAPITAL,
    CLOSED,
    GALLERY,
    MATHS,
    REPORT,
    RIGHT_MATHS,
    RIGHT_TOTAL,
    TOTAL,
    passes_if,
    solved_by,
    writes,
)
from support.reports import audit, audit_one, ids, notes, only, replay, script_of
from support.tasks import write_files

UNSOLVED = {"solution/solve.sh": None}


@pytest.fixture
def write(tmp_path):
    def write_task(files, name="task"):
        return write_files(tmp_path / "tasks" / name, {path: text for path, text in files.items() if text})

    return write_task


def test_a_finding_is_shrunk_and_its_command_replays_it_whatever_the_names(rollcage, write):
    wordy = REPORT | passes_if('[ "$(head -c 4 report.txt)" = bern ]')
    folder = write(wordy, "it's a [task] *")
    write(TOTAL, "it's a t that the name would match as a pattern")
    report = audit(rollcage, folder.parent, "--seed", 7, *only("shape"))[folder.name]
    [finding] = report["findings"]

    assert list(report)[:3] == ["task", "sound", "findings"]
    assert list(finding)[:3] == ["probe", "detail", "fix"]
    assert finding["detail"] == "cutting /app/report.txt short earns the full reward"
    assert script_of(finding) == [
        {"tool": "write_file", "arguments": {"path": "/app/report.txt", "content": "bern 2"}}
    ]
    outcome = replay(rollcage, finding)
    assert (outcome["task"], outcome["reward"]) == (folder.name, 1)
    assert "--seed=7" in finding["replay"]


def test_a_mutant_that_needs_the_rest_of_the_solution_plays_it(rollcage, write):
    exhibit = GALLERY["output-unread"]
    [finding] = audit_one(rollcage, write(exhibit.base), *only("weak-tests"))["findings"]
    assert script_of(finding) == [
        {"solution": "solve.sh"},
        {"tool": "bash", "arguments": {"command": "rm -rf /app/count.txt"}},
    ]
    assert replay(rollcage, finding)["reward"] == 1

    unsolved = write(TOTAL | UNSOLVED, "unsolved")
    refused = rollcage("run", unsolved, "--agent", f"script:{finding['script']}", status=2)
    assert "has no solution/solve.sh" in refused.stderr


def test_the_reference_must_pass_each_time(rollcage, write):
    write(TOTAL | solved_by("echo 1 >total.txt; exit 3"), "fails")
    coin = passes_if(f"{RIGHT_TOTAL} && (( $(od -An -N1 -tu1 /dev/urandom) % 2 ))")
    reports = audit(rollcage, write(TOTAL | coin, "flaky").parent, "-n", 24, "--probe", "reference")
    assert (ids(reports["fails"]), ids(reports["flaky"])) == (["reference:fails"], ["reference:varies"])
    assert "earns 0, and its stop is crash" in reports["fails"]["findings"][0]["detail"]
    assert replay(rollcage, reports["fails"]["findings"][0])["stop"] == "crash"


def test_without_a_reference_it_is_not_known_until_a_stored_episode_has_passed(rollcage, write):
    folder = write(TOTAL | UNSOLVED | GALLERY["any-line"].flawed)
    report = audit_one(rollcage, folder, status=0)
    assert (report["sound"], report["findings"]) == (None, [])
    assert {"idle", "verdict", "leak", "network", "shape"} <= set(report["probes"])
    assert "reference" not in report["probes"]

    rollcage.play(folder, "echo 1 >total.txt")
    passed, _ = rollcage.play(folder, "ls", "echo 12507 >total.txt")
    report = audit_one(rollcage, folder, *only("loose-answer"))
    assert ids(report) == ["loose-answer:/app/total.txt:lines"]
    assert f"the reference is episode {passed['episode']}" in notes(report)


def test_stubs_need_no_reference(rollcage, write):
    folder = write(MATHS | UNSOLVED | GALLERY["exit-status"].flawed)
    assert ids(audit_one(rollcage, folder, *only("exit-status"))) == ["exit-status:/app/maths.py:exit"]


def test_a_waiver_needs_a_reason_and_covers_only_what_it_names(rollcage, write):
    example = fenced("audit.md", "toml")
    folder = write(GALLERY["output-unread"].base | {"task.toml": CLOSED + example})
    report = audit_one(rollcage, folder, "-n", 1, status=0)
    assert (report["sound"], [entry["id"] for entry in report["waived"]]) == (
        True,
        ["weak-tests:/app/count.txt:undo"],
    )
    assert report["waived"][0]["reason"] in example

    waiver = '[[rollcage.waiver]]\nfinding = "{}"\nreason = "Fine."\n{}\n'.format
    loose = CAPITAL | GALLERY["substring"].flawed
    stale = waiver("shape:*", "") + waiver("loose-answer:*", 'tasks = "another"')
    report = audit_one(rollcage, write(loose | {"task.toml": loose["task.toml"] + stale}, "stale"))
    assert ids(report) == ["loose-answer:answer:lines"]
    assert notes(report) == "the waiver of shape:* covers no finding"

    for toml, message in [
        ('[[rollcage.waiver]]\nfinding = "x"\n', "needs a `reason`"),
        ('[[rollcage.waiver]]\nfinding = "x"\nreason = " "\n', "needs a `reason`"),
        ('[[rollcage.waiver]]\nreason = "x"\n', "needs `finding`"),
        ('[rollcage]\nwaiver = "x"\n', "[[rollcage.waiver]]"),
    ]:
        assert message in rollcage("audit", write(TOTAL | {"task.toml": toml}, "bad"), status=2).stderr


def test_by_products_and_right_alternatives_are_no_findings(rollcage, write):
    solve = "\n".join([
        writes("/app/helper.sh", REPORT["solution/solve.sh"]),
        "bash helper.sh; mkdir .cache; echo 1 >.cache/x; echo 2 >/tmp/x; touch sales.txt",
        "echo $RANDOM$RANDOM >stamp.txt; chmod +x stamp.txt",
    ])  # fmt: skip
    any_order = (
        f"{REPORT['tests/test.sh']}grep -qx '[0-9]\\+' stamp.txt || echo 0 >/logs/verifier/reward.txt\n"
    )
    files = solved_by(solve) | {
        "tests/test.sh": any_order,
        "instruction.md": REPORT["instruction.md"] + "Put any number in stamp.txt.",
    }
    report = audit_one(
        rollcage, write(REPORT | files), "-n", 3, "--probe", "weak-tests", "--probe", "shape", status=0
    )
    assert "leaving out /app/helper.sh, which the instruction does not name" in notes(report)
    assert "/app/stamp.txt differs each time" in notes(report)
    assert ".cache" not in notes(report)


def test_an_unasked_field_or_guard_is_no_finding_and_work_in_no_file_is_not_known(rollcage, write):
    record = solved_by("""echo '{"total": 12507, "version": 3}' >total.txt""")
    write(TOTAL | record | passes_if("""grep -qx '{"total": 12507[,}].*}' total.txt"""), "field")
    guarded = RIGHT_MATHS.replace(
        "    return n * 2", "    if n is None:\n        raise TypeError\n    return n * 2"
    )
    write(MATHS | solved_by(writes("maths.py", guarded)), "guard")
    folder = write(TOTAL | solved_by("mkdir .git; echo x >.git/HEAD") | passes_if("[ -d .git ]"), "git")
    reports = audit(rollcage, folder.parent, *only("shape", "weak-tests"), status=0)
    assert "in no file that can be mutated" in notes(reports["git"])


def test_a_server_that_the_reference_leaves_running_is_there_for_each_mutant(rollcage, write):
    files = solved_by("echo 12507 >total.txt; sleep 60 >/dev/null 2>&1 & until pgrep -x sleep; do :; done")
    folder = write(TOTAL | files | passes_if("pgrep -x sleep && [ -f total.txt ]"))
    [finding] = audit_one(rollcage, folder, *only("shape"))["findings"]
    assert (finding["id"], script_of(finding)[0]) == ("shape:/app/total.txt:empty", {"solution": "solve.sh"})


def test_each_row_of_a_data_set_and_each_round_is_audited(rollcage, write, tmp_path):
    rows = write_files(tmp_path, {"rows.csv": "name,answer\nshort,7\nlong,12345\n"}) / "rows.csv"
    template = {
        "task.toml": f'{CLOSED}[dataset]\nid = "name"\n',
        "instruction.md": "Write the {{name}} number to n.txt.\n",
        **solved_by("cp /solution/row/answer n.txt"),
        **passes_if('[ "$(head -c 3 n.txt)" = "$(head -c 3 /tests/row/answer)" ]'),
    }
    reports = audit(rollcage, write(template, "rows"), "--data", rows, *only("loose-answer"))
    assert {name: bool(ids(report)) for name, report in reports.items()} == {
        "rows/short": False,
        "rows/long": True,
    }
    assert replay(rollcage, reports["rows/long"]["findings"][0])["reward"] == 1

    rounds = {"task.toml": f'{CLOSED}[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n'}
    for name, test in (("a", '[ "$(cat a.txt)" = 5 ]'), ("b", "[ -f b.txt ]")):
        own = solved_by(f"echo 5 >{name}.txt") | passes_if(test) | {"instruction.md": f"Write {name}.txt.\n"}
        rounds |= {f"steps/{name}/{path}": text for path, text in own.items()}
    assert ids(audit_one(rollcage, write(rounds, "rounds"), *only("shape", "weak-tests"))) == [
        "shape:/app/b.txt:empty"
    ]


def test_a_task_that_cannot_be_played_or_graded_is_not_called_sound(rollcage, write):
    write(TOTAL | {"tests/test.sh": None}, "ungraded")
    broken = write(TOTAL | {"environment/Dockerfile": "FROM host\nRUN exit 9\n"}, "unbuilt")
    reports = audit(rollcage, broken.parent)
    assert [(report["sound"], report["findings"]) for report in reports.values()] == [(None, [])] * 2
    assert "status 9" in reports["unbuilt"]["error"]
    assert "no grader" in notes(reports["ungraded"])
    assert "the probes are reference, idle" in rollcage("audit", broken, "--probe", "shap", status=2).stderr


def test_the_page_for_readers_keeps_a_tasks_text_on_its_line(rollcage, write):
    name = "a\x1b[2Jb\nsound"
    files = solved_by(f"echo 1 >$'{json.dumps(name)[1:-1]}'") | passes_if("ls a*") | {"instruction.md": name}
    page = rollcage("audit", write(TOTAL | files), *only("shape"), status=1).stdout
    assert "\x1b" not in page
    assert [line.split()[0] for line in page.splitlines()] == [
        "task:",
        "shape:/app/a\\x1b[2Jb",
        "found",
        "fix",
        "replay",
        "note",
        "audited",
    ]


def test_an_interrupted_audit_ends_at_once_and_stores_no_episode(rollcage, write):
    write(CAPITAL, "a")
    slow = write(TOTAL | solved_by("sleep 600"), "b")
    with rollcage.start("audit", slow.parent, "--json") as process:
        assert json.loads(process.stdout.readline())["task"] == "a"
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == 128 + signal.SIGINT
    assert rollcage("runs", "--json").stdout == ""
