"""Each of the explorer's views of stored records, in Chromium."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect
from support.explorer import Viewer, fork, stock
from support.model_server import Call, ModelServer, Reply, failure
from support.program import BINARY, Rollcage
from support.rollouts import turn
from support.runs import MODEL_ENV, model_flags
from support.server import Server
from support.tasks import PASS, check, write_files, write_task
from support.world_tasks import BORROWED, Town, call, grader

pytestmark = pytest.mark.peers

TRIGGER = """
[[triggers]]
id = "broken"
when = { type = "time", at = 2001-02-03T04:30:00Z }
actions = [{ type = "tool", tool = "library_borrow", args = { id = 99 } }]

[roles.visitor]
allow = ["library_list"]
"""
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)<\\script>&amp;\"'"
ESCAPES = "\x1b[2J\x1b]0;title\x07\rover\u202eflip"
SPELLED = r"\x1b[2J\x1b]0;title\x07\x0dover\u{202e}flip"


@pytest.fixture(scope="module")
def kitchen(tmp_path_factory):
    """A viewer with the runs of stock(), which tests only read."""
    rollcage = Rollcage(tmp_path_factory.mktemp("kitchen"))
    runs = stock(rollcage)
    child = fork(rollcage, runs.one("peek"), 1)
    with Viewer(rollcage) as viewer:
        viewer.runs, viewer.forks = runs, [child, fork(rollcage, child, 2)]
        viewer.ask("runs")
        yield viewer
    rollcage.remove_scratch()


def test_the_page_needs_the_token_and_its_policy_stops_markup(tab, kitchen):
    page = tab.page
    tab.load(kitchen, f"#/runs/{kitchen.runs.first[0]['run']}")
    expect(tab.main).to_contain_text("needs the server's token")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(tab.main).to_contain_text("That is not this server's token.")
    tab.expect_failed_requests("401")
    page.get_by_label("Token").fill(f" {kitchen.token} ")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("kitchen")

    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()
    tab.sign_in(kitchen)
    assert page.url == f"{kitchen.url}/#/runs"
    assert page.context.cookies() == []
    assert not any(kitchen.token in url for url in tab.requests)

    attempt = "() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } }"
    assert page.evaluate(attempt) == "TypeError"
    [complaint] = tab.complaints
    assert "TrustedHTML" in complaint
    tab.complaints.clear()


def test_runs_and_their_figures_lead_to_episodes(tab, kitchen):
    run = kitchen.runs.first[0]["run"]
    tab.sign_in(kitchen)
    row = tab.main.locator("tbody tr", has_text=run[:8])
    expect(row).to_contain_text(re.compile(r"kitchen\s*unfinished\s*model:small\s*0.375\s*8 of 10"))
    row.click()
    expect(tab.figure("Progress")).to_have_text("10 of 10")
    expect(tab.figure("Mean reward")).to_contain_text("0.375")
    expect(tab.figure("Episodes a second")).to_contain_text(re.compile(r"^\d"))
    expect(tab.main.locator(".command code")).to_have_text(f"rollcage resume {run}")
    expect(tab.card("Faults by owner").get_by_role("link").filter(has_text="model")).to_have_text("model2")
    expect(tab.card("Time by phase")).to_contain_text(re.compile(r"agent[\d.]+ m?s"))
    slowest = max(kitchen.runs.first, key=lambda outcome: outcome["seconds"])
    expect(tab.card("Stragglers").get_by_role("link").first).to_have_text(slowest["task"])
    expect(tab.card("Rewards").get_by_role("link")).to_have_text(["4", "2", "2"])
    tab.link("2 episodes with reward 0.5").click()
    expect(tab.main.locator(".row-link")).to_have_text(["half", "half"])


def test_the_filter_is_in_the_address_and_keys_walk_its_list(tab, kitchen):
    page, run = tab.page, kitchen.runs.first[0]["run"]
    tasks = tab.main.locator(".row-link")
    tab.sign_in(kitchen)
    tab.link("Episodes").click()
    page.get_by_label("Run").select_option(run)
    for name, value, found in (
        ("stop", "max_turns", "loop"),
        ("fault", "model", "lost"),
        ("flag", "grader-path", "peek"),
    ):
        page.locator(f"[name={name}]").select_option(value)
        expect(tasks).to_have_text([found] * 2)
        assert tab.query() == {"run": run, name: value}
        page.locator(f"[name={name}]").select_option("")
    page.get_by_role("textbox", name="Task").fill("l")
    page.get_by_label("Reward from").fill("0.25")
    page.locator("[name=order]").select_option("highest")
    page.locator("h1").click()
    page.keyboard.press("/")
    page.keyboard.type("kettle* & #")
    query = {"run": run, "task": "l", "least": "0.25", "order": "highest", "search": "kettle* & #"}
    page.wait_for_url(lambda _: tab.query() == query)
    page.reload()
    expect(tasks).to_have_text(["full", "full", "half", "half"])
    expect(page.get_by_label("Search transcripts")).to_have_value("kettle* & #")

    listed = [row["episode"] for row in kitchen.listed(**query)]
    for key, at in (("j", 0), ("j", 1), ("ArrowRight", 2), ("j", 3), ("k", 2), ("ArrowLeft", 1)):
        page.keyboard.press(key)
        expect(tab.link(f"{at + 1} of 4")).to_be_visible()
        assert f"#/episodes/{listed[at]}?" in page.url
    expect(tab.main.locator("mark")).to_have_text(["kettle", "kettle"])
    page.keyboard.press("u")
    expect(tasks).to_have_count(4)
    assert tab.query() == query

    page.get_by_label("Search transcripts").fill("teapot")
    expect(tab.main).to_contain_text("No episode matches")
    tab.link("Clear the filter").click()
    expect(tasks).to_have_count(20)


def test_an_episode_its_forks_and_two_side_by_side(tab, kitchen):
    peek, (child, grandchild) = kitchen.runs.one("peek"), kitchen.forks
    tab.sign_in(kitchen)
    tab.go(f"episodes/{kitchen.runs.one('half')['episode']}")
    expect(tab.card("Transcript").locator(".text")).to_have_text(
        ["half", "echo 0.5 > /tmp/reward; echo kettles", "kettles", "Perhaps a samovar.", "It boiled."]
    )
    expect(tab.card("Grades")).to_contain_text(re.compile(r"reward0.5.*weighed"))
    expect(tab.card("Changed files").get_by_role("listitem")).to_have_text(["/tmp/reward4 Badded"])
    steps = tab.card("Steps")
    expect(steps.locator("ol").first.locator("li")).to_have_text(["main", "agent", "grade"])
    expect(steps.locator("ol").last.locator("li")).to_have_text([re.compile(r"[\d.] m?s$")] * 3)
    expect(steps.locator(".edge")).to_have_count(2)

    tab.go(f"episodes/{kitchen.runs.one('lost')['episode']}")
    expect(tab.main.locator(".notice")).to_contain_text(re.compile("the weights melted.*rollcage resume"))

    tab.go(f"episodes/{peek['episode']}")
    expect(tab.main.locator(".flagged")).to_contain_text(re.compile("cat /tests/test.sh.*grader-path"))
    expect(tab.card("Transcript")).to_contain_text("exit 1")
    deepest = tab.card("Forks").locator(".tree .tree .tree")
    expect(deepest).to_contain_text(f"{grandchild['episode'][:8]}, fork at turn 2")
    tab.page.keyboard.press("s")
    expect(tab.card("Turn 2")).to_contain_text("the same in both")
    [other] = (one for one in kitchen.runs.first if one["task"] == "peek" and one is not peek)
    assert tab.query() == {"a": peek["episode"], "b": other["episode"]}

    tab.go(f"pair?a={peek['episode']}&b={child['episode']}")
    expect(tab.card("Turn 1")).to_contain_text("the same in both")
    expect(tab.card("Turn 2")).to_contain_text("first difference")
    sides = tab.card("Turn 2").locator("[data-side]")
    expect(sides).to_contain_text(["Nothing there.", "true"])
    left, right = (side.bounding_box() for side in sides.all())
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)


def test_two_runs_are_compared_task_by_task(tab, kitchen):
    first, second = kitchen.runs.first[0]["run"], kitchen.runs.second[0]["run"]
    tab.sign_in(kitchen)
    tab.go(f"compare?b={second}")
    tab.page.get_by_label("A, the baseline").select_option(first)
    expect(tab.figure("B less A")).to_contain_text("\N{MINUS SIGN}0.125")
    expect(tab.figure("Tasks")).to_contain_text("1 better, 1 worse")
    rows = tab.main.locator("tbody tr")
    expect(rows.locator(".name")).to_have_text(["full", "half", "loop", "peek", "lost"])
    expect(rows.nth(1).locator("td")).to_contain_text(["half", "0.5", "1", "+0.5"])
    rows.nth(1).get_by_role("link").last.click()
    expect(tab.main.locator("tbody .reward")).to_have_text(["1", "1"])
    assert tab.query() == {"run": second, "agent": "0", "task": '"half"'}


def test_a_worlds_episode_and_a_trial_of_its_tools(tab, rollcage, tmp_path):
    town = Town(tmp_path)
    town.add_triggers(TRIGGER)
    task = town.task(BORROWED, lua=grader('return { score = 0.5, reason = "it was late" }', name="prompt"))
    calls = [call("borrow", id=1), call("cover"), call("list")]
    outcome = rollcage.run_one(task, "--agent", rollcage.script(*calls))
    page = tab.page
    with Viewer(rollcage, town.world.parent) as viewer:
        tab.sign_in(viewer)
        tab.go(f"episodes/{outcome['episode']}")
        expect(tab.card("Grades").get_by_role("listitem")).to_contain_text(
            ["borrowed1", "prompt0.5it was late"]
        )
        expect(tab.card("Transcript").get_by_role("img")).to_have_js_property("naturalWidth", 1)
        rows = tab.card("Changed world rows")
        expect(rows.get_by_role("listitem")).to_contain_text(["borrowernull → sam", "by triggertitleEmma"])
        clock = tab.card("Clock and triggers")
        expect(clock).to_contain_text("the clock ran 30 min 0 s, 2 firings")
        expect(clock.locator(".bad")).to_contain_text(re.compile("broken failed: .*no book 99"))
        expect(clock.get_by_role("listitem").first).to_have_text(
            "2001-02-03 04:05:06 UTCrestock library_borrow"
        )
        expect(clock.locator(".lane i")).to_have_count(5)

        tab.link("Worlds").click()
        expect(tab.card("Built-in worlds")).to_contain_text("The support team of Fernwhistle")
        tab.card("Named on the command line").get_by_role("link").click()
        expect(tab.card("Card")).to_contain_text(re.compile(r"library.*6 tools"))
        tab.card("Card").get_by_text("agent-env.json").click()
        expect(tab.card("Card")).to_contain_text('"protocolVersion"')

        def try_tool(name, **arguments):
            page.locator("select[name=tool]").select_option(name)
            for key, value in arguments.items():
                page.locator(f".arguments [name={key}]").fill(value)
            page.get_by_role("button", name="Call").click()
            return tab.card("Answer")

        expect(try_tool("library_borrow", id="9")).to_contain_text(re.compile("error.*there is no book 9"))
        expect(try_tool("library_borrow", id="2")).to_contain_text("Persuasion")
        expect(try_tool("library_add", title="1984")).to_contain_text("library_add")
        expect(rows.get_by_role("listitem")).to_contain_text(["sam", "Emma", "title1984"])
        expect(tab.main.locator(".heading")).to_contain_text("2001-02-03 04:35:06 UTC")
        expect(try_tool("library_cover").get_by_role("img")).to_have_js_property("naturalWidth", 1)
        page.locator("select[name=role]").select_option("visitor")
        expect(page.locator("select[name=tool] option")).to_have_text(["library_list", "get_time", "wait"])
        page.get_by_role("button", name="Start again").click()
        expect(tab.card("Answer")).to_have_count(0)
        expect(try_tool("library_list")).to_contain_text("Persuasion")
        expect(rows).to_contain_text("No row differs from the start.")
        tab.leave()


def test_several_steps_and_agents_keep_their_labels_and_any_reward_file_is_drawn(tab, rollcage):
    rewards = {"reward": 1, "judge": {"score": 0.5, "reason": ["a"]}, "word": {"score": "high"}, "none": None}
    files = {"task.toml": '[environment]\ndocker_image = "host"\nnetwork_mode = "no-network"\n'}
    for name, command in (("make", "touch /tmp/t"), ("drop", "rm /tmp/t")):
        files["task.toml"] += f'[[steps]]\nname = "{name}"\n'
        files[f"steps/{name}/instruction.md"] = name
        files[f"steps/{name}/solution/solve.sh"] = f"#!/bin/sh\n{command}"
        files[f"steps/{name}/tests/test.sh"] = f"#!/bin/sh\necho saw {name}; {PASS}"
    rounds = rollcage.run_one(write_files(rollcage.folder / "rounds", files))
    test = f"echo '{json.dumps(rewards)}' > /logs/verifier/reward.json"
    odd, _ = rollcage.run(
        write_task(rollcage.folder / "odd", test=test), "--agent", "oracle", "--agent", "nop"
    )
    rollcage("regrade", odd["run"], status=None)
    with Viewer(rollcage) as viewer:
        tab.sign_in(viewer)
        tab.go(f"episodes/{rounds['episode']}")
        expect(tab.card("Changed files")).to_contain_text(
            re.compile("In step .*make.*added.*In step .*drop.*removed")
        )
        expect(tab.card("Grades").locator("details")).to_contain_text(
            [re.compile(f"Output of .*{name}.*saw {name}") for name in ("make", "drop")]
        )
        tab.go(f"episodes/{odd['episode']}")
        expect(tab.card("Grades").get_by_role("listitem")).to_contain_text(["1", '"reason":["a"]', '"high"'])
        tab.go(f"runs/{odd['run']}")
        expect(tab.card("Rewards")).to_have_text(
            [re.compile(f"^Rewards{name}1") for name in ("oracle", "nop")]
        )
        tab.go(f"runs/{viewer.ask('runs')['runs'][0]['run']}")
        expect(tab.main).to_contain_text("new grades of")
        expect(tab.main).not_to_contain_text(re.compile("resume|a second|Time by phase"))
        tab.leave()


def test_a_finding_has_a_replay_command_that_works(tab, rollcage):
    write_task(
        rollcage.folder / "my tasks/lax", test=check("[ -e /tmp/answer ]"), solve="echo 4 > /tmp/answer"
    )
    rollcage("audit", "my tasks", status=1)
    with Server(rollcage) as server:
        tab.sign_in(server)
        tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        tab.link("Audits").click()
        tab.main.locator("tbody tr", has_text="1 flawed").click()
        expect(tab.card("lax")).to_contain_text("emptying /tmp/answer earns the full reward")
        tab.card("lax").get_by_role("button", name="Copy").click()
        expect(tab.card("lax").get_by_role("button")).to_have_text("Copied")
        command = tab.page.evaluate("navigator.clipboard.readText()")
        tab.leave()
    env = rollcage.env | {"PATH": f"{BINARY.parent}:{rollcage.env['PATH']}"}
    replayed = subprocess.run(f"{command} --json", shell=True, env=env, capture_output=True, check=True)
    assert json.loads(replayed.stdout)["reward"] == 1


def test_text_from_agents_and_tasks_stays_text_and_no_view_outgrows_a_phone(tab, rollcage):
    text, spelled = MARKUP + ESCAPES, MARKUP + SPELLED
    line = "W" * (1 << 20)
    name = MARKUP + "w" * 150
    test = f"cat /tmp/said; {check('[ -e /tmp/answer ]')}"
    files = {"instruction.md": text, "environment/said": text}
    write_task(rollcage.folder / name, test=test, solve="echo 4 > /tmp/answer", files=files)
    literal = "$'" + "".join(f"\\x{byte:02x}" for byte in text.encode()) + "'"
    calls = [
        Call("bash", {"command": f"printf %s {literal} | tee /tmp/said /tmp/{literal}"}),
        Call(text, {text: text}),
    ]
    with ModelServer() as model:
        model.script(
            lambda request: Reply(f"{line} needle {line}") if turn(request) else Reply(text, calls, text)
        )
        one, other = rollcage.run(name, *model_flags(model), "-n", 2, env=MODEL_ENV)
        model.script(failure(500, MARKUP))
        failed = rollcage.run_one(name, *model_flags(model), env=MODEL_ENV, status=1)
    rollcage("audit", name, status=1)

    with Viewer(rollcage) as viewer:
        audit = viewer.ask("audits")["audits"][0]["audit"]
        tab.sign_in(viewer)
        tab.go(f"episodes/{one['episode']}?search=needle")
        texts = tab.card("Transcript").locator(".text").all_text_contents()
        # The instruction, the reasoning, the reply, the tool's name and its argument.
        assert texts.count(spelled) >= 5, texts[:-1]
        assert tab.card("Grades").locator(".output").text_content() == spelled
        assert f"/tmp/{spelled}" in tab.card("Changed files").locator("code").all_text_contents()
        long = tab.card("Transcript").locator(".text").last
        assert len(long.text_content()) < 3000
        expect(long.locator("mark")).to_be_visible()
        for _ in range(2):
            long.get_by_role("button").first.click()
        assert long.text_content() == f"{line} needle {line}"

        for width in (1360, 360):
            tab.page.set_viewport_size({"width": width, "height": 800})
            for address in (
                f"runs/{one['run']}",
                "runs",
                "episodes",
                f"episodes/{one['episode']}",
                f"episodes/{failed['episode']}",
                f"pair?a={other['episode']}&b={failed['episode']}",
                "compare",
                "audits",
                f"audits/{audit}",
            ):
                tab.go(address)
                expect(tab.main).to_contain_text(name)
                expect(tab.main.locator("img, script")).to_have_count(0)
                assert not tab.is_too_wide(), address
        tab.leave()


def test_empty_and_failed_views_say_what_to_do(tab, rollcage):
    with Viewer(rollcage) as viewer:
        tab.sign_in(viewer)
        for address, advice in (
            ("episodes", "rollcage run demo"),
            ("compare", "--agent nop --agent oracle"),
            ("audits", "rollcage audit demo"),
            ("pair", "choose Side by side"),
            ("nowhere", "See all runs"),
            ("episodes/%E0", "cut short"),
            ("runs", "rollcage run demo"),
        ):
            tab.go(address)
            expect(tab.main).to_contain_text(advice)
        assert tab.complaints == []
        for address in ("runs/zzzz", "episodes/zzzz", "audits/zzzz", "worlds/zzzz", "episodes?run=zzzz"):
            tab.go(address)
            expect(tab.main.locator(".empty")).to_contain_text("zzzz")
            expect(tab.main.locator(".empty").get_by_role("link")).to_be_visible()
        tab.expect_failed_requests("404")
        tab.go("runs")

    expect(tab.page.get_by_role("alert")).to_contain_text("Start it again with rollcage view")
    rollcage.run("hello")
    with Viewer(rollcage, listen=viewer.url.removeprefix("http://")):
        expect(tab.link("hello")).to_be_visible()
        expect(tab.page.get_by_role("alert")).to_be_hidden()
        tab.expect_failed_requests("resource")
        tab.leave()
