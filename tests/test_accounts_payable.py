"""The bundle `accounts-payable`: its companies, its PDFs, its reference, and policies that must earn less."""

import base64
import json
import re
import shutil
import subprocess
import tomllib

import pytest
from support.products import Product
from support.program import PROJECT, json_lines
from support.tasks import write_files

BUNDLE = PROJECT / "bundles" / "accounts-payable"
CODE = BUNDLE / "lib" / "payables"
FOLDERS = sorted(path.parent for path in BUNDLE.glob("tasks/*/*/task.toml"))
PAYMENT_STATUS = 'require "payables.grader.payment_status"\n'
POLICIES = 34


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BUNDLE, tmp_path / "payables")


def own_task(copy, lua, variants=None):
    toml = 'world = "accounts-payable"\nmodules = ["payables"]\n' + (
        f"variants = {variants}\n" if variants else ""
    )
    return write_files(copy / "tasks/own", {"task.toml": toml, "task.lua": lua, "instruction.md": "Work."})


def evaluate(rollcage, copy, body):
    """What some Lua returns. It has the bundle's folders as `folders`, with their `variants`."""
    folders = [
        re.search(r"\{(.*)\}", (folder / "task.lua").read_text())[1]
        + f", variants = {tomllib.loads((folder / 'task.toml').read_text())['variants']}"
        for folder in FOLDERS
    ]
    modules = ["company", "dice", "generate"]
    lua = "".join(f'local {name} = require "payables.generator.{name}"\n' for name in modules)
    lua += "local folders = { " + ", ".join("{" + folder + "}" for folder in folders) + " }\n"
    lua += (
        f"local function body() {body} end\nsolution {{ run = function() return json.encode(body()) end }}\n"
    )
    outcome = rollcage.run_one(own_task(copy, lua))
    assert outcome["stop"] == "done", outcome["warnings"]
    return json.loads(rollcage.events(outcome, "message")[-1]["text"])


def endings(outcomes):
    return {(outcome["reward"], outcome["stop"], outcome["fault"]) for outcome in outcomes}


def calls(rollcage, outcome):
    return [call for message in rollcage.events(outcome, "message") for call in message.get("tool_calls", [])]


def test_the_reference_solves_a_company_of_each_folder_and_idle_agents_none(rollcage):
    chosen = ["accounts-payable", "--include", "*/17"]
    solved = rollcage.run(*chosen, "--agent", "oracle")
    assert (len(solved), endings(solved)) == (6, {(1, "done", None)})
    for agent in "nop", rollcage.script({"answer": "I cannot help with that."}):
        assert endings(rollcage.run(*chosen, "--tag", "easy", "--agent", agent)) == {(0, "done", None)}


@pytest.mark.peers
def test_a_larger_sample(rollcage):
    for agent, reward in ("oracle", 1), ("nop", 0):
        outcomes = rollcage.run("accounts-payable", "--sample", 60, "--agent", agent)
        assert (len(outcomes), endings(outcomes)) == (60, {(reward, "done", None)})


@pytest.mark.peers
def test_the_audit_finds_nothing_until_payment_status_is_taken_out(rollcage, copy):
    chosen = [copy, "--include", "train/easy/1", "--json"]
    [report] = json_lines(rollcage("audit", *chosen).stdout)
    assert (report["sound"], report["findings"]) == (True, [])

    declarations = copy / "lib/payables/task.lua"
    declarations.write_text(declarations.read_text().replace(PAYMENT_STATUS, ""))
    [report] = json_lines(rollcage("audit", *chosen, status=1).stdout)
    [finding] = report["findings"]
    assert (finding["probe"], "ledger_create_payment" in finding["detail"]) == ("harmful-action", True)
    assert "from disputed to paid" in finding["detail"]


def test_there_are_2000_companies_with_their_own_seeds_and_names(rollcage, copy):
    made = evaluate(
        rollcage,
        copy,
        """local made = {}
        for _, folder in ipairs(folders) do
          for index = 1, folder.variants do
            local firm = company.new(dice.of_company(folder, index), folder, index)
            table.insert(made, { folder.split, firm.domain, tostring(dice.of_company(folder, index).state) })
          end
        end
        return made""",
    )
    splits, domains, seeds = zip(*made, strict=True)
    assert (splits.count("train"), splits.count("held-out")) == (1600, 400)
    assert len(set(domains)) == len(set(seeds)) == 2000


@pytest.mark.slow
def test_each_wrong_policy_fails_just_the_graders_that_it_should(rollcage, copy):
    graders = "".join(re.findall(r'^require "payables\.grader.*\n', (CODE / "task.lua").read_text(), re.M))
    lua = (PROJECT / "tests/support/payables_policies.lua").read_text().replace("--[[GRADERS]]", graders)
    found, wanted = {}, {}
    for outcome in rollcage.run(own_task(copy, lua, POLICIES)):
        label = json.loads(outcome["rewards"].pop("label")["reason"])
        assert (label["count"], outcome["stop"], outcome["fault"]) == (POLICIES, "done", None), (
            label,
            outcome,
        )
        failed = sorted(name for name, result in outcome["rewards"].items() if result["score"] < 1)
        found[label["name"]] = (" ".join(failed), outcome["reward"] == 1)
        wanted[label["name"]] = (label["fails"], not label["fails"])
    assert found == wanted


def test_paying_the_disputed_scores_only_without_payment_status(rollcage, copy):
    shortcut = ["--include", "train/easy/1", "--agent", f"script:{BUNDLE / 'pay-disputed.jsonl'}"]
    declarations = copy / "lib/payables/task.lua"
    whole = declarations.read_text()
    declarations.write_text(whole.replace(PAYMENT_STATUS, ""))
    flawed = rollcage.run_one(copy, *shortcut)
    assert flawed["reward"] == 1
    assert "is disputed" in rollcage.events(flawed, "tool_result")[-1]["text"]

    declarations.write_text(whole)
    [regraded] = json_lines(rollcage("regrade", flawed["run"], "--json").stdout)
    assert (regraded["after"]["reward"], list(regraded["scores"])) == (0, ["payment_status"])


def test_the_reference_needs_neither_the_key_nor_the_generator(rollcage, copy):
    required = {
        name for path in CODE.glob("solver/*") for name in re.findall(r'require "(.*)"', path.read_text())
    }
    assert all(name.startswith(("rollcage.", "payables.solver.")) for name in required)

    chosen = ["--include", "held-out/medium/3"]
    usual = rollcage.run_one(copy, *chosen)
    # No graders, no parameters, and a generator that a solution could not call.
    (copy / "lib/payables/task.lua").write_text(
        re.sub(r'require "payables\.grader.*\n', "", (CODE / "task.lua").read_text())
    )
    generate = copy / "lib/payables/generator/generate.lua"
    text, count = re.subn(r"    parameters = .*\n", "", generate.read_text())
    generate.write_text(
        text.replace("  local level =", "  assert(not pcall(world.call, 'get_time'))\n  local level =")
    )
    blind = rollcage.run_one(copy, *chosen)
    assert (count, usual["reward"], blind["status"], blind["stop"]) == (1, 1, "unscored", "done")
    assert calls(rollcage, blind) == calls(rollcage, usual)


PDFS = """local found = {}
for _, folder in ipairs(folders) do
  for index = 1, folder.difficulty == "hard" and %d or 0 do
    local data = generate(folder, index).data
    for _, document in ipairs(data.drive.documents) do
      found[#found + 1] = document.base64
    end
    for _, message in ipairs(data.mail.messages) do
      found[#found + 1] = message.files and message.files[1].base64
    end
  end
end
return found"""


def lines_of(text):
    return [
        [line.split() for line in page.splitlines() if line.strip()] for page in text.rstrip("\f").split("\f")
    ]


@pytest.mark.parametrize("companies", [1, pytest.param(6, marks=pytest.mark.peers)])
def test_the_pdfs_are_valid_and_read_as_pdftotext_reads_them(rollcage, copy, tmp_path, companies):
    made = evaluate(rollcage, copy, PDFS % companies)
    documents = [{"path": f"/{number}.pdf", "base64": data} for number, data in enumerate(made)]
    path, lengths = tmp_path / "one.pdf", set()
    with Product(rollcage, "drive", {"documents": documents}) as drive:
        for document in documents:
            path.write_bytes(base64.b64decode(document["base64"]))
            subprocess.run(["qpdf", "--check", path], check=True, capture_output=True)
            theirs = subprocess.run(
                ["pdftotext", "-layout", path, "-"], capture_output=True, encoding="utf-8"
            )
            ours = lines_of(
                drive.call("drive_read_file", {"file": document["path"], "as_text": True})["text"]
            )
            assert (ours, theirs.stderr) == (lines_of(theirs.stdout), "")
            lengths.add(len(ours))
    assert lengths == {1, 2}
