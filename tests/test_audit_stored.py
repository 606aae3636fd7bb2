"""What `rollcage audit` leaves in the catalog. tests/unit/test_stored_audits.c reads it back."""

import json
import signal

from support.catalog import FORMAT, make_old, sql
from support.gallery import CAPITAL, REPORT, TOTAL, passes_if, solved_by
from support.reports import audit, only, replay
from support.tasks import write_files

COUNTS = "SELECT is_complete, flawed, unknown, sound, findings FROM audits"


def stored(rollcage):
    return {task: json.loads(text) for task, text in sql(rollcage, "SELECT task, report FROM audit_reports")}


def test_an_audit_stores_what_it_prints_in_a_catalog_of_the_last_format(rollcage, tmp_path):
    folder = tmp_path / "my work"
    write_files(folder / "tasks/loose", REPORT | passes_if('[ "$(head -c 4 report.txt)" = bern ]'))
    write_files(folder / "tasks/city", CAPITAL)
    [outcome] = rollcage.run(folder / "tasks/city", "--agent", "oracle")
    make_old(rollcage, 6)

    printed = audit(rollcage, "tasks", *only("shape"), cwd=folder)
    assert stored(rollcage) == printed
    assert sql(rollcage, COUNTS) == [(1, 1, 1, 0, 1)]
    [(where, targets)] = sql(rollcage, "SELECT folder, targets FROM audits")
    assert json.loads(targets) == ["tasks"]
    assert replay(rollcage, stored(rollcage)["loose"]["findings"][0], cwd=where)["reward"] == 1

    assert sql(rollcage, "PRAGMA user_version") == [(FORMAT,)]
    assert "Canberra" in rollcage("show", outcome["episode"]).stdout
    rollcage("audit", "--run", outcome["run"], status=None)
    rollcage("audit", "no-such-task", status=2)
    assert len(sql(rollcage, COUNTS)) == 1


def test_overlap_is_stored_and_a_failure_to_store_is_a_warning(rollcage, tmp_path):
    question = "Name the river that runs through the old town of Bern, and say which lake it has left before."
    write_files(tmp_path / "tasks/copied", CAPITAL | {"instruction.md": question})
    write_files(tmp_path / "tasks/own", CAPITAL)
    (tmp_path / "benchmark.jsonl").write_text(json.dumps({"prompt": question}))
    words = ["audit", tmp_path / "tasks", "--against", tmp_path / "benchmark.jsonl"]

    first = rollcage(*words, status=1)
    assert sql(rollcage, COUNTS) == [(1, 1, 1, 0, 1)]
    [report] = stored(rollcage).values()
    assert (report["task"], report["findings"][0]["probe"]) == ("copied", "contamination")

    sql(rollcage, "CREATE TRIGGER fail BEFORE INSERT ON audit_reports BEGIN SELECT raise(FAIL, 'full'); END")
    second = rollcage(*words, status=1)
    assert second.stdout == first.stdout
    assert "warning: the audit is not stored" in second.stderr
    assert len(sql(rollcage, COUNTS)) == 1


def test_an_interrupted_audit_stores_the_tasks_that_it_finished(rollcage, tmp_path):
    write_files(tmp_path / "tasks/a", CAPITAL)
    write_files(tmp_path / "tasks/b", TOTAL | solved_by("sleep 600"))
    with rollcage.start("audit", tmp_path / "tasks", "--json") as process:
        report = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == 128 + signal.SIGINT
    assert stored(rollcage) == {"a": report}
    assert sql(rollcage, COUNTS) == [(0, 0, 0, 1, 0)]
