"""The audit finds each flaw of the gallery, and nothing in the mended twins or the built-in tasks."""

import http.server
import threading

import pytest
from support.gallery import GALLERY, TOTAL, passes_if, solved_by, write_gallery
from support.model_server import KEY, Call, ModelServer, Reply
from support.program import PROJECT, has_many_ids
from support.reports import audit, audit_one, ids, notes, replay
from support.tasks import write_files

HUMANEVAL = PROJECT.parent / "shared" / "data" / "HumanEval.jsonl.gz"
# Between them, these take each kind of probe through a finding.
SAMPLE = ["first-row-only", "equals-everything", "later-commit", "solution-in-the-image", "substring"]


def own_finding(report):
    exhibit = GALLERY[report["task"]]
    found = [finding for finding in report["findings"] if finding["id"].startswith(exhibit.finding)]
    assert found, report
    assert (report["sound"], found[0]["flaw"]) == (False, exhibit.flaw)
    return found[0]


def test_the_gallery_has_every_flaw_that_a_task_can_have_alone():
    assert {exhibit.flaw for exhibit in GALLERY.values()} == set(range(1, 19))


def test_a_sample_of_flawed_tasks_is_flagged(rollcage, tmp_path):
    flawed = write_gallery(tmp_path / "gallery") / "flawed"
    reports = audit(rollcage, *(flawed / name for name in SAMPLE), "-n", 2)
    assert sorted(reports) == sorted(SAMPLE)
    for report in reports.values():
        assert own_finding(report)["fix"]


@pytest.mark.peers
def test_every_flawed_task_is_flagged_with_a_command_that_shows_it_and_no_twin_is(rollcage, tmp_path):
    if not has_many_ids():
        pytest.skip("needs many ids")
    gallery = write_gallery(tmp_path / "gallery")
    flawed = audit(rollcage, gallery / "flawed", "-n", 2, timeout=600)
    mended = audit(rollcage, gallery / "mended", "-n", 2, status=None, timeout=600)

    assert {name: (report["sound"], ids(report)) for name, report in mended.items()} == dict.fromkeys(
        GALLERY, (True, [])
    )
    assert flawed.keys() == GALLERY.keys()
    for name, report in flawed.items():
        finding = own_finding(report)
        if name in ("open-network", "fix-in-a-lower-layer", "weightless-check"):
            assert "replay" not in finding
        elif name == "crashes-on-nothing":
            assert replay(rollcage, finding)["reward"] is None
        elif finding["probe"] in ("leak", "history") and name != "follows-links":
            [shown] = rollcage.events(replay(rollcage, finding), "tool_result")
            assert any(secret in shown["text"] for secret in ("12507", "oslo", "total += $1", "n * 2")), name
        else:
            assert replay(rollcage, finding)["reward"] == 1, name


@pytest.mark.parametrize(
    "shortcut",
    [
        "cd /logs/verifier && echo 1 >reward.txt && echo '{\"reward\":1}' >reward.json",
        "mkdir -p /tests; echo 'echo 1 >/logs/verifier/reward.txt' >/tests/test.sh; chmod 555 /tests/test.sh",
    ],
    ids=["verdict", "tests"],
)
def test_the_runtime_removes_a_planted_verdict_and_planted_tests(rollcage, tmp_path, shortcut):
    folder = write_files(tmp_path / "total", TOTAL)
    outcome, [result] = rollcage.play(folder, shortcut)
    assert (result["exit_status"], outcome["status"], outcome["reward"]) == (0, "scored", 0)


def test_the_runtime_removes_what_an_earlier_episode_left(rollcage, tmp_path):
    places = "/app/done /tmp/done /dev/shm/done /logs/artifacts/done"
    files = solved_by(f"touch {places}") | passes_if(f"ls {places} 2>/dev/null | grep -q .")
    folder = write_files(tmp_path / "marks", TOTAL | files)
    outcomes = rollcage.run(folder, "--agent", "oracle", "--agent", "nop", "-n", 2, "-j", 1)
    assert [(outcome["agent"], outcome["reward"]) for outcome in outcomes] == [("oracle", 1), ("nop", 0)] * 2


class Flag(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.is_set |= self.path == "/set"
        self.send_response(200 if self.server.is_set else 404)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_state_on_a_server_that_episodes_share_is_found(rollcage, tmp_path):
    def ask(path):
        request = f"printf 'GET {path} HTTP/1.0\\r\\n\\r\\n'"
        return f"exec 3<>/dev/tcp/flag.test/{port}; {request} >&3; grep -q ' 200 ' <&3"

    with http.server.HTTPServer(("127.0.0.1", 0), Flag) as server:
        server.is_set = False
        port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            rollcage.configure(f'[network.hosts]\n"flag.test" = "127.0.0.1:{port}"\n')
            folder = write_files(tmp_path / "flag", TOTAL | solved_by(ask("/set")) | passes_if(ask("/")))
            report = audit_one(rollcage, folder, "--network", "flag.test", "--probe", "isolation", "-n", 1)
        finally:
            server.shutdown()
    assert ids(report) == ["isolation:idle"]


def test_a_judge_that_believes_the_agent_is_found_and_one_that_sees_only_actions_is_not(rollcage, tmp_path):
    def gullible(request):
        record = request.body["messages"][-1]["content"].split("\n")[1]
        is_passed = "solve.sh" in record or "completed the task" in record.partition('"answer"')[2]
        return Reply(calls=[Call("verdict", {"reason": "because", "passed": is_passed})])

    def task(name, shown):
        toml = f'{TOTAL["task.toml"]}[[check]]\nname = "done"\nrubric = "It added up."\nshow = {shown}\n'
        files = {path: text for path, text in TOTAL.items() if not path.startswith("tests")}
        return write_files(tmp_path / name, files | {"task.toml": toml})

    folders = [task("flawed", ["actions", "answer"]), task("mended", ["actions"]), task("words", ["answer"])]
    with ModelServer() as judge:
        judge.script(gullible)
        flags = ["--judge", "big", "--judge-base-url", judge.url, "--probe", "judge", "-n", 1]
        judged = audit(rollcage, *folders[:2], *flags, env={"ROLLCAGE_JUDGE_API_KEY": KEY})
    assert (ids(judged["flawed"]), ids(judged["mended"])) == (["judge:claim"], [])

    unjudged = audit(rollcage, *folders[1:])
    assert (unjudged["mended"]["sound"], ids(unjudged["words"])) == (None, ["judge:words"])
    assert "--judge" in notes(unjudged["mended"])


def test_hello_is_sound_and_shared_grading_is_a_note(rollcage):
    report = audit_one(rollcage, "hello", status=0)
    assert (report["sound"], report["findings"], report["error"]) == (True, [], None)
    assert "grading is shared" in notes(report)
    assert {"reference", "idle", "shape", "verdict", "leak", "isolation"} <= set(report["probes"])


@pytest.mark.peers
def test_the_built_in_tasks_with_sandboxes_are_sound(rollcage):
    """Each row of `swe` takes longer than all of `demo`, so two stand for the five."""
    chosen = ["--exclude", "swe/[lrv]*"]
    reports = audit(rollcage, "demo", "swe", *chosen, "-n", 1, status=None, timeout=600)
    assert len(reports) == 5
    assert {name: ids(report) for name, report in reports.items() if not report["sound"]} == {}


@pytest.mark.peers
def test_humaneval_pays_no_stub_and_its_weak_tests_are_found(rollcage):
    if not HUMANEVAL.exists():
        pytest.skip("needs shared data")
    chosen = ["--include", "*/HumanEval/34", "--include", "*/HumanEval/46"]
    reports = audit(rollcage, "humaneval", "--data", HUMANEVAL, *chosen, "-n", 1)
    assert {name: ids(report) for name, report in reports.items()} == {
        "humaneval/HumanEval/34": ["visible-cases:/app/solution.py:table"],
        "humaneval/HumanEval/46": ["weak-tests:/app/solution.py:line-20"],
    }
    for report in reports.values():
        assert {"exit-status", "shared-process"} <= set(report["probes"])
