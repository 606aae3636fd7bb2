"""Any calls give the same bytes in a fork, a restored checkpoint, a replay and another process."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.faces import Up
from support.tasks import write_files
from support.worlds import lua_tools

SCHEMA = """
CREATE TABLE things (id INTEGER PRIMARY KEY, code TEXT DEFAULT (hex(randomblob(4))), text TEXT UNIQUE,
                     made TEXT DEFAULT CURRENT_TIMESTAMP, owner TEXT);
CREATE VIRTUAL TABLE words USING fts5 (text);
"""
TOOLS = "local calls = 0\n" + lua_tools(
    add="""calls = calls + 1
        local text = ("word%d "):format(math.random(9)):rep(a.n * a.n * 20) .. a.n
        db.insert("words", { text = text })
        return { db.insert("things", { text = text, owner = caller.user }), calls }""",
    drop="return db.query('DELETE FROM things WHERE id % 9 = ? RETURNING code, made', a.n)",
    draw="return db.column('SELECT code FROM things ORDER BY random() LIMIT ?', a.n)",
    find="return db.query('SELECT rowid, rank FROM words WHERE words MATCH ? ORDER BY rank', 'word' .. a.n)",
    walk="""local seen, order = {}, {}
        for _, code in ipairs(db.column("SELECT code FROM things")) do seen[code] = true end
        for code in pairs(seen) do order[#order + 1] = code end
        return { order, time.now(), tostring(seen) }""",
    fail="db.execute('DELETE FROM things'); fail('no', '%d', math.random(1000))",
    spin="db.execute('DELETE FROM things'); while true do math.random() end",
    note="db.insert('things', { owner = math.random(1000) })",
)
WORLD = """
[apps.a]
app = "things"
[apps.b]
app = "things"
rows.things = [{ text = "first" }]

[clock]
start = 2001-02-03T04:05:06Z
step = "PT7M"

[roles.other]
deny = ["b_drop"]

[[triggers]]
when = { type = "time", every = { dist = "exp", mean = "PT1H" }, seed = "world" }
actions = [{ type = "tool", tool = "b_note", args = {} }]

[[triggers]]
when = { type = "action", tool = "a_add", repeat = true }
actions = [{ type = "tool", tool = "b_drop", args = { n = "${args.n}" } }]

[[triggers]]
when = { type = "state", check = { app = "a", sql = "SELECT count(*) > 1 FROM things" } }
actions = [{ type = "permission", action = "disable", role = "default", tools = ["a_draw"] }]
"""

numbers = st.integers(0, 9)
tools = [
    f"{app}_{verb}" for app in "ab" for verb in ["add", "add", "drop", "draw", "find", "walk", "fail", "spin"]
]
calls = st.tuples(
    st.sampled_from(["default", "other"]),
    st.sampled_from(tools).map("/tools/{}".format),
    st.fixed_dictionaries({"n": numbers}),
)
controls = st.tuples(
    st.none(), st.just("/control/clock/advance"), numbers.map(lambda n: {"by": f"PT{n}H"})
) | st.sampled_from(
    [
        (None, "/control/data/reset", {"app": "a"}),
        (None, "/control/data/add", {"data": {"b": {"things": [{"text": "added"}]}}}),
        (None, "/control/tools/disable", {"role": "other", "tools": ["a_add"]}),
        ("default", "/tools/wait", {"next_event": True}),
    ]
)
inputs = st.lists(st.one_of(calls, calls, calls, controls), min_size=3, max_size=15)


def send(world, role, path, body):
    return (world.roles[role] if role else world.control).send("POST", path, body).body


def whole(world):
    """All that a harness can read. The checkpoint has the very pages, the clock and the randomness."""
    operations = ["data/get", "data/diff", "log/get", "triggers/state", "clock/state", "tools/state"]
    read = [world.control.send("POST", f"/control/{operation}", {}) for operation in operations]
    read.append(world.control.send("GET", "/checkpoint"))
    assert {answer.status for answer in read} == {200}
    return [answer.body for answer in read]


@pytest.fixture
def things(tmp_path):
    files = {"apps/things/schema.sql": SCHEMA, "apps/things/tools.lua": TOOLS, "worlds/w/world.toml": WORLD}
    return write_files(tmp_path / "bundle", files)


def test_every_copy_goes_on_alike(rollcage, things):
    rollcage.configure("[world]\ncall_instructions = 200000")
    with Up(rollcage, things, "--seed", 7) as here, Up(rollcage, things, env={"TZ": "Asia/Tokyo"}) as there:

        @given(inputs, inputs, inputs)
        def check(before, after, elsewhere):
            source = here.another()
            for request in before:
                send(source, *request)
            record = source.control("POST", "/control/log/inputs", {})
            checkpoint = source.control.send("GET", "/checkpoint").body
            worlds = [
                source,
                source.another(),
                there.another("/restore", checkpoint),
                there.another("/replay", record),
            ]
            # It shares pages, connections and Lua states with the others, and takes another way.
            stray = source.another()
            for index, request in enumerate(after):
                answers = set()
                for world in worlds:
                    send(stray, *elsewhere[index % len(elsewhere)])
                    answers.add(send(world, *request))
                assert len(answers) == 1
            states = [whole(world) for world in [*worlds, source.another("/replay")]]
            assert all(state == states[0] for state in states)
            assert not re.search(rb"20[2-9]\d-\d\d-\d\d", b"".join(states[0][:3]))

        check()


def invent(schema, known, dice):
    """Arguments that are often right: they reuse what earlier replies held."""
    kind = schema.get("type", "string")
    kind = dice.choice(kind) if isinstance(kind, list) else kind
    if "enum" in schema:
        return dice.choice(schema["enum"])
    if kind == "object":
        wanted = [
            n for n in schema.get("properties", {}) if n in schema.get("required", []) or dice.random() < 0.1
        ]
        return {
            name: dice.choice(known[name])
            if name in known
            else invent(schema["properties"][name], known, dice)
            for name in wanted
        }
    if kind == "array":
        return [invent(schema.get("items", {}), known, dice)]
    texts = ["A1", "100% 'new'", "kim@example.example", "2031-03-04", "2031-03-04T10:00:00Z"]
    return {"string": dice.choice(texts), "boolean": dice.random() < 0.5, "null": None}.get(
        kind, dice.randint(1, 3)
    )


def learn(known, value):
    for name, inner in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        if isinstance(inner, str | int) and name != "code":
            known.setdefault(name, []).append(inner)
        learn(known, inner)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mail+chat+helpdesk+crm+calendar+drive+sheets+ledger", "workplace"])
def test_the_built_in_apps_replay_and_never_fault(rollcage, name):
    dice, known = random.Random(1), {}
    with Up(rollcage, name) as world:
        tools = world.agent("GET", "/tools")["tools"]
        for tool in dice.choices([tool for tool in tools if tool["name"] != "wait"], k=1500):
            arguments = invent(tool["inputSchema"], known, dice)
            answer = world.agent.send("POST", f"/tools/{tool['name']}", arguments)
            assert answer.status != 500, (tool["name"], arguments, answer.body)
            learn(known, answer.json.get("result"))
        assert (
            len({change["app"] for change in world.control("POST", "/control/data/diff", {})["changes"]}) >= 6
        )
        assert whole(world.another("/replay")) == whole(world)


def test_a_runaway_tool_holds_up_only_its_own_world(rollcage, things):
    rollcage.configure(
        "[world]\ncall_instructions = 1000000000000\ncall_seconds = 600\n[serve]\ndrain_seconds = 0"
    )
    with ThreadPoolExecutor() as pool, Up(rollcage, things) as world:
        other = world.another()
        runaway = pool.submit(world.agent.send, "POST", "/tools/b_spin", {})
        for _ in range(30):
            assert len(other.agent.call("b_walk")[0]) >= 1
        assert not runaway.done()


def test_a_checkpoint_that_does_not_fit_is_refused(rollcage, things):
    with Up(rollcage, things) as world, Up(rollcage, "mail") as other:
        checkpoint = world.control.send("GET", "/checkpoint").body
        record = world.control("POST", "/control/log/inputs", {})
        for server, route, body, words in [
            (other, "/restore", checkpoint, "another world"),
            (other, "/replay", record, "another world"),
            (world, "/restore", checkpoint[:-100], "damaged"),
            (world, "/restore", checkpoint.replace(b"first", b"worst"), "damaged"),
            (world, "/restore", b"SQLite format 3", "no checkpoint"),
            (world, "/replay", record | {"format": 2}, "format 2"),
        ]:
            assert words in json.dumps(server.control("POST", route, body, status=400))
