"""Checks and graders of tasks that have a world, and generators of such tasks."""

import json
import os

import pytest
from support.program import SANITIZED, json_lines
from support.tasks import instruction, refusal, write_files
from support.world_tasks import BORROWED, Town, call, grader

GENERATOR = """
generator {
  run = function(arguments)
    local title = "Volume " .. math.random(1 << 40)
    return {
      parameters = { title = title, index = arguments.index },
      data = { library = { books = { { title = title } } } },
    }
  end,
}
solution {
  run = function(task)
    local books = world.call("library_list")
    assert(#books == 3 and books[3].title == task.title)
    world.call("library_borrow", { id = 3 })
  end,
}
""" + grader("return #world.diff() == 1", keys="gate = true, weight = 0,")
TITLED = BORROWED.replace("id = 1", "title = :title")


@pytest.fixture
def town(tmp_path):
    return Town(tmp_path / "bundle")


def variants(town, count, lua=GENERATOR, **files):
    files = {"instruction.md": "Borrow {{title}}, number {{index}}."} | files
    return town.task(f"variants = {count}\n{TITLED}", lua=lua, files=files)


def generator(body):
    return f"generator {{ run = function(arguments) {body} end }}\n"


@pytest.mark.parametrize(
    ("graders", "reward"),
    [
        ([("true", ""), ("false", "")], 0.5),
        ([("1", "weight = 3,"), ("{ score = 0 }", "")], 0.75),
        ([("-2", ""), ("{ score = true }", "")], -0.5),
        ([("1", ""), ("0.99", "gate = true,")], 0),
        ([("0.5", ""), ("true", "gate = true, weight = 0,")], 0.5),
        ([("true", "gate = true, weight = 0,")], 1),
        ([("1", "weight = 1e308,"), ("0", "weight = 1e308,")], 0.5),
    ],
)
def test_scores_combine_by_weights_and_gates(rollcage, town, graders, reward):
    lua = "".join(grader(f"return {value}", f"g{i}", keys) for i, (value, keys) in enumerate(graders))
    assert rollcage.run_one(town.task("", lua=lua), "--agent", "nop")["reward"] == reward


def test_scores_and_reasons_are_kept(rollcage, town):
    lua = grader('return { score = 0.25, reason = "a quarter" }', keys="weight = 2,")
    outcome, _ = rollcage.play(town.task(BORROWED + "gate = true", lua=lua), call("borrow", id=1))

    assert outcome["rewards"] == {
        "borrowed": {"score": 1, "weight": 1, "gate": True, "reason": "the query gave 1"},
        "graded": {"score": 0.25, "weight": 2, "gate": False, "reason": "a quarter"},
    }
    assert rollcage.events(outcome, "grade") == [{"state": "final", "scores": outcome["rewards"]}]


def test_a_reward_key_chooses_one_score(rollcage, town):
    folder = town.task(lua=grader("return 0.25"))
    assert rollcage.run_one(folder, "--agent", "nop", "--reward-key", "graded")["reward"] == 0.25
    assert "no grader has that name" in refusal(rollcage, folder, "--reward-key", "style")


def test_a_check_passes_by_its_first_cell(rollcage, town):
    answer = "'; DROP TABLE books; --"
    scores = {
        "2 AS z, 0 AS a": 1,
        "0 AS z, 1 AS a": 0,
        "NULL AS z, 1 AS a": 0,
        "'no'": 1,
        "''": 0,
        "0.0": 0,
        "1 WHERE 0": 0,
        f"length(:answer) = {len(answer)}": 1,
    }
    toml = "".join(f'[[check]]\nname = "{sql}"\napp = "library"\nsql = "SELECT {sql}"\n' for sql in scores)
    outcome, _ = rollcage.play(town.task(toml), {"answer": answer})
    assert {name: entry["score"] for name, entry in outcome["rewards"].items()} == scores


def test_a_grader_sees_the_state_the_start_the_difference_and_the_calls(rollcage, town):
    body = """
      local sql = "SELECT title, borrower FROM books WHERE id = ?"
      return { score = 1, reason = json.encode {
        final = world.query("library", sql, { 1 }),
        start = world.query_start("library", sql, { 1 }),
        named = world.query("library", "SELECT :a AS a", { a = "b" }),
        diff = world.diff("library"),
        data = world.data("library"),
        actions = world.actions(),
        now = time.format(world.now()),
        answer = task.answer,
      } }
    """
    outcome, _ = rollcage.play(town.task(lua=grader(body)), call("borrow", id=9), call("borrow", id=1))
    seen = json.loads(outcome["rewards"]["graded"]["reason"])

    assert seen["final"] == [{"title": "Middlemarch", "borrower": "sam"}]
    assert (seen["start"], seen["named"]) == ([{"title": "Middlemarch"}], [{"a": "b"}])
    assert [(row["table"], row["op"], row["new"]["borrower"]) for row in seen["diff"]] == [
        ("books", "update", "sam")
    ]
    assert seen["data"]["tables"]["books"][0]["borrower"] == "sam"
    failed, made = seen["actions"]
    assert (failed["error"], failed["arguments"], failed["changes"]) == ("not_found", {"id": 9}, [])
    assert (made["tool"], made["role"], made["result"]) == (
        "library_borrow",
        "default",
        {"title": "Middlemarch"},
    )
    assert (len(made["changes"]), "error" in made) == (1, False)
    assert (seen["now"], seen["answer"]) == ("2001-02-03T04:05:06Z", "")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('error("broken")', "broken"),
        ("return nil", "must return a boolean"),
        ('return "1"', "must return a boolean"),
        ("return 0 / 0", "the grader graded"),
        ("return { score = 1, reasons = 'a' }", "must return a boolean"),
        ('return #world.diff("libary") == 0', 'no app "libary"'),
        ('world.query("library", "DELETE FROM books") return 1', "the grader graded"),
        ('world.call("library_borrow", { id = 1 }) return 1', "no world.call"),
        ('db.execute("DELETE FROM books") return 1', "the grader graded"),
    ],
)
def test_a_grader_that_never_gives_a_verdict_is_the_tasks_fault(rollcage, town, body, words):
    outcome = rollcage.run_one(town.task(lua=grader(body)), "--agent", "nop", status=1)
    assert (outcome["status"], outcome["fault"], outcome["reward"]) == ("error", "task", None)
    assert words in outcome["error"]


def test_graders_have_a_time_limit(rollcage, town):
    folder = town.task("[verifier]\ntimeout_sec = 0.02", lua=grader("while true do pcall(world.now) end"))
    outcome = rollcage.run_one(folder, "--agent", "nop", status=1)
    assert (outcome["fault"], "ran out of time" in outcome["error"]) == ("task", True)


@pytest.mark.parametrize("spoiler", [call("add", title="Emma"), {"answer": "many"}])
def test_an_agent_that_breaks_a_grader_scores_the_floor(rollcage, town, spoiler):
    fragile = grader('assert(#world.diff() == 0 and task.answer == "") return 0.5')
    outcome, _ = rollcage.play(town.task("[rollcage]\nfloor = -1", lua=fragile), spoiler)

    assert (outcome["status"], outcome["reward"], outcome["fault"]) == ("scored", -1, "agent")
    assert [(grade["state"], "problem" in grade) for grade in rollcage.events(outcome, "grade")] == [
        ("final", True),
        ("start", False),
    ]


def test_a_generator_gives_variants_that_do_not_depend_on_the_run(rollcage, town):
    folder = variants(town, 3)
    outcomes = rollcage.run(folder, "-n", 2)

    assert {(o["task"], o["reward"], o["stop"]) for o in outcomes} == {
        (f"borrow/{i}", 1, "done") for i in "123"
    }
    asked = {(o["task"], instruction(rollcage, o)) for o in outcomes}
    assert len({text.split(",")[0] for _, text in asked}) == len(asked) == 3
    assert len({o["world_version"] for o in outcomes}) == len({o["task_version"] for o in outcomes}) == 3
    alone = rollcage.run_one(folder, "--include", "borrow/2", "--seed", 7, "--agent", "nop")
    assert alone["reward"] == 0
    assert ("borrow/2", instruction(rollcage, alone)) in asked
    assert instruction(rollcage, alone).endswith(", number 2.")


def test_only_the_chosen_variants_are_generated(rollcage, town):
    fussy = generator('assert(arguments.index < 4, "too far") return { instruction = "Go {{on}}." }')
    folder = town.task("variants = 1000", lua=fussy)
    (folder / "instruction.md").unlink()

    outcomes = rollcage.run(folder, "--agent", "nop", "--limit", 2, "--exclude", "borrow/1")
    assert sorted(o["task"] for o in outcomes) == ["borrow/2", "borrow/3"]
    assert instruction(rollcage, outcomes[0]) == "Go {{on}}."
    message = refusal(rollcage, folder)
    assert "task borrow/4" in message
    assert "too far" in message


def test_variants_are_sampled_and_resumed_as_rows_are(rollcage, town):
    folder = variants(town, 40)
    assert len({o["task"] for o in rollcage.run(folder, "--sample", 5)}) == 5
    outcomes = rollcage.run(folder)
    assert [o["reward"] for o in outcomes] == [1] * 40

    variants(town, 41)
    [added] = json_lines(rollcage("resume", outcomes[0]["run"], "--json").stdout)
    assert (added["task"], added["reward"]) == ("borrow/41", 1)


def test_a_generator_adds_triggers(rollcage, town):
    lua = generator("""return { triggers = { {
      when = { type = "action", tool = "library_borrow" },
      actions = { { type = "tool", tool = "library_add", args = { title = "Sequel" } } },
    } } }""")
    outcome, _ = rollcage.play(town.task("variants = 1", lua=lua), call("borrow", id=1))
    titles = [change["new"].get("title") for change in rollcage.events(outcome, "world")[0]["changes"]]
    assert "Sequel" in titles


def test_a_generator_sets_the_start_the_users_and_settings(rollcage, tmp_path):
    lua = generator("""return {
      instruction = "Look.", start = "2033-05-0" .. arguments.index .. "T09:00:00Z",
      users = { default = "kim@firm.example" }, settings = { ledger = { currency = "EUR" } },
    }""")
    toml = 'variants = 2\n[world.apps.ledger]\nsettings = { time_zone = "Pacific/Honolulu" }\n'
    folder = write_files(tmp_path / "look", {"task.toml": toml, "task.lua": lua})
    agent = rollcage.script({"tool": "ledger_list_users"})
    [result] = rollcage.events(
        rollcage.run_one(folder, "--include", "look/2", "--agent", agent), "tool_result"
    )
    seen = json.loads(result["text"])
    assert (seen["today"], seen["me"]["email"], seen["currency"]) == ("2033-05-01", "kim@firm.example", "EUR")


@pytest.mark.parametrize(
    ("toml", "lua", "words"),
    [
        ("variants = 2", generator('return { start = "soon" }'), "its start must be a time"),
        ("variants = 2", generator('return { users = { chef = "kim" } }'), 'the role "chef"'),
        ("variants = 2", generator("return { users = { default = 1 } }"), "must be text"),
        ("variants = 2", generator("return { settings = { library = 1 } }"), "settings for library"),
        ("variants = 2", generator("return { settings = { shop = { a = 1 } } }"), 'no app "shop"'),
        ("variants = 2", None, "variants: needs a generator"),
        ("variants = 2", grader("return 1"), "declares no generator"),
        ("variants = 0", generator("return {}"), "variants"),
        ("", generator("return {}"), "write variants = N in task.toml"),
        ("variants = 2", "generator { count = 2, run = print }", 'no key "count"'),
        ("variants = 2\n[dataset]", generator("return {}"), "conflicts with [dataset]"),
        ("variants = 2", generator("return 1"), "must return a table"),
        ("variants = 2", generator('return { name = "a" }'), 'returned "name"'),
        ("variants = 2", generator("return { parameters = { answer = 1 } }"), 'named "answer"'),
        ("variants = 2", generator("return { data = { shop = { a = { { b = 1 } } } } }"), "shop"),
        ("variants = 2", generator("return { data = { library = { books = { { id = 9 } } } } }"), "title"),
        ("variants = 2", generator("return { triggers = { { typo = 1 } } }"), "variant 1"),
    ],
)
def test_a_bad_generator_is_refused(rollcage, town, toml, lua, words):
    assert words in refusal(rollcage, town.task(toml, lua=lua))


def test_a_placeholder_needs_its_parameter(rollcage, town):
    folder = variants(town, 1, **{"instruction.md": "Borrow\n{{author}}."})
    assert 'instruction.md:2: the row has no column "author"' in refusal(rollcage, folder)


def test_memory_is_flat_over_many_variants(rollcage, town):
    padded = GENERATOR.replace("{ title = title }", '{ title = title, borrower = string.rep("x", 100000) }')

    def peak(count):
        with rollcage.start("run", variants(town, count, padded), "--agent", "nop") as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_maxrss

    few, many = peak(50), peak(250)
    # Keeping each variant's rows and pages would take 40 MB more. The sanitizer holds freed memory back.
    assert SANITIZED or many - few < 12 * 1024
