"""`rollcage audit --against-live`."""

import gzip
import json
import subprocess

import pytest
from support.examples import check_example
from support.program import json_lines
from support.worlds import lua_tools, write_app

SCHEMA = "CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT);"
STRICT = """tool {
  name = "strict",
  description = "Takes a number.",
  parameters = { { name = "n", type = "integer" } },
  run = function() return 1 end,
}
"""
TOOLS = STRICT + lua_tools(
    give="return a.value",
    say='return "Made T-1 at 2001-02-03T04:05:06Z."',
    fail='fail("not_found", "no such thing")',
    add_note='local id = db.insert("notes", { text = a.text }); return { url = "/notes/" .. id, id = id }',
    add_user="return { id = 50 }",
    get_note='return db.one("SELECT * FROM notes WHERE id = ?", a.note_id) or fail("not_found", "no note")',
    open='return { key = "K-1", owner = { id = "usr_1" }, created_at = 1000000000, seen = "2001-02-03" }',
    args="return a",
    shift='return { start = "2026-03-02T11:00:00Z" }',
)


def call(tool, result=None, *, error=None, **arguments):
    return {"tool": f"app_{tool}", "arguments": arguments} | (
        {"error": error} if error else {"result": result}
    )


@pytest.fixture
def app(tmp_path):
    return write_app(tmp_path / "app", SCHEMA, TOOLS)


@pytest.fixture
def replay(rollcage, app, tmp_path):
    """Gives each difference as (call, kind, path). A line that is a string is written as it is."""

    def run(*lines, flags=()):
        text = "".join((line if isinstance(line, str) else json.dumps(line)) + "\r\n" for line in lines)
        (tmp_path / "live.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
        result = rollcage("audit", app, "--against-live", tmp_path / "live.gz", "--json", *flags, status=None)
        run.lines = json_lines(result.stdout)
        assert result.returncode == bool(run.lines), result.stderr
        return [(line["call"], line["kind"], line["path"]) for line in run.lines]

    return run


def test_the_manuals_example(rollcage):
    check_example(rollcage, "audit-live.md", 1)


def test_each_kind_of_difference(replay):
    live = {"same": 1.0, "gone": 1, "a b": "1", "list": [{"n": 1}, {"n": 2}, {"n": 3}], "text": "5 left"}
    simulated = {"same": 1, "new": 1, "a b": 1, "list": [{"n": 7}, {"n": 8}], "text": "6 left"}
    assert replay(
        call("give", live, value=simulated),
        call("absent", 1),
        call("strict", 1, n="one"),
        call("fail", 1),
        call("give", error="forbidden", value=1),
        call("fail", error={"code": "gone", "message": "no"}),
        call("fail", error={"code": "not_found", "message": "other words"}),
        call("strict", error={"code": 422}, n="one"),
        call("absent", error="Unknown tool: absent"),
    ) == [
        (1, "missing", "$.gone"),
        (1, "type", '$["a b"]'),
        (1, "length", "$.list"),
        (1, "value", "$.list[0].n"),
        (1, "value", "$.text"),
        (1, "extra", "$.new"),
        (2, "unknown-tool", "$"),
        (3, "refused-arguments", "$"),
        (4, "failed", "$"),
        (5, "succeeded", "$"),
        (6, "error-code", "$.error.code"),
    ]
    where = {"call": 1, "line": 1, "tool": "app_give", "path": "$.list[0].n"}
    assert replay.lines[3] == where | {"kind": "value", "live": 1, "simulated": 7, "count": 2}


def test_ids_are_carried_into_later_calls(replay):
    assert replay(
        call("add_note", {"url": "/notes/7", "id": 7}, text="first"),
        call("add_user", {"id": 7}),
        call("add_note", {"url": "/notes/1", "id": 1}, text="second"),
        call("get_note", {"id": 7, "text": "first"}, note_id=7),
        call("get_note", {"id": 1, "text": "second"}, note_id=1),
        call("args", {"user_id": 7, "note_ids": [7, 1], "limit": 7}, user_id=7, note_ids=[7, 1], limit=7),
        call("give", {"user": "fifty", "limit": 7}, value={"user": "fifty", "limit": 1}),
        call("get_note", {"id": 7, "text": "second"}, note_id=1),
    ) == [(7, "value", "$.limit"), (8, "value", "$.id")]


def test_an_id_of_another_type_is_reported_and_still_carried(replay):
    assert replay(
        call("add_note", {"url": "/notes/n_8f3a", "id": "n_8f3a"}, text="first"),
        call("get_note", {"id": "n_8f3a", "text": "first"}, note_id="n_8f3a"),
    ) == [(1, "type", "$.id"), (2, "type", "$.id")]


def test_times_ids_in_text_and_ignored_paths(replay):
    opened = {"key": "PROJ-88", "owner": {"id": "U02XYZ"}, "created_at": 1767225600, "seen": "2026-01-01"}
    calls = [
        call("open", opened),
        call("say", "Made ZD-4471 at 2026-01-01T09:30:00.123+01:00."),
        call("give", "PROJ-88 ZD-4471 <@U02XYZ>", value="K-1 T-1 <@usr_1>"),
        call("args", {"text": "ask U02XYZ", "to": "U02XYZ"}, text="ask U02XYZ", to="U02XYZ"),
        call("shift", {"start": "2026-03-02T10:00:00Z"}, start="2026-03-02T10:00:00Z"),
        call("give", {"items": [{"etag": 1, "meta": {"a": 1}}]}, value={"items": [{"meta": {"a": 2}}]}),
    ]
    late = [(5, "value", "$.start"), (6, "missing", "$.items[0].etag"), (6, "value", "$.items[0].meta.a")]
    assert replay(*calls, flags=["--ignore=key", "--ignore=app_open:$.start", "--ignore=$.item"]) == late
    ignored = ["$.key", "app_sh*:$.start", "etag", "$.items[*].meta"]
    assert replay(*calls, flags=[f"--ignore={path}" for path in ignored]) == []
    assert (1, "value", "$.key") in replay(*calls)


def test_a_world_does_not_differ_from_itself_with_other_ids(rollcage, tmp_path):
    times = {"start": "2026-03-02T10:00:00Z", "end": "2026-03-02T11:00:00Z"}
    recorded = []
    with rollcage.start("play", "calendar", "--seed", 1, stdin=subprocess.PIPE) as live:

        def record(tool, **arguments):
            line = {"tool": f"calendar_{tool}", "arguments": arguments}
            print(json.dumps(line), file=live.stdin, flush=True)
            recorded.append(line | json.loads(live.stdout.readline()))
            return recorded[-1].get("result")

        first, second = (record("create_event", title=title, **times)["id"] for title in "ab")
        assert record("update_event", event_id=second, title=f"after {first}")
        assert record("get_event", event_id=second)
        assert record("get_event", event_id="none") is None
    (tmp_path / "live.jsonl").write_text("".join(json.dumps(line) + "\n" for line in recorded))
    result = rollcage("audit", "calendar", "--against-live", tmp_path / "live.jsonl", "--seed", 2)
    assert result.stdout == "0 of 5 calls differ\n"


def request(number, tool, **arguments):
    parameters = {"name": f"app_{tool}", "arguments": arguments}
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": parameters}


def response(number, text, **more):
    return {"jsonrpc": "2.0", "id": number, "result": {"content": [{"type": "text", "text": text}], **more}}


def test_a_log_of_mcp(replay):
    assert replay(
        "Server started {pid 7}",
        {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {}},
        {"jsonrpc": "2.0", "id": 0, "result": {"capabilities": {}}},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        [request(1, "add_note", text="first"), request("1", "give", value=[1])],
        {"jsonrpc": "2.0", "id": 1, "method": "roots/list"},
        {"jsonrpc": "2.0", "id": 1, "result": {"roots": []}},
        "data: " + json.dumps(response("1", "1", structuredContent={"result": [1]})),
        {"from": "server", "message": response(1, '{"url": "/notes/31", "id": 31}')},
        f"2026-01-01 [info] Message from client: {json.dumps(request(1, 'get_note', note_id=31))} {{ more }}",
        response(1, "A note.", structuredContent={"id": 31, "text": "other"}),
        request(2, "fail"),
        response(2, "It broke.", isError=True),
        request(3, "say"),
        {"jsonrpc": "2.0", "id": 3, "error": {"code": -32603, "message": "down"}},
        request(4, "say"),
    ) == [(3, "value", "$.text"), (5, "succeeded", "$")]
    assert [line["line"] for line in replay.lines] == [10, 14]


def test_bad_input(rollcage, app, tmp_path):
    path = tmp_path / "live.jsonl"
    good = json.dumps(call("say", "x")) + "\n"
    cases = [
        ("", [], "has no call"),
        (json.dumps(request(1, "say")), [], "has no call with a result"),
        (good + '{"tool": "a", ', [], "live.jsonl:2"),
        (good + 'data: {"jsonrpc": "2.0", "i', [], "live.jsonl:2: the JSON-RPC message is cut short"),
        (good + '{"name": "a", "arguments": {}}', [], 'live.jsonl:2: a call needs "tool"'),
        ('{"tool": "a", "arguments": [1]}', [], "live.jsonl:1: the arguments of a must be"),
        ('{"tool": 1}', [], "must be the name of a tool"),
        (good, ["--role", "nobody"], 'no role "nobody"'),
        (good, ["--ignore", "/a/b"], "expected a member's name"),
        (good, ["--against", path], "takes one app or world"),
    ]
    for content, flags, message in cases:
        path.write_text(content)
        result = rollcage("audit", app, "--against-live", path, *flags, status=2)
        assert message in result.stderr
        assert not result.stdout
    assert "No such file" in rollcage("audit", app, "--against-live", "absent", status=2).stderr
    assert "are for --against-live" in rollcage("audit", "hello", "--ignore", "id", status=2).stderr
