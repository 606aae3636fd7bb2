"""rollcage export jsonl, atif and parquet."""

import json
import sqlite3
import subprocess

import pytest
from support.checks import by_name, write_checked
from support.docs import fenced
from support.model_server import KEY, ModelServer, Reply, Response, chat_completion, failure
from support.program import PROJECT, json_lines
from support.runs import instruction, model_flags
from support.samples import chat, export, picture, send, shows
from support.tasks import write_files
from support.tokenizer import Tokens, logprob
from support.torch_python import torch_python

SAID_DONE = {"role": "assistant", "content": "Done."}
STEPS = {
    "good": Reply("Done."),
    "bad": Reply("No."),
    "outage": failure(503),
    "no-ids": Response(200, chat_completion(Reply("No."), 0)),
}
LOADER = """
import json, sys
import datasets

def shade(image):
    return image.getpixel((0, 0))

for row in datasets.load_dataset("parquet", data_files=sys.argv[1:], split="train"):
    print(json.dumps(row, default=shade))
"""


@pytest.fixture
def model(rollcage):
    with ModelServer() as server:
        server.tokens = Tokens()
        rollcage.env["OPENAI_API_KEY"] = KEY
        yield server


def play_mixed(rollcage, model):
    """The outcomes of a run with an episode for each of STEPS."""
    model.script(lambda request: STEPS[instruction(request)])
    tasks = rollcage.folder / "tasks"
    for name in STEPS:
        write_checked(tasks / name, {"name": "it", "contains": "Done"}, files={"instruction.md": name})
    return by_name(rollcage.run(tasks, *model_flags(model), "--tokens", status=1))


def play_with_pictures(rollcage, model):
    model.script(Reply("Done."))
    return send(rollcage, model, [chat(shows(10)), chat(shows(10), SAID_DONE, shows(20, 30))])


def rewards(rows):
    return {row["task"]: row["reward"] for row in rows}


def test_a_fault_is_never_exported_as_a_reward(rollcage, model):
    outcomes = play_mixed(rollcage, model)
    run = outcomes["good"]["run"]
    usual = rollcage("export", "jsonl", run[:8], run, outcomes["bad"]["episode"])
    everything = rollcage("export", "jsonl", run, "--all")
    documents = json_lines(rollcage("export", "atif", run, "--all").stdout)
    with_nulls = {"good": 1, "bad": 0, "outage": None, "no-ids": None}

    assert outcomes["no-ids"]["reward"] == 0
    assert [(row["task"], row["reward"]) for row in json_lines(usual.stdout)] == [("good", 1), ("bad", 0)]
    assert "exported 2 of 4 episodes; left out: 1 in error or cancelled, 1 untrainable" in usual.stderr
    assert rewards(json_lines(everything.stdout)) == with_nulls
    assert "exported 4 of 4 episodes; with a null reward: 1 in error" in everything.stderr
    assert rewards(document["extra"]["outcome"] for document in documents) == with_nulls
    assert len(json_lines(rollcage("export", "atif", run).stdout)) == 2
    assert export(rollcage, outcomes["outage"]["episode"]) == []

    model.script(Reply("Done."))
    rollcage("resume", run)
    rows = export(rollcage, run, "--all")
    assert (len(rows), rewards(rows)["outage"], all(row["samples"] for row in rows[-1:])) == (4, 1, True)


def test_a_run_without_tokens_has_messages_alone(rollcage, model):
    outcome = rollcage.run_one("hello", "--agent", rollcage.script("echo hi"))
    [row] = export(rollcage, outcome["run"])
    _, call, result = row["messages"]

    assert (row["reward"], row["trainable"], row["samples"]) == (0, None, [])
    assert call["tool_calls"][0]["function"] == {"name": "bash", "arguments": '{"command":"echo hi"}'}
    assert result == {"role": "tool", "content": "hi\n", "tool_call_id": call["tool_calls"][0]["id"]}


def test_atif_has_each_steps_tokens_and_images(rollcage, model):
    outcome = play_with_pictures(rollcage, model)
    rollcage("export", "atif", outcome["run"], "--output", "new/folder/")
    written = (rollcage.folder / f"new/folder/{outcome['episode']}.json").read_text()
    _, first, reply, second, last, _ = json.loads(written)["steps"]

    assert written == rollcage("show", outcome["episode"], "--format", "atif").stdout
    for step, request in zip([reply, last], model.requests, strict=True):
        metrics, (prompt, sampled) = step["metrics"], request.ids
        assert (metrics["prompt_token_ids"], metrics["completion_token_ids"]) == request.ids
        assert metrics["logprobs"] == [logprob(id, at) for at, id in enumerate(sampled, len(prompt))]
    assert [image["base64"] for image in first["extra"]["images"]] == [picture(10)]
    assert [image["base64"] for image in second["extra"]["images"]] == [picture(20), picture(30)]
    assert second["message"][2]["source"] == {"media_type": "image/png", "path": "rollcage://extra/images/1"}


def test_a_failed_export_names_the_cause_and_leaves_the_old_file(rollcage, model):
    run = play_mixed(rollcage, model)["good"]["run"]
    out = write_files(rollcage.folder / "out", {"rows": "old", "json.py": "open('planted', 'w')"})
    without = write_files(rollcage.folder / "without", {"pyarrow.py": "raise ImportError"})

    def refusal(*arguments, status=1, **options):
        return rollcage("export", *arguments, status=status, cwd=out, **options).stderr

    assert "ffffffff" in refusal("jsonl", run, "ffffffff", "-o", "rows", status=2)
    assert "cannot write missing/rows: No such file" in refusal("jsonl", run, "-o", "missing/rows")
    assert "No space left" in refusal("atif", run, "-o", "/dev/full")
    assert "pip install 'rollcage[parquet]'" in refusal(
        "parquet", run, "-o", "rows", env={"PYTHONPATH": without}
    )
    assert "python3, which is not on the PATH" in refusal("parquet", run, "-o", "rows", env={"PATH": out})
    rollcage("export", "jsonl", run, "-o", out / "new")
    assert (out / "new").read_text() == rollcage("export", "jsonl", run).stdout

    [path] = rollcage.home.glob("catalog.*[!lm]")
    catalog = sqlite3.connect(path, isolation_level=None)
    catalog.execute(
        """UPDATE trajectories SET events = CAST(replace(events, '"ids":"', '"ids":"!') AS BLOB)"""
    )
    catalog.close()
    assert "the stored tokens are damaged" in refusal("jsonl", run, "-o", "rows")
    assert sorted(path.name for path in out.iterdir()) == ["json.py", "new", "rows"]
    assert (out / "rows").read_text() == "old"


@pytest.mark.peers
def test_datasets_loads_the_parquet_file_with_its_images(rollcage, model):
    python = torch_python(PROJECT / "tests/parquet/requirements.txt")
    rollcage.env["PATH"] = f"{python.parent}:{rollcage.env['PATH']}"
    runs = [play_with_pictures(rollcage, model)["run"], play_mixed(rollcage, model)["good"]["run"]]
    runs.append(rollcage.run_one("hello", "--agent", rollcage.script("echo hi"))["run"])
    rollcage("export", "parquet", *runs, "--all", "--output", "episodes.parquet")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "USE_TORCH": "0"}
    script = f"{LOADER}\n{fenced('tokens.md', 'python')}"
    *lines, example = subprocess.check_output(
        [python, "-c", script, "episodes.parquet"], env=rollcage.env | offline, cwd=rollcage.folder, text=True
    ).splitlines()
    loaded, expected = json_lines("\n".join(lines)), export(rollcage, *runs, "--all")
    pictures = loaded[0]

    assert pictures["images"] == [10, 20, 30]
    parts = [[part["type"] for part in message["content"]] for message in pictures["messages"]]
    assert parts == [["text", "image"], ["text"], ["text", "image", "image"], ["text"]]
    seen = [(image["turn"], image["image"]) for image in pictures["samples"][0]["images"]]
    assert seen == [(0, 10), (1, 20), (1, 30)]
    assert loaded[-1]["messages"][1]["tool_calls"] == expected[-1]["messages"][1]["tool_calls"]
    assert example == f"1.0 {sum(expected[0]['samples'][0]['loss_mask'])} [(1, 1), (1, 1), (1, 1)]"
    for row in loaded + expected:
        row["messages"] = [message["role"] for message in row["messages"]]
        for holder in [row, *row["samples"]]:
            holder.pop("images", None)
    assert loaded == expected
