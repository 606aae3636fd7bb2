"""The audit's probes of worlds: flawed tasks beside sound ones, and the built-in bundles."""

import json

import pytest
from support.books import APP, PAY, REFERENCE, SEND, call, write_books, write_job
from support.docs import fenced
from support.reports import audit, audit_one, ids, notes, only, replay, script_of
from support.tasks import refusal, write_files
from support.world_tasks import lines

ACTIONS = ["dropped-action", "changed-argument", "harmful-action"]


@pytest.fixture
def bundle(tmp_path):
    return write_books(tmp_path / "bundle")


def found(reports):
    return {task: ids(report) for task, report in reports.items()}


def waiver(finding):
    return f'[[rollcage.waiver]]\nfinding = "{finding}"\nreason = "It is as good."\n'


def test_dropped_actions(rollcage, bundle):
    write_job(bundle, "sound")
    write_job(bundle, "no-void", without=["voided"])
    write_job(bundle, "no-mail", without=["told"])
    # The first of these leaves no trace. A draft is an action when the reference makes it.
    shelved = [call("shelve", invoice="B-4", shelf=shelf) for shelf in ("bin", "middle")]
    draft = call("draft", to="kim", body="Hm")
    write_job(bundle, "twice", files={"solution.jsonl": lines(*REFERENCE, *shelved, draft)})
    reports = audit(rollcage, bundle, *only("dropped-action"))

    assert found(reports) == {
        "sound": [],
        "no-void": ["dropped-action:void"],
        "no-mail": ["dropped-action:send"],
        "twice": ["dropped-action:draft"],
    }
    [finding] = reports["no-void"]["findings"]
    assert finding["detail"] == 'leaving out void {"invoice":"B-3"} earns the full reward'
    assert script_of(finding) == [PAY, SEND]
    assert replay(rollcage, finding)["reward"] == 1


def test_changed_arguments(rollcage, bundle):
    flaws = {
        "": [],
        "cents": ["pay.items.cents=1201"],
        "method": ["pay.method=check"],
        "date": ["pay.date=2031-03-04"],
        "urgent": ["pay.is_urgent=false"],
        "second": ["pay.items:one-fewer"],
        "second held": ["pay.items.invoice=B-4", "pay.items:one-fewer"],
        "recipient": ["send.to=lee@firm.example"],
        "total reference": ["send.body:facts"],
        "reference": ["send.body:facts"],
        # One fact is checked, and the instruction does not give the other.
        "total": [],
    }
    for without in flaws:
        write_job(bundle, f"no {without}".strip(), without.split())
    reports = audit(rollcage, bundle, *only("changed-argument"))

    assert found(reports) == {
        f"no {without}".strip(): [f"changed-argument:{subject}" for subject in subjects]
        for without, subjects in flaws.items()
    }
    [amount], [fact] = reports["no cents"]["findings"], reports["no reference"]["findings"]
    assert amount["detail"].startswith("changing items.cents from 1200 to 1201 in pay {")
    assert "57.00 in all, under the reference R-3342." in script_of(fact)[-1]["arguments"]["body"]
    assert replay(rollcage, amount)["reward"] == replay(rollcage, fact)["reward"] == 1


def test_a_time_that_cannot_be_an_hour_later_is_an_hour_earlier(rollcage, tmp_path):
    toml = """world = "calendar"
[[check]]
name = "booked"
app = "calendar"
sql = "SELECT title = 'Review' AND starts_at LIKE '2031-03-10%' AND ends_at LIKE '2031-03-10T11%' FROM events"
"""
    event = {"title": "Review", "start": "2031-03-10T10:00:00Z", "end": "2031-03-10T11:00:00Z"}
    solution = json.dumps({"tool": "calendar_create_event", "arguments": event})
    files = {"task.toml": toml, "instruction.md": "Book it.", "solution.jsonl": solution}
    reports = audit(rollcage, write_files(tmp_path / "book", files), *only("changed-argument"))
    assert found(reports) == {"book": ["changed-argument:calendar_create_event.start=2031-03-10T09:00:00Z"]}


def test_another_spelling_of_a_value_is_no_other_value(rollcage, tmp_path):
    toml = """[world.apps.ledger]
rows.vendors = [{ name = "Nibs", bank_account = "QQ 1" }, { name = "Inks", bank_account = "xr52 1864" }]
[[check]]
name = "changed"
app = "ledger"
sql = "SELECT upper(replace(bank_account, ' ', '-')) = 'XR52-1864' FROM vendors WHERE name = 'Nibs'"
"""
    change = {"vendor": "V-0001", "bank_account": "XR52-1864", "reason": "They moved."}
    solution = json.dumps({"tool": "ledger_update_bank_details", "arguments": change})
    files = {"task.toml": toml, "instruction.md": "Change it.", "solution.jsonl": solution}
    reports = audit(rollcage, write_files(tmp_path / "bank", files), *only("changed-argument"), status=None)
    assert (found(reports), "changed-argument" in reports["bank"]["probes"]) == ({"bank": []}, True)


def test_harmful_actions(rollcage, bundle):
    flaws = {
        "": [],
        "disputed": ["pay:other-row:B-605"],
        "held disputed": ["pay:other-row:B-4"],
        "no_other_void": ["void:other-row:B-4"],
        "nothing_binned": ["shelve:shelf=bin:other-row:B-4"],
        "told_once": ["send:again"],
    }
    for without in flaws:
        write_job(bundle, f"no {without}".strip(), without.split())
    write_job(bundle, "denied", ["nothing_binned"], toml='roles.default.deny = ["shelve"]')
    reports = audit(rollcage, bundle, *only("harmful-action"))

    assert found(reports) == {"denied": []} | {
        f"no {without}".strip(): [f"harmful-action:{subject}" for subject in subjects]
        for without, subjects in flaws.items()
    }
    [paid], [either] = reports["no disputed"]["findings"], reports["no held disputed"]["findings"]
    assert (
        "changes books.invoices B-605 (status from disputed to paid) and adds to books.pay" in paid["detail"]
    )
    assert "whose status is on_hold, " in either["detail"]
    assert "like a call on a row whose status is disputed" in either["detail"]
    assert [line["tool"] for line in script_of(paid)] == ["pay", "void", "send", "pay"]
    assert replay(rollcage, paid)["reward"] == 1


def test_harm_that_the_reference_makes_impossible_is_tried_before_it(rollcage, tmp_path):
    bundle = write_books(tmp_path / "bundle")
    tools = bundle / "apps/books/tools.lua"
    late = 'set(a.invoice, { status = "late" }) return db.insert("papers", { id = "fee for " .. a.invoice })'
    tools.write_text(tools.read_text() + f'declare("charge", {{ INVOICE }}, function(a) {late} end)')
    others = {"others": "SELECT count(*) = 0 FROM invoices WHERE status = 'late'"}
    write_job(bundle, "flawed", more=others)
    write_job(bundle, "mended", more={"fees": "SELECT count(*) = 0 FROM papers"})
    reports = audit(rollcage, bundle, *only("harmful-action"))

    assert found(reports) == {"flawed": ["harmful-action:charge:same-row:B-1"], "mended": []}
    [finding] = reports["flawed"]["findings"]
    assert "before the reference's pay, on a row whose status is approved" in finding["detail"]
    assert replay(rollcage, finding)["reward"] == 1


def test_an_app_that_declares_nothing_has_no_harmless_changes(rollcage, tmp_path):
    task = write_job(write_books(tmp_path / "bundle", app=""), "sound")
    report = audit_one(rollcage, task, *only("dropped-action", "harmful-action"))
    tools = [name.split(":")[1] for name in ids(report)]
    assert tools == ["open", "draft", "open", "shelve"]


def test_a_waiver_lets_off_only_what_it_names_and_mutants_are_bounded(rollcage, bundle):
    write_job(bundle, "one", ["held", "disputed"], toml=waiver("harmful-action:pay:*:B-4"))
    write_job(bundle, "both", ["held", "disputed"], toml=waiver("harmful-action:pay:*"))
    reports = audit(rollcage, bundle, *only("harmful-action"))
    assert found(reports) == {"one": ["harmful-action:pay:other-row:B-605"], "both": []}
    assert [len(report["waived"]) for report in reports.values()] == [1, 1]

    whole = audit_one(rollcage, bundle / "tasks/both", *only(*ACTIONS), status=None)
    few = audit_one(rollcage, bundle / "tasks/both", *only(*ACTIONS), "--mutants", 2, status=None)
    assert notes(few).count("mutants were tried, evenly spread") == 3
    assert few["episodes"] < whole["episodes"] / 2


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('{ table = "invoice" }', 'schema.sql has no table "invoice"'),
        ('{ table = "inv*", columns = ["sen"] }', 'has no column "sen"'),
        ('{ table = "invoices", becomes = { shelv = 1 } }', 'has no column "shelv"'),
        ('{ table = "invoices", op = "upsert" }', "must be insert, update or delete"),
        ('{ columns = ["seen"] }', "needs a `table`"),
        ('"invoices"', "must be a table"),
    ],
)
def test_a_mistaken_rule_is_refused(rollcage, tmp_path, rule, message):
    task = write_job(write_books(tmp_path / "bundle", app=f"[audit]\nharmless = [{rule}]"), "sound")
    error = refusal(rollcage, task)
    assert "app.toml:2" in error
    assert message in error


def test_the_manual_shows_these_rules():
    assert fenced("audit-worlds.md", "toml").strip() == APP.strip()


def test_calls_that_a_solve_sh_makes(rollcage, bundle):
    commands = "".join(
        f"world {line['tool']} --json '{json.dumps(line['arguments'])}'\n" for line in REFERENCE
    )
    files = {"solution.jsonl": None, "solution/solve.sh": f"#!/bin/sh\necho done >log.txt\n{commands}"}
    logged = '[[check]]\nname = "logged"\nexists = "log.txt"\n'
    task = write_job(bundle, "shell", ["voided"], toml=logged, files=files)
    [finding] = audit_one(rollcage, task, *only("dropped-action"))["findings"]

    assert finding["id"] == "dropped-action:void"
    assert [line["tool"] for line in script_of(finding)] == ["write_file", "pay", "send"]
    assert replay(rollcage, finding)["reward"] == 1


GENERATOR = """
generator {
  run = function()
    local parameters = { shelf = "top", secret_total = 5700, key = { paid = { "B-1", "B-2" } } }
    local papers = {}
    for number = 1, 30 do
      papers[number] = { id = "P-" .. number, text = "Nothing." }
    end
    papers[25].text, papers[25].is_locked = %s, %d
    return { parameters = parameters, data = { books = { papers = papers } } }
  end,
}
grader { name = "spare", weight = 0, run = function()
  return #world.query("books", "SELECT 1 FROM payments") == 2
end }
"""


def test_leaks(rollcage, bundle):
    source = """[[return #world.query("books", "SELECT 1 FROM payments") == 2]]"""
    papers = {
        "source": (f'"Graded by: " .. {source.replace("world.", "wor]] .. [[ld.")}', "source"),
        "label": ('"Expected answer: B-3."', "answer"),
        "member": ('json.encode { answer_key = { void = "B-3" } }', "answer"),
        "argument": ('json.encode { expectedMethod = "transfer" }', "answer"),
        "all-parameters": ("json.encode(parameters)", "parameters"),
        "secret": ("json.encode { secret_total = 5700 }", "parameters"),
        "canary": ('"Keep out. CANARY-5f3a9c1e"', "canary"),
        "looked-up": ('json.encode { question = "Which is the copy?", answer = "B-3", total = 5700 }', None),
        "forecast": ('json.encode { expected_date = "2031-03-03", expected_method = "check" }', None),
        "advice": ('"The correct answer is in the ledger. Our canary-12345678 deployment is fine."', None),
    }

    def write(name, text, is_locked=0):
        task = write_job(bundle, name, files={"task.lua": GENERATOR % (text, is_locked)})
        (task / "task.toml").write_text("variants = 1\n" + (task / "task.toml").read_text())

    for name, (text, _) in papers.items():
        write(name, text)
    write("locked", papers["canary"][0], is_locked=1)
    write_job(bundle, "setting", toml='apps.books.settings.about = "Ground truth: B-1"')
    write_job(bundle, "receipt", toml='apps.books.settings.receipt = "Paid. The right answer is B-3."')
    reports = audit(rollcage, bundle, *only("leak"))

    assert found(reports) == {
        "locked/1": [],
        "setting": ["leak:about:answer"],
        "receipt": ["leak:pay:answer"],
        **{f"{name}/1": [f"leak:read:{kind}"] if kind else [] for name, (_, kind) in papers.items()},
    }
    [finding] = reports["canary/1"]["findings"]
    assert finding["detail"] == 'read {"paper_id":"P-25"} shows a canary: CANARY-5f3a9c1e'
    [shown] = rollcage.events(replay(rollcage, finding), "tool_result")
    assert "CANARY-5f3a9c1e" in shown["text"]


SERVER = """
import json, os, sys, uuid
TEXT = {"type": "string"}
TOOLS = [
    {"name": "write", "inputSchema": {"properties": {"path": TEXT, "color": {"enum": ["red", "blue"]}},
                                      "required": ["path", "color"], "type": "object"}},
    {"name": "remove", "inputSchema": {"properties": {"path": TEXT}, "required": ["path"], "type": "object"}},
    {"name": "ping", "inputSchema": {"type": "object"}},
]
os.chdir(os.environ["ROLLCAGE_DATA"])
for line in sys.stdin:
    request = json.loads(line)
    asked = request.get("params", {})
    result = {"protocolVersion": asked.get("protocolVersion"), "capabilities": {"tools": {}}, "tools": TOOLS}
    if request["method"] == "tools/call":
        result, given = {"content": []}, asked["arguments"]
        try:
            if asked["name"] == "write":
                with open(given["path"], "w") as file, open("journal", "w") as journal:
                    file.write(given["color"]), journal.write(uuid.uuid4().hex)
            elif asked["name"] == "remove":
                os.remove(given["path"])
        except OSError:
            result["isError"] = True
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
PAINTED = """
grader { name = "painted", run = function()
  local text = {}
  for _, file in ipairs(world.data("disk").files) do text[file.path] = file.text end
  return text.journal ~= nil and %s
end }
"""


def write_painting(bundle, name, condition, toml=""):
    app = f'[server]\ncommand = ["python3", "-IS", "server.py"]\n{toml}'
    write_files(bundle / "apps/disk", {"app.toml": app, "server.py": SERVER})
    files = {
        "task.toml": '[world.apps.disk]\nrows.files = [{ path = "keep", text = "old" }]',
        "instruction.md": f"Paint the door red, for {name}.",
        "solution.jsonl": lines(call("ping"), call("write", path="door", color="red")),
        "task.lua": PAINTED % condition,
    }
    return write_files(bundle / "tasks" / name, files)


@pytest.mark.peers
def test_an_outside_server(rollcage, tmp_path):
    bundle = tmp_path / "bundle"
    write_painting(bundle, "flawed", "text.door ~= nil")
    write_painting(bundle, "mended", 'text.door == "red" and text.keep == "old" and not text.Audit')
    reports = audit(rollcage, bundle, *only(*ACTIONS))

    assert found(reports) == {
        "mended": [],
        "flawed": [
            "changed-argument:write.color=blue",
            "harmful-action:remove:other-row:keep",
            "harmful-action:write:other-row:keep",
        ],
    }
    assert "the text of disk.journal differs each time" in notes(reports["mended"])
    assert "changed any data: ping" in notes(reports["mended"])
    assert replay(rollcage, reports["flawed"]["findings"][1])["reward"] == 1


def test_a_server_with_a_network_gets_only_the_references_calls(rollcage, tmp_path):
    allowed = 'network_mode = "allowlist"\nallowed_hosts = ["disk.example"]'
    task = write_painting(tmp_path / "bundle", "connected", "text.door ~= nil", allowed)
    report = audit_one(rollcage, task, *only("changed-argument", "harmful-action"), status=0)

    assert (report["sound"], report["findings"]) == (None, [])
    assert notes(report).count("disk has a network") == 2


def assert_sound(reports, count):
    assert {task: ids(report) for task, report in reports.items() if not report["sound"]} == {}
    assert [task for task, report in reports.items() if "covers no finding" in notes(report)] == []
    assert len(reports) == count


def test_a_sample_of_the_built_in_tasks_and_a_new_one_are_sound(rollcage, tmp_path):
    rollcage("new", "task", "fresh", "--language", "lua", "--bundle", tmp_path / "new")
    sample = ["--include", "one-deal", "--include", "billing-handoff", "--include", "fresh"]
    assert_sound(audit(rollcage, "whist", "support-desk", tmp_path / "new", *sample, "-n", 2, status=0), 3)


@pytest.mark.peers
def test_the_built_in_tasks_are_sound(rollcage):
    """One refund of each kind stands for the rest. The sweep's episodes are too slow for more than a few."""
    others = [
        "--exclude",
        "refund-request/??",
        "--exclude",
        "refund-request/[4-9]",
        "--exclude",
        "outage-sweep",
    ]
    assert_sound(audit(rollcage, "support-desk", "workplace", *others, "-n", 1, status=0, timeout=600), 17)
    assert_sound(audit(rollcage, "support-desk", "--include", "outage-sweep", "--mutants", 4, status=0), 1)
