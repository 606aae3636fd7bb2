"""What step and world events hold for drawing an episode: edges, changed files, the clock and firings."""

from support.graphs import BOX, run, step, write_graph
from support.tasks import check
from support.world_tasks import Town, call

TRIGGERS = """
[[triggers]]
id = "broken"
when = { type = "time", at = 2001-02-03T04:05:07Z }
actions = [{ type = "tool", tool = "library_borrow", args = { id = 99 } }]

[[triggers]]
id = "tick"
when = { type = "time", every = "PT2S" }
actions = []
"""


def steps(rollcage, outcome):
    return {event["id"]: event for event in rollcage.events(outcome, "step")}


def changed(event):
    return {one["path"]: (one["change"], one.get("size")) for one in event["files"]["changed"]}


def test_a_step_names_its_needs_and_only_the_files_that_its_agent_changed(rollcage, tmp_path):
    given = dict.fromkeys(("kept", "same-size", "chmod", "gone", "tree/a", "tree/b/c"), "old")
    folder = write_graph(
        tmp_path / "t",
        step("sandbox", "box"),
        run("setup", "echo > /tmp/early; mkdir /tmp/bare"),
        step("load", "given", files=given, to="/work", needs=["box"]),
        step("agent", "work", instruction="Go.", needs=["setup", "given"]),
        step("prompt", "again", agent="work", message="More."),
    )
    command = r"""cd /work; printf new > same-size; chmod +x chmod; rm -r gone tree /etc/hostname; cat kept
        mkdir -p empty new/deep; printf 12345 > new/deep/$'odd\377\n'; ln -s /etc link; mkfifo pipe
        echo > /run/rollcage-x; echo > /etc/hosts
        echo > /tmp/brief; rm /tmp/brief; rm -r /logs/agent; mkdir /logs/agent"""
    found = steps(rollcage, rollcage.run_one(folder, "--agent", rollcage.script(command)))
    assert {name: event["needs"] for name, event in found.items()} == {
        "box": [],
        "setup": ["box"],
        "given": ["box"],
        "work": ["setup", "given"],
        "again": ["work"],
    }
    assert [name for name, event in found.items() if "files" in event] == ["work", "again"]
    assert found["again"]["files"] == {"changed": [], "more": 0}
    assert changed(found["work"]) == {
        "/etc/hostname": ("removed", None),
        "/etc/hosts": ("modified", 1),
        "/logs/agent": ("modified", None),
        "/run/rollcage-x": ("added", 1),
        "/work/chmod": ("modified", 3),
        "/work/empty": ("added", None),
        "/work/gone": ("removed", None),
        "/work/link": ("added", None),
        "/work/new/deep/odd\ufffd\n": ("added", 5),
        "/work/pipe": ("added", None),
        "/work/same-size": ("modified", 3),
        "/work/tree": ("removed", None),
    }


def test_the_oracles_script_is_left_out_and_a_reused_root_starts_clean(rollcage, task):
    folder = task(solve="echo hi > /tmp/answer", test=check("[ -s /tmp/answer ]"))
    for outcome in rollcage.run(folder, "-n", 2, "--parallel", 1):
        assert changed(steps(rollcage, outcome)["agent"]) == {"/tmp/answer": ("added", 3)}


def test_the_list_of_files_is_bounded_and_keeps_the_shallowest(rollcage, tmp_path):
    folder = write_graph(tmp_path / "t", BOX, step("agent", instruction="Go."))
    many = "cd /tmp; mkdir -p a/b; touch top a/b/{1..600}"
    deep = "n=$(printf %0250d); for _ in {1..20}; do mkdir $n; cd $n; done; touch unseen"
    files = steps(rollcage, rollcage.run_one(folder, "--agent", rollcage.script(many, deep)))["agent"][
        "files"
    ]
    assert (len(files["changed"]), files["more"], files["partial"]) == (500, 101, True)
    assert files["changed"][-1] == {"path": "/tmp/top", "change": "added", "size": 0}


def test_a_world_event_has_the_clock_and_each_firing(rollcage, tmp_path):
    town = Town(tmp_path)
    town.add_triggers(TRIGGERS)
    outcome = rollcage.run_one(town.task(), "--agent", rollcage.script(call("borrow", id=1), call("list")))
    [world] = rollcage.events(outcome, "world")
    assert world["clock"] == {"start": "2001-02-03T04:05:06Z", "end": "2001-02-03T04:25:06Z"}
    restock, broken, tick = world["firings"][:3]
    assert restock == {
        "time": "2001-02-03T04:05:06Z",
        "trigger": "restock",
        "after_inputs": 1,
        "tool": "library_borrow",
        "role": "default",
        "actions": ["library_add"],
    }
    assert (broken["trigger"], broken["actions"]) == ("broken", [])
    assert "there is no book 99" in broken["error"]
    assert tick == {"time": "2001-02-03T04:05:08Z", "trigger": "tick", "after_inputs": 1, "actions": []}
    assert (len(world["firings"]), world["more_firings"]) == (500, 102)
