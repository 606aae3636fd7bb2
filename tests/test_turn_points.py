"""Whole episodes kept between two turns: resuming from them, and forking."""

import sqlite3
from contextlib import closing

import pytest
from support.catalog import make_old
from support.graphs import run as run_step
from support.graphs import step, values, write_graph
from support.model_server import HANG, Call, Reply, failure, run
from support.program import json_lines
from support.rollouts import policy, rewards, turn, write_tasks
from support.runs import model_flags, run_id
from support.server import eventually
from support.world_tasks import Town, grader

import rollcage as package

COMMANDS = [
    "cd /tmp; add() { echo $1 >> log; }; export R=1",
    "add one",
    "add two; cat log",
    "echo $R > reward",
]


def work(request):
    return run(COMMANDS[turn(request)]) if turn(request) < len(COMMANDS) else Reply("Done.")


def said(request):
    return [(message["role"], message["content"]) for message in request.body["messages"]]


def stored(rollcage):
    """The turns that are stored, and how many sets of files."""
    with closing(sqlite3.connect(rollcage.home / "catalog.db")) as catalog:
        rows = catalog.execute("SELECT substr(episode, 19) FROM episode_checkpoints WHERE state IS NOT NULL")
        return sorted(int(row[0]) for row in rows), catalog.execute(
            "SELECT count(*) FROM changes"
        ).fetchone()[0]


def interrupt(rollcage, model, *arguments):
    """Kills a run once the model has been asked for a turn that it hangs on, and gives its id."""
    with rollcage.start("run", *arguments, *model_flags(model), "--checkpoint-seconds", 0) as process:
        eventually(lambda: model.hung)
        process.kill()
        return run_id(process.stderr.read())


def hang_at(model, number, inner=work):
    model.hung = []
    model.script(
        lambda request: model.hung.append(request) or HANG if turn(request) == number else inner(request)
    )


def test_a_killed_run_resumes_at_its_last_turn_with_files_shell_and_tokens(rollcage, tmp_path):
    folder = write_tasks(tmp_path / "t", "a")
    with policy() as model:
        hang_at(model, 2)
        killed = interrupt(rollcage, model, folder, "--tokens")
        rollcage("gc")
        assert stored(rollcage) == ([2], 1)
        model.script(work)
        [outcome] = json_lines(rollcage("resume", killed, "--json").stdout)

    assert [turn(request) for request in model.requests] == [0, 1, 2, 2, 3, 4]
    assert model.requests[2].body == model.requests[3].body
    assert said(model.requests[4])[-1] == ("tool", "one\ntwo\n")
    assert (outcome["reward"], outcome["from"][16:], outcome["usage"]["turns"]) == (1, "@2", 5)
    warnings = [text for text in outcome["warnings"] if not text.startswith("no cgroup limits")]
    assert (warnings, outcome["trainable"], stored(rollcage)) == ([], True, ([], 0))
    prompt, sampled = model.requests[-1].ids
    [sample] = json_lines(rollcage("export", "jsonl", outcome["episode"]).stdout)[0]["samples"]
    assert (sample["token_ids"], len(sample["turns"])) == ([*prompt, *sampled], 5)


@pytest.mark.parametrize("change", ["process", "task"])
def test_nothing_resumes_from_a_point_that_lost_a_process_or_whose_task_changed(rollcage, tmp_path, change):
    folder = write_tasks(tmp_path / "t", "a")

    def serve(request):
        return run("sleep 300 &") if change == "process" and turn(request) == 1 else work(request)

    with policy() as model:
        hang_at(model, 3, serve)
        killed = interrupt(rollcage, model, folder)
        if change == "task":
            (folder / "a/instruction.md").write_text("Another.")
        model.script(serve)
        [outcome] = json_lines(rollcage("resume", killed, "--json").stdout)

    assert (turn(model.requests[4]), outcome["reward"]) == (1 if change == "process" else 0, 1)
    assert stored(rollcage) == ([], 0)


def test_a_resumed_episode_has_only_the_time_and_turns_that_were_left(rollcage, tmp_path):
    folder = write_tasks(tmp_path / "t", "a", toml="[agent]\ntimeout_sec = 5")
    with policy(
        run("sleep 2.6"), failure(400), run("sleep 2.6; echo 1 > /tmp/reward"), Reply("Done.")
    ) as model:
        first = rollcage.run_one(folder, *model_flags(model), "--checkpoint-seconds", 0, status=1)
        [second] = json_lines(rollcage("resume", first["run"], "--json").stdout)

    assert (first["fault"], second["from"], second["stop"]) == ("model", f"{first['episode']}@1", "timeout")
    assert (second["reward"], second["usage"]["turns"]) == (0, 2)


def test_any_stored_turn_forks_from_the_command_line_a_group_or_a_step(rollcage, service, tmp_path):
    folder = write_tasks(tmp_path / "t", "a", "b")
    with policy(work) as model:
        flags = [folder / "a", *model_flags(model), "--tokens"]
        root = rollcage.run_one(*flags, "--keep-turns")["episode"]
        original = [said(request) for request in model.requests]
        assert stored(rollcage)[0] == [0, 1, 2, 3, 4]
        for number in range(5):
            model.requests.clear()
            outcome = rollcage.run_one(*flags, "--from", f"{root[:10]}@{number}")
            assert [said(request) for request in model.requests] == original[number:]
            assert (outcome["reward"], outcome["from"]) == (1, f"{root}@{number}")

        with service.train(folder, model, group_size=2) as training:
            model.requests.clear()
            training.submit("a", from_=f"{root}@3")
            [group] = training.take()
            assert (rewards(group), sorted(map(turn, model.requests))) == ([1, 1], [3, 3, 4, 4])
            trained = sum(len(request.ids[1]) for request in model.requests)
            assert sum(sum(s.loss_mask) for member in group.episodes for s in member.samples) == trained
            with pytest.raises(package.BadRequestError, match="is of the task a, not b"):
                training.submit("b", from_=f"{root}@3")
        for arguments, cause in [
            ([*flags, "--from", f"{root}@9"], "there is no turn point"),
            ([folder, *flags[1:], "--from", f"{root}@1"], "is of the task a, not b"),
            ([folder / "a", "--from", f"{root}@1"], "needs the agent model:NAME"),
        ]:
            assert cause in rollcage("run", *arguments, status=2).stderr

    with service.run(folder) as stepped, stepped.start(from_=f"{root}@2") as episode:
        assert (episode.task, episode.turn, episode.instruction) == ("a", 2, "a")
        assert episode.call("bash", {"command": "add mine; cat log"}).text == "one\nmine\n"
    rollcage("gc", "--forget", root)
    assert stored(rollcage)[0] == []


def test_forks_of_a_live_episode_have_their_own_world_and_sandboxes(service, rollcage, tmp_path):
    Town(tmp_path / "town")
    steps = [
        step("world", world="town"),
        step("sandbox", "other"),
        run_step("note", "echo $RANDOM > /tmp/n; cat /tmp/n", sandbox="other"),
    ]
    steps += [
        step("sandbox", "own"),
        step("agent", instruction="Go.", sandbox="own"),
        run_step("again", "cat /tmp/n", sandbox="other"),
    ]
    lua = grader("return task.answer == 'Two.'")
    folder = write_graph(tmp_path / "town/tasks/t", *steps, step("grade"), files={"task.lua": lua})
    with service.run(folder) as stepped:
        root = stepped.start()
        root.call("library_add", {"title": "Emma"})
        root.call("bash", {"command": "echo root > /tmp/f"})
        one, two = root.fork(2)
        one.call("library_add", {"title": "Sanditon"})
        one.call("bash", {"command": "echo one > /tmp/f; sleep 300 &"})
        [three] = one.fork()
        episodes = [root, one, two, three]

        assert ["Sanditon" in e.call("library_list").text for e in episodes] == [False, True, False, True]
        assert [e.call("bash", {"command": "cat /tmp/f"}).text for e in episodes] == ["root\n", "one\n"] * 2
        assert root.call("library_roll").text == two.call("library_roll").text
        outcomes = [e.finish("Two." if e is two else "No.").details for e in episodes]
        with pytest.raises(package.BadRequestError, match="has ended"):
            root.fork()

    assert [outcome["reward"] for outcome in outcomes] == [0, 0, 1, 0]
    assert [len(outcome["warnings"]) - len(outcomes[0]["warnings"]) for outcome in outcomes] == [0, 0, 0, 1]
    assert f"only the files of {one.id}@4, where processes were running" in outcomes[3]["warnings"][-1]
    notes = {values(rollcage, o)[name]["output"] for o in outcomes for name in ("note", "again")}
    assert (len(notes), stored(rollcage)) == (1, ([], 0))


@pytest.mark.parametrize("kind", ["prompt", "turns"])
def test_every_turn_of_a_conversation_with_others_goes_on_as_it_did(rollcage, tmp_path, kind):
    Town(tmp_path / "town")
    user = step("agent", "user", supporting=True, rules=[{"say": "One."}, {"say": "Two."}, {"say": "Three."}])
    talk = step("prompt", "talk", agent="agent", message="Hi.", with_="user", turns=3)
    if kind == "turns":
        talk = step("turns", "talk", agents=["user", "agent"], relay=True, turns=6)
    steps = [step("world", world="town"), step("agent", wait=True), user, talk, step("grade")]
    lua = grader("return task.answer == 'Said 5.'")
    folder = write_graph(
        tmp_path / "town/tasks/t", *steps, files={"task.lua": lua, "instruction.md": "Talk."}
    )

    def answer(request):
        number = turn(request)
        return (
            Reply(f"Said {number}.")
            if number % 2
            else Reply(calls=[Call("library_add", {"title": "X"}, f"c{number}")])
        )

    def record(outcome):
        events = json_lines(
            rollcage("show", outcome["episode"], "--format", "json").stdout.replace("\n", "")
        )[0]["events"]
        return [
            (e["parent"], e["kind"], e.get("agent"), e["data"].get("text"), e["data"].get("value"))
            for e in events
        ]

    with policy(answer) as model:
        root = rollcage.run_one(folder, *model_flags(model), "--keep-turns")
        original = [request.body for request in model.requests]
        assert (root["reward"], len(original)) == (1, 6)
        for number in (0, 1, 2, 5):
            model.requests.clear()
            outcome = rollcage.run_one(folder, *model_flags(model), "--from", f"{root['episode']}@{number}")
            assert [request.body for request in model.requests] == original[number:]
            assert (record(outcome), outcome["usage"], outcome["reward"]) == (record(root), root["usage"], 1)


def test_a_catalog_from_before_turn_points_keeps_its_checkpoints_and_takes_them(rollcage, tmp_path):
    folder = write_tasks(tmp_path / "t", "a", solve="echo 1 > /tmp/reward")
    kept = rollcage.run_one(folder, "--keep")
    make_old(rollcage, 5)
    with policy(Reply("Done.")) as model:
        outcome = rollcage.run_one(folder, *model_flags(model), "--from", kept["episode"], "--keep-turns")
    assert (outcome["reward"], stored(rollcage)[0]) == (1, [0])
