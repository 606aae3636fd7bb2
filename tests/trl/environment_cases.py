"""GRPOTrainer(environment_factory=...), with a model whose generate() follows a script."""

import asyncio
import inspect
import json
import os

import pytest
import torch
from support.docs import fenced
from support.host import descendants, named, wait_for
from support.tasks import check, write_files, write_task
from transformers.utils import get_json_schema
from trl import GRPOConfig
from trl_parts import END, QUIET, Recorder, byte_tokenizer, lose_sandbox_that_sleeps, tiny_model, weights

import rollcage
from rollcage.trl import environment_factory, rewards, task_dataset
from rollcage.trl._tools import tool_methods

WRITE = "echo 42 > answer"


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def bash(command):
    return call("bash", command=command)


def scripted(*openings):
    """Row N opens with the Nth text, and says `Done.` after any tool's result."""
    tokenizer = byte_tokenizer()
    model = tiny_model(len(tokenizer))
    model.prompts = []

    def generate(input_ids, **_):
        prompts = tokenizer.batch_decode(input_ids)
        model.prompts += prompts
        texts = ["Done." if "<tool_response>" in text else openings[row] for row, text in enumerate(prompts)]
        replies = tokenizer([text + END for text in texts], padding=True, return_tensors="pt")
        return torch.cat([input_ids, replies.input_ids], dim=1)

    model.generate = generate
    return model


def trainer_for(run, folder, *openings, reward_funcs=None, dataset=None, **options):
    return Recorder(
        scripted(*openings),
        folder,
        environment_factory=environment_factory(run),
        reward_funcs=reward_funcs or rewards(),
        train_dataset=dataset or task_dataset(run),
        **options,
    )


def results(trainer):
    """What the tools answered in each row of the last batch."""
    rows = trainer._logs["completion"]
    return [[message["content"] for message in row if message["role"] == "tool"] for row in rows]


@pytest.fixture
def run(open_run, tmp_path):
    return open_run(write_task(tmp_path / "answer", test=check("grep -qx 42 answer")))


def test_calls_act_in_order_in_a_fresh_sandbox_and_the_grader_gives_the_reward(run, tmp_path):
    twice = bash("sleep 0.2; echo 4 > a") + "\n" + bash("echo $(cat a)2 | tee answer")
    trainer = trainer_for(run, tmp_path, bash(f"ls; {WRITE}"), twice, call("bash", wrong=1), "No.", steps=2)
    before = weights(trainer.model)
    trainer.train()
    assert [batch["advantages"].tolist() for batch in trainer.batches] == [[0.5, 0.5, -0.5, -0.5]] * 2
    listed, both, [mistake], nothing = results(trainer)
    assert ("answer" in listed[0], both[1], nothing) == (False, "42\n", [])
    assert mistake.startswith("[error: ")
    assert trainer.model.prompts[0].count("Do the work.") == 1
    assert '"name": "edit_file"' in trainer.model.prompts[0]
    assert not torch.equal(before, weights(trainer.model))


def test_the_methods_are_the_tools_and_an_episode_lives_from_one_reset_to_the_next(run, server):
    with run.start() as episode:
        tools = {tool["name"]: tool for tool in episode.tools}
    environment = environment_factory(run)()
    methods = {name for name, _ in inspect.getmembers(environment, callable) if not name.startswith("_")}
    assert methods == {*tools, "reset", "get_reward"}
    for name, tool in tools.items():
        schema = get_json_schema(getattr(environment, name))["function"]
        assert schema["description"] == tool["description"]
        assert schema["parameters"]["required"] == tool["parameters"]["required"]
        for argument, wanted in tool["parameters"]["properties"].items():
            made = schema["parameters"]["properties"][argument]
            assert made["type"] == wanted["type"]
            assert made["description"].startswith(wanted.get("description", ""))
    wait_for(lambda: run.info().in_flight == 0)
    assert environment.reset(task="answer") == "Do the work.\n"
    asyncio.run(environment.bash(command="sleep 300 &"))
    wait_for(lambda: named(descendants(server.process.pid), "sleep"))
    environment.reset(task="answer")
    wait_for(lambda: not named(descendants(server.process.pid), "sleep"))
    assert run.info().in_flight == 1


def test_names_and_schemas_that_python_cannot_spell():
    rows = {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "integer"}}}}
    properties = {
        "from": {"type": "string"},
        "from_": {"type": "string", "enum": ["a", "b"], "description": "One.\nReturns: two (choices: any)"},
        "2nd-name": {"type": ["string", "null"]},
        "self": {"type": "array", "items": {"type": "integer"}},
        "rows": rows,
    }
    parameters = {"properties": properties, "required": ["from"]}
    tools = [
        {"name": name, "description": "Args: none", "parameters": parameters} for name in ("reset", "_a.b")
    ]

    async def echo(self, tool, arguments):
        return tool, arguments

    environment = type("Echo", (), {"_call": echo, **tool_methods(tools)})()
    assert get_json_schema(getattr(environment, "tool__a.b"))["function"]["name"] == "tool__a.b"
    assert get_json_schema(environment.tool_reset)["function"] == {
        "name": "tool_reset",
        "description": "Args : none",
        "parameters": {
            "type": "object",
            "required": ["from__"],
            "properties": {
                "from__": {"type": "string", "description": "from"},
                "from_": {**properties["from_"], "description": "One. Returns : two (choices : any)"},
                "_2nd_name": {"description": '{"type": ["string", "null"]}'},
                "self_": {**properties["self"], "description": "self"},
                "rows": {"type": "array", "description": json.dumps({"items": rows["items"]})},
            },
        },
    }
    called = asyncio.run(environment.tool_reset(from__="x", self_=[1], other=2))
    assert called == ("reset", {"from": "x", "self": [1], "other": 2})


@pytest.mark.parametrize("instructions", [True, False])
def test_the_last_message_is_the_answer(open_run, tmp_path, instructions):
    files = {"task.toml": '[[check]]\nname = "sum"\nequals = "5"', "instruction.md": "2 + 3?"}
    run = open_run(write_files(tmp_path / "sum", files))
    dataset = task_dataset(run, instructions=instructions)
    trainer = trainer_for(run, tmp_path, "5", "6", "", "5\0", dataset=dataset)
    trainer.train()
    assert trainer.batches[0]["advantages"].tolist() == [0.75, -0.25, -0.25, -0.25]
    assert trainer.model.prompts[0].endswith(f"user\n2 + 3?{END}\n<|im_start|>assistant\n")


def test_a_lost_sandbox_is_masked_under_every_reward_function(run, server, tmp_path):
    def tidy(completions, **_):
        return [0.25] * len(completions)

    async def kind(completions, **_):
        return [0.5] * len(completions)

    openings = bash(WRITE), bash("sleep 60"), bash("true"), bash(WRITE)
    trainer = trainer_for(run, tmp_path, *openings, reward_funcs=rewards(tidy, kind))
    lose_sandbox_that_sleeps(server)
    trainer.train()
    assert trainer.batches[0]["advantages"].tolist() == pytest.approx([1 / 3, 0, -2 / 3, 1 / 3], abs=1e-6)
    assert trainer.logged("reward") == [pytest.approx(2 / 3 + 0.75)]
    assert (trainer.logged("rollcage/masked"), trainer.logged("rewards/kind/mean")) == ([0.25], [0.5])
    assert results(trainer)[1] == ["[the episode has ended]"]


def test_a_server_that_stays_down_is_masked_and_then_raised(run, server, tmp_path):
    trainer = trainer_for(run, tmp_path, *[bash(WRITE)] * 4, steps=5)
    os.kill(server.process.pid, 9)
    server.process.wait()
    before = weights(trainer.model)
    with pytest.raises(rollcage.Error, match="every episode of the last 3 batches failed"):
        trainer.train()
    assert [batch["advantages"].tolist() for batch in trainer.batches] == [[0] * 4] * 2
    assert torch.equal(before, weights(trainer.model))


def test_mistakes_stop_the_trainer_before_its_first_step(open_run, run, tmp_path):
    def tidy(completions, **_):
        return [0.25] * len(completions)

    files = {"task.toml": '[[check]]\nname = "sum"\nequals = "5"', "instruction.md": "2 + 3?"}
    mixed = open_run(tmp_path / "answer", write_files(tmp_path / "sum", files))
    prompted = open_run(tmp_path / "answer", system_prompt="Be brief.")
    unknown = task_dataset(run).map(lambda _: {"task": "other"})
    for own, options, kind, message in [
        (run, {"reward_funcs": [*rewards(), tidy]}, ValueError, r"rewards\(tidy\)"),
        (run, {"reward_funcs": [tidy]}, ValueError, "nothing graded the episode"),
        (run, {"dataset": task_dataset(run).remove_columns("task")}, ValueError, "names no task"),
        (run, {"dataset": unknown}, rollcage.NotFoundError, "other"),
        (mixed, {"dataset": task_dataset(mixed, "sum")}, ValueError, r"sum has the tools \[\]"),
        (prompted, {}, ValueError, "has a system prompt"),
    ]:
        trainer = trainer_for(own, tmp_path, *["No."] * 4, **options)
        with pytest.raises(kind, match=message):
            trainer.train()
        assert not trainer.batches
    with pytest.raises(ValueError, match="no task of the run matches 'x'"):
        task_dataset(run, "x")


def test_the_manuals_example(server, tmp_path):
    write_task(tmp_path / "my-tasks/answer", test=check("grep -qx 42 answer"))
    sizes = {
        "num_generations": 2,
        "per_device_train_batch_size": 2,
        "max_steps": 1,
        "max_completion_length": 500,
    }
    names = {"model": scripted(bash(WRITE), "No."), "tokenizer": byte_tokenizer()}
    names["config"] = GRPOConfig("output", **QUIET | sizes)
    exec(fenced("trl.md", "python"), names)
    assert names["trainer"].state.log_history[0]["rewards/rollcage/mean"] == 0.5
