"""--tokens, against a stand-in that reports ids as vLLM and SGLang do."""

import itertools
import json
import random

import pytest
from support.checks import by_name, write_checked
from support.graphs import step, write_graph
from support.model_server import KEY, Call, ModelServer, Reply, Response, chat_completion, run
from support.runs import instruction, model_flags
from support.samples import assert_exact, chat, export, picture, send, shows
from support.tokenizer import IDS, Tokens, decode
from support.world_tasks import PIXEL, Town

ANSWERED = {"name": "answered", "contains": "Done"}
DONE = Reply("Done.")
SAID_DONE = {"role": "assistant", "content": "Done."}


@pytest.fixture
def model(rollcage):
    with ModelServer() as server:
        server.tokens = Tokens()
        rollcage.env["OPENAI_API_KEY"] = KEY
        yield server


@pytest.fixture
def town(tmp_path):
    return Town(tmp_path / "town")


def play(rollcage, model, task, *flags):
    """The row of one episode."""
    [row] = export(rollcage, rollcage.run_one(task, *model_flags(model), "--tokens", *flags)["episode"])
    return row


def events(rollcage, row):
    return json.loads(rollcage("show", row["episode"], "--json").stdout)["events"]


def segments_of_turns(rollcage, row):
    logged = events(rollcage, row)
    return [[logged[turn["event"]]["segment"] for turn in sample["turns"]] for sample in row["samples"]]


def trained_text(sample):
    return decode(itertools.compress(sample["token_ids"], sample["loss_mask"]))


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_the_stored_ids_are_the_sampled_ids_and_tool_output_is_masked(rollcage, model, task, server):
    model.tokens = Tokens(server)
    model.script(run("echo $((6 * 7))"), Reply("hello", run("true").calls, pieces=["he", "llo"]), DONE)
    row = play(rollcage, model, task())
    first, second = row["samples"]

    assert_exact(row["samples"], model.requests)
    assert (row["trainable"], row["untrainable"], row["reward"]) == (True, None, 1)
    start = first["turns"][1]["start"]
    assert first["token_ids"][start : start + 2] == [IDS["he"], IDS["llo"]]
    assert (second["token_ids"][start], second["loss_mask"][start]) == (IDS["hello"], 0)
    assert "<tool>42" in decode(first["token_ids"])
    assert "42" not in trained_text(first)
    assert trained_text(second) == "Done.<end>"
    assert (first["agent"], first["turns"][0]["policy_version"]) == (None, None)
    assert segments_of_turns(rollcage, row) == [[0, 0], [1]]


def test_a_template_that_drops_reasoning_starts_segments_and_storage_stays_linear(rollcage, model, town):
    turns = 40
    model.tokens = Tokens(drops_reasoning=True)
    model.script(
        *[Reply(f"{n:03}", [Call("library_list", {})], "Let me see.") for n in range(turns - 1)], DONE
    )
    row = play(rollcage, model, town.task())
    records = [event["data"]["tokens"] for event in events(rollcage, row) if "tokens" in event["data"]]
    sizes = [len(json.dumps(record, separators=(",", ":"))) for record in records]

    assert_exact(row["samples"], model.requests)
    assert segments_of_turns(rollcage, row) == [[number] for number in range(turns)]
    assert decode(row["samples"][-1]["token_ids"]).count("<think>") == 0
    assert trained_text(row["samples"][5]).startswith("<think>Let me see.</think>005")
    assert records[-2]["prompt"] > 10 * records[1]["prompt"]
    assert max(sizes[1:-1]) <= sizes[1] + 4, "only the digits of its counts may grow"


def test_missing_ids_make_an_episode_untrainable(rollcage, model, tmp_path):
    def spoiled(change):
        def reply(request):
            body = chat_completion(DONE, 0)
            model.tokens.add(request.body, body)
            change(body, body["choices"][0])
            return Response(200, body)

        return reply

    def entries(choice):
        return choice["logprobs"]["content"]

    def sample_nothing(body, choice):
        body["usage"]["completion_tokens"], choice["token_ids"], choice["logprobs"] = 0, [], None

    no_ids, no_logprobs = "no token ids", "no log-probabilities"
    cases = {
        "no-prompt": (lambda body, _: body.update(prompt_token_ids=None), no_ids),
        "no-sampled": (lambda _, choice: choice.pop("token_ids"), no_ids),
        "empty": (lambda _, choice: choice.update(token_ids=[]), no_ids),
        "negative": (lambda body, _: body["prompt_token_ids"].append(-1), no_ids),
        "huge": (lambda body, _: body["prompt_token_ids"].append(2**32 + 5), no_ids),
        "text": (lambda _, choice: choice.update(token_ids=["a"] * len(entries(choice))), no_ids),
        "no-logprobs": (lambda _, choice: choice.update(logprobs=None), no_logprobs),
        "null-logprob": (lambda _, choice: entries(choice)[1].update(logprob=None), no_logprobs),
        "uneven": (lambda _, choice: entries(choice).pop(), "differ in number"),
        "nothing": (sample_nothing, None),
        "wide": (lambda _, choice: entries(choice)[0].update(logprob=-0.1), None),
    }

    def reply(request):
        """The faulty reply is the second of three."""
        made = sum(message["role"] == "tool" for message in request.body["messages"])
        response = spoiled(cases[instruction(request)][0] if made == 1 else lambda *_: None)(request)
        if made < 2:
            call = {"id": f"c{made}", "type": "function", "function": {"name": "none", "arguments": "{}"}}
            response.body["choices"][0]["message"]["tool_calls"] = [call]
        return response

    model.script(reply)
    for name in cases:
        write_checked(tmp_path / "tasks" / name, ANSWERED, files={"instruction.md": name})
    outcomes = by_name(rollcage.run(tmp_path / "tasks", *model_flags(model), "--tokens"))
    [row] = export(rollcage, outcomes["wide"]["episode"])

    for name, (_, reason) in cases.items():
        assert (outcomes[name]["reward"], outcomes[name]["trainable"]) == (1, reason is None), name
        assert reason is None or reason in outcomes[name]["untrainable"], name
    assert -0.1 in row["samples"][1]["logprobs"], "one that needs 64 bits is not rounded"


def test_only_a_run_with_tokens_asks_for_them_or_says_whether_it_is_trainable(rollcage, model, tmp_path):
    folder = write_checked(tmp_path / "task", ANSWERED)
    plain = rollcage.run_one(folder, *model_flags(model))
    idle = rollcage.run_one(folder, "--agent", "nop", "--tokens")
    named = ["--agent", "model:claude-like", "--base-url", model.url, "--tokens"]
    assert rollcage.run_one(folder, *named, env={"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": KEY})["trainable"]
    refusal = rollcage("run", folder, *model_flags(model), "--tokens", "--api", "anthropic", status=2)

    assert {"trainable", "untrainable"}.isdisjoint(plain)
    assert {"logprobs", "return_token_ids"}.isdisjoint(model.requests[0].body)
    assert (idle["trainable"], idle["untrainable"]) == (False, "the agent got no reply from a model")
    assert "use --api openai" in refusal.stderr


def test_an_aborted_reply_is_retried_and_never_trained_on(rollcage, model, tmp_path):
    folder = write_checked(tmp_path / "task", ANSWERED)
    model.script(Reply("Do", aborted=True), DONE, Reply("Do", aborted=True))
    row = play(rollcage, model, folder, "--max-retries", 1)
    assert_exact(row["samples"], model.requests[1:])
    outage = rollcage.run_one(folder, *model_flags(model), "--tokens", status=1)

    assert (outage["fault"], outage["reward"], outage["trainable"]) == ("model", None, False)
    assert "broke off its reply" in outage["error"]


def test_others_calls_are_not_trained_on_nor_are_those_that_a_group_shares(rollcage, model, tmp_path):
    def reply(request):
        if request.body["model"] == "judge":
            return Reply(calls=[Call("verdict", {"reason": "So.", "passed": True})])
        return Reply(f"Reply {len(request.body['messages'])}.")

    model.script(reply)
    steps = [
        step("agent", instruction="Before the fork."),
        step("fork"),
        step("agent", "user", supporting=True, instruction="Ask for something."),
        step("prompt", agent="agent", message="After it."),
        step("grade", check=[{"name": "polite", "rubric": "It is polite."}]),
    ]
    judge = ["--judge", "judge", "--judge-base-url", model.url]
    folder = write_graph(tmp_path / "task", *steps)
    outcomes = rollcage.run(folder, *model_flags(model), *judge, "--tokens", "-n", 2, "-j", 1)
    rows = export(rollcage, outcomes[0]["run"])
    own = [request for request in model.requests if request.body["messages"][-1]["content"] == "After it."]
    atif = json.loads(rollcage("show", rows[0]["episode"], "--format", "atif").stdout)

    assert (len(model.requests), [row["reward"] for row in rows]) == (7, [1, 1])
    assert_exact([sample for row in rows for sample in row["samples"]], own)
    assert rows[0]["samples"][0]["agent"] == "agent"
    said = ["Before the fork.", "Reply 1.", "After it.", "Reply 3."]
    assert [message["content"] for message in rows[0]["messages"]] == said
    assert [one.get("is_copied_context") for one in atif["steps"]] == [None, True, None, None]


def test_screenshots_stay_with_their_turns_and_a_regrade_keeps_the_samples(rollcage, model, town):
    cover, books = Call("library_cover", {}), Call("library_list", {})
    model.script(Reply(calls=[cover]), Reply(calls=[books]), Reply(calls=[cover, cover]), DONE)
    row = play(rollcage, model, town.task(), "--keep")
    [sample] = row["samples"]
    rollcage("regrade", row["run"])
    again = json.loads(rollcage("runs", "--json").stdout.splitlines()[0])

    assert again["run"] != row["run"]
    assert_exact([sample], model.requests)
    assert sample["images"] == [
        {"turn": turn, "mime_type": "image/png", "base64": PIXEL} for turn in (1, 3, 3)
    ]
    assert row["messages"] == [*model.requests[-1].body["messages"], SAID_DONE]
    assert [(one["trainable"], one["samples"]) for one in export(rollcage, again["run"])] == [
        (True, [sample])
    ]


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_through_the_proxy_a_client_gets_only_what_it_asks_for(rollcage, model, server):
    model.tokens = Tokens(server)
    hello = {"role": "user", "content": "hello"}
    requests = [
        chat(hello),
        chat(hello, stream=True),
        chat(hello, logprobs=False, return_token_ids=False, include_reasoning=False, top_logprobs=None),
        {"path": "/v1/messages", "body": {"messages": [hello]}},
        {"path": "/v1/responses", "body": {"input": "hello"}},
        chat(hello, logprobs=True),
        chat(hello, return_token_ids=True),
    ]
    outcome = send(rollcage, model, requests)
    answers = [
        json.dumps(one) for one in json.loads(rollcage.events(outcome, "grade")[0]["output"])["answers"]
    ]
    [row] = export(rollcage, outcome["episode"])

    assert_exact(row["samples"], model.requests)
    assert all("Done." in answer for answer in answers)
    assert ["token_ids" in answer for answer in answers] == [False] * 6 + [True]
    assert ['"logprob"' in answer for answer in answers] == [False] * 5 + [True, False]
    assert "top_logprobs" not in model.requests[2].body


def test_side_calls_and_other_images_under_the_same_ids_make_segments(rollcage, model):
    side = {"role": "user", "content": "Write a title."}
    requests = [
        chat(shows(1)),
        chat(side),
        chat(shows(1), SAID_DONE, shows(2, 3)),
        chat(shows(9), SAID_DONE, shows(2, 3), SAID_DONE, shows(4)),
        chat(shows(1), SAID_DONE, side),
        chat(side, SAID_DONE, side),
    ]
    [row] = export(rollcage, send(rollcage, model, requests)["episode"])
    shades = {picture(shade): shade for shade in range(10)}
    seen = [[(image["turn"], shades[image["base64"]]) for image in one["images"]] for one in row["samples"]]

    assert_exact(row["samples"], model.requests)
    assert [len(sample["turns"]) for sample in row["samples"]] == [2, 2, 1, 1]
    assert seen == [[(0, 1), (1, 2), (1, 3)], [], [(0, 9), (0, 2), (0, 3), (0, 4)], [(0, 1)]]
    assert row["messages"] == [*requests[3]["body"]["messages"], SAID_DONE]


def test_any_tree_of_conversations_is_stored_once_and_comes_back_exactly(rollcage, model):
    chance = random.Random(8)
    histories, requests = [[]], []
    for _ in range(60):
        history = chance.choice(histories[-6:])
        if chance.random() < 0.3:
            history = history[: 2 * chance.randint(0, len(history) // 2)]
        text = {"role": "user", "content": "".join(chance.choices("ab", k=chance.randint(1, 3)))}
        history = [*history, shows(chance.randrange(2)) if chance.random() < 0.2 else text]
        requests.append(chat(*history))
        histories.append([*history, SAID_DONE])
    [row] = export(rollcage, send(rollcage, model, requests)["episode"])
    records = [event["data"]["tokens"] for event in events(rollcage, row) if "tokens" in event["data"]]

    assert_exact(row["samples"], model.requests)
    assert 1 < len(row["samples"]) < len(requests)
    prefixes = set()
    for record, request in zip(records, model.requests, strict=True):
        prompt, sampled = request.ids
        assert record["shared"] == sum(tuple(prompt[: size + 1]) in prefixes for size in range(len(prompt)))
        prefixes |= {tuple((prompt + sampled)[: size + 1]) for size in range(len(prompt + sampled))}
