"""What the explorer's page is told: filters, figures, the index, and who may ask."""

import json
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest
from support.explorer import PLAYS, Viewer, fork, shown, stock
from support.model_server import ModelServer, Reply
from support.program import PROJECT, Rollcage, json_lines
from support.runs import MODEL_ENV, model_flags, numbered_rows, write_rows
from support.server import TOKEN, eventually
from support.tasks import write_files

FILTERS = [
    ({}, "full half peek loop lost"),
    ({"task": "L"}, "full half loop lost"),
    ({"task": '"half"'}, "half"),
    ({"task": '"hal"'}, ""),
    ({"task": "%"}, ""),
    ({"task": "' OR 1 --"}, ""),
    ({"least": 0.5}, "full half"),
    ({"most": 0.5}, "half peek loop"),
    ({"least": -1, "most": 0}, "peek loop"),
    ({"status": "error"}, "lost"),
    ({"stop": "max_turns"}, "loop"),
    ({"fault": "model"}, "lost"),
    ({"fault": "infra"}, ""),
    ({"flag": "any"}, "peek"),
    ({"flag": "grader-path"}, "peek"),
    ({"flag": "git-history"}, ""),
    ({"agent": 1}, ""),
    ({"search": "kettle"}, "full"),
    ({"search": "KETTLE*"}, "full half"),
    ({"search": "kettle*", "most": 0.9}, "half"),
    ({"search": "crimson cafe"}, "full"),
    ({"search": "it boiled"}, "full half"),
    ({"search": '"it boiled"'}, "half"),
    ({"search": '"it boiled'}, "half"),
    ({"search": "samovar"}, "half"),
    ({"search": "/tests/test.sh"}, "peek"),
    ({"search": "weighed"}, "full half peek loop"),
    ({"search": "melted"}, "lost"),
    ({"search": " "}, "full half peek loop lost"),
    # The search engine's own syntax is text.
    *(({"search": text}, "") for text in ("kettle OR samovar", "NOT", "text:kettle", "NEAR(a b)", "*", '"')),
    ({"search": "^kettle) *"}, "full"),
    ({"search": "kettle.*"}, "full"),
]


def ids(rows):
    return [row["episode"] for row in rows]


def test_filters_orders_and_pages(rollcage):
    runs = stock(rollcage)
    run = runs.first[0]["run"]
    with Viewer(rollcage) as viewer:
        for query, tasks in FILTERS:
            found = sorted(row["task"] for row in viewer.listed(run=run[:6], **query))
            assert found == sorted(tasks.split() * 2), query

        assert ids(viewer.listed(order="oldest")) == ids(runs.first + runs.second)
        assert ids(viewer.listed()) == ids(runs.first + runs.second)[::-1]
        for order, rewards in (("lowest", [0, 0, 0.5, 1, None]), ("highest", [1, 0.5, 0, 0, None])):
            assert [row["reward"] for row in viewer.listed(run=run, order=order)][::2] == rewards
        seconds = [row["seconds"] for row in viewer.listed(order="slowest")]
        assert seconds == sorted(seconds, reverse=True)

        query = {"run": run, "order": "lowest"}
        everything = viewer.listed(**query)
        page = viewer.ask("episodes", offset=8, limit=3, **query)
        assert (page["total"], page["episodes"]) == (10, everything[8:])
        padded = [None, *everything, None]
        for at, row in enumerate(everything):
            place = viewer.ask(f"episodes/{row['episode']}/place", **query)
            assert [place[key] for key in ("position", "previous", "next")] == [
                at,
                padded[at],
                padded[at + 2],
            ]
        place = viewer.ask(f"episodes/{runs.second[0]['episode']}/place", **query)
        assert (place["position"], place["previous"], place["next"]) == (None, None, None)

        for route, query, status, cause in (
            ("episodes", {"flag": "odd"}, 400, 'no flag "odd"'),
            ("episodes", {"least": "much"}, 400, "least"),
            ("episodes", {"order": "best"}, 400, "newest"),
            ("episodes", {"search": "a " * 33}, 400, "32 terms"),
            ("episodes", {"search": "the-ke*"}, 400, "3 letters"),
            ("episodes", {"run": "zzzz"}, 404, "no run"),
            (f"episodes/{run}", {}, 404, "is a run"),
            ("episodes/zzzz", {}, 404, "zzzz"),
            ("comparison", {"a": run, "b": run, "agent_b": 1}, 400, "no such agent"),
        ):
            assert cause in viewer("GET", f"/explorer/{route}", status=status, **query)["error"]["message"]


def test_figures_agree_with_the_outcomes_and_follow_retries_forks_and_regrades(rollcage):
    runs = stock(rollcage)
    first, second = runs.first[0]["run"], runs.second[0]["run"]
    with Viewer(rollcage) as viewer:
        figures = viewer.ask(f"runs/{first}")
        [agent] = figures["agents"]
        assert [agent[key] for key in ("attempted", "scored", "errors", "flagged", "mean")] == [
            10,
            8,
            2,
            2,
            0.375,
        ]
        assert [one["count"] for one in agent["histogram"]] == [4, 0, 0, 0, 0, 2, 0, 0, 0, 2]
        for name, key in (("stops", "stop"), ("faults", "fault")):
            assert +Counter(figures[name]) == Counter(one[key] for one in runs.first if one[key])
        assert +Counter(figures["flags"]) == {"grader-path": 2}
        slowest = sorted((outcome["seconds"] for outcome in runs.first), reverse=True)
        assert [row["seconds"] for row in figures["slowest"]] == slowest[:5]
        assert figures["median_seconds"] == pytest.approx((slowest[4] + slowest[5]) / 2)
        assert slowest[0] - 0.001 <= figures["busy_seconds"] <= sum(slowest) + 0.001
        assert figures["rate"] == pytest.approx(10 / figures["busy_seconds"])
        phases = Counter()
        for outcome in runs.first:
            for event in viewer.ask(f"episodes/{outcome['episode']}")["events"]:
                if event["kind"] == "step":
                    phases[event["data"]["type"]] += event["data"]["seconds"]
        assert {one["type"]: one["seconds"] for one in figures["phases"]} == pytest.approx(phases)

        compared = viewer.ask("comparison", a=first, b=second)
        printed = json.loads(rollcage("compare", first, second, "--json").stdout)
        assert [one["task"] for one in compared["tasks"]] == ["full", "half", "loop", "peek", "lost"]
        assert (compared["better"], compared["worse"]) == (1, 1)
        compared["tasks"].sort(key=lambda one: one["task"])
        assert {key: compared[key] for key in printed} == printed

        peek = runs.one("peek")
        episode = viewer.ask(f"episodes/{peek['episode'][:8]}")
        assert {key: episode[key] for key in ("outcome", "events")} == shown(rollcage, peek)
        assert [flag["flag"] for flag in episode["flags"]] == ["grader-path"]

        child = fork(rollcage, peek, 1)
        grandchild = fork(rollcage, child, 2)
        relatives = viewer.ask(f"episodes/{grandchild['episode']}/relatives")
        assert ids(relatives["family"]) == ids([peek, child, grandchild])
        group = viewer.ask(f"episodes/{peek['episode']}/relatives")["group"]
        assert [(row["run"], row["task"], row["repeat"]) for row in group] == [
            (first, "peek", n) for n in (0, 1)
        ]


def test_a_retry_replaces_its_error_whether_or_not_that_was_indexed_first(rollcage, task):
    with ModelServer() as model, Viewer(rollcage) as viewer:
        model.script(lambda _: Reply("Done.") if len(model.requests) > 1 else PLAYS["lost"][0])
        failed = rollcage.run_one(task(), *model_flags(model), env=MODEL_ENV, status=1)
        assert viewer.ask("runs")["runs"][0]["agents"][0]["errors"] == 1
        [retried] = json_lines(rollcage("resume", failed["run"], "--json", env=MODEL_ENV).stdout)
        stepwise = viewer.ask(f"runs/{failed['run']}")
        assert [row["retried"] for row in viewer.listed()] == [False, True]
        assert ids(viewer.listed(latest="true")) == ids([retried])
    assert [stepwise["agents"][0][key] for key in ("indexed", "attempted", "scored", "errors")] == [
        2,
        1,
        1,
        0,
    ]
    assert stepwise["faults"]["model"] == 1
    (rollcage.home / "explorer-1.db").unlink()
    with Viewer(rollcage) as viewer:
        assert viewer.ask(f"runs/{failed['run']}") == stepwise


def test_the_index_outlives_kills_damage_and_a_catalog_that_was_replaced(rollcage, tmp_path):
    toml = '[dataset]\nfile = "rows.jsonl"\nid = "id"\n[[check]]\nname = "said"\nequals = "yes"'
    folder = write_files(tmp_path / "rows", {"task.toml": toml, "instruction.md": "Row {{id}}."})
    write_rows(folder, numbered_rows(1200))
    outcomes = rollcage.run(folder, "--agent", "nop")
    with Viewer(rollcage) as killed:
        killed("GET", "/explorer/runs")
        killed.process.kill()
        killed.process.wait()
    with Viewer(rollcage) as one, Viewer(rollcage) as other:
        other("GET", "/explorer/runs")
        for viewer in (one, other):
            assert viewer.ask("runs")["runs"][0]["agents"][0]["indexed"] == 1200
            assert [row["task"] for row in viewer.listed(search="r7")] == ["rows/r7"]

    index = rollcage.home / "explorer-1.db"
    another = Rollcage(tmp_path / "another")
    newcomer = another.run_one(folder, "--agent", "nop", "--include", "rows/r0")
    shutil.copy(index, another.home)
    with Viewer(another) as viewer:
        assert ids(viewer.listed()) == ids([newcomer])

    index.write_bytes(b"not a database" * 1000)
    with closing(sqlite3.connect(rollcage.home / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE trajectories SET events = x'ff00' WHERE episode = 1")
    with Viewer(rollcage) as viewer:
        assert viewer.ask("episodes")["total"] == 1200
        assert ids(viewer.ask("episodes", order="oldest", limit=1)["episodes"]) == ids(outcomes[:1])
        refusal = viewer("GET", f"/explorer/episodes/{outcomes[0]['episode']}", status=500)
        assert outcomes[0]["episode"] in refusal["error"]["message"]


def test_only_the_pages_files_come_without_the_token(server):
    stranger = {"Authorization": None}
    for path in sorted((PROJECT / "web/page").iterdir()):
        route = "/" if path.name == "index.html" else f"/explorer/files/{path.name}"
        with server.send("GET", route, headers=stranger) as response:
            assert response.read() == path.read_bytes()
        policy = response.getheader("Content-Security-Policy")
        assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self';")
        assert "frame-ancestors 'none'" in policy
    server("GET", "/explorer/files/..%2f..%2ftoken", headers=stranger, status=404)

    reads = (
        "about runs runs/a runs/a/live comparison episodes episodes/a episodes/a/place episodes/a/relatives"
    )
    routes = [("GET", route) for route in f"{reads} audits audits/a worlds".split()]
    for method, route in [*routes, ("POST", "trials"), ("POST", "trials/a/calls")]:
        for header in (None, "Bearer wrong"):
            server(method, f"/explorer/{route}", headers={"Authorization": header}, status=401)
    server("POST", "/explorer/token", {"ticket": ""}, headers=stranger, status=403)
    server("GET", "/explorer/runs", headers={"Origin": "http://elsewhere.example"}, status=403)
    server("GET", "/", headers={"Host": "elsewhere.example"}, status=403)
    assert server("GET", "/explorer/runs") == {"total": 0, "runs": [], "pending": 0}


def test_view_gives_the_browser_a_ticket_that_works_once_and_serves_no_sandboxes(rollcage, tmp_path):
    browser = write_files(tmp_path, {"a browser": '#!/bin/sh\necho "$@" > "$0.new"; mv "$0.new" "$0.link"'})
    (browser / "a browser").chmod(0o755)
    link = tmp_path / "a browser.link"
    with Viewer(rollcage, env={"ROLLCAGE_TOKEN": TOKEN, "BROWSER": str(tmp_path / "a browser")}) as viewer:
        assert viewer.announcement == f"{viewer.url}/#token={TOKEN}\n"
        eventually(link.exists)
        address, ticket = link.read_text().strip().split("/#ticket=")
        assert (address, TOKEN in ticket) == (viewer.url, False)

        def trade(ticket, status):
            headers = {"Authorization": None}
            return viewer("POST", "/explorer/token", {"ticket": ticket}, headers=headers, status=status)

        trade(ticket[:-1], 403)
        assert trade(ticket, 200) == {"token": TOKEN}
        assert "only once" in trade(ticket, 403)["error"]["message"]
        trade("", 403)
        viewer("POST", "/v1/sandboxes", {}, status=404)

        taken = viewer.url.removeprefix("http://")
        assert "in use" in rollcage("view", "--listen", taken, status=None).stderr
    assert "HOST:PORT" in rollcage("view", "--listen", "unix:/tmp/x", status=2).stderr
    assert "nowhere" in rollcage("view", "nowhere", "--listen", "127.0.0.1:0", status=2).stderr


def test_an_idle_trial_ends(rollcage):
    rollcage.configure("[serve]\nlease_seconds = 0.05")
    with Viewer(rollcage) as viewer:
        trial = viewer("POST", "/explorer/trials", {"world": "crm"})["trial"]

        def refusal():
            time.sleep(0.1)  # Each call renews it.
            body = {"role": "default", "tool": "any", "arguments": {}}
            with viewer.send("POST", f"/explorer/trials/{trial}/calls", body) as response:
                return response.status == 404 and response.read()

        assert b"for 0.05 idle seconds; start again" in eventually(refusal)
