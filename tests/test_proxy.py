"""The model proxy, from a client in a sandbox with no network to a scripted server on loopback."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.model_server import HANG, KEY, Call, ModelServer, Reply, Response, failure
from support.program import PROJECT
from support.tasks import PASS
from support.world_tasks import PIXEL

CLIENT = f"command:{PROJECT}/tests/agents/client/agent.toml"
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
CALLS = Reply("Two calls.", [Call("double", {"n": 1}, "a"), Call("double", {"n": 2}, "b")], "Hm.")
DONE = Reply("Done.")


@pytest.fixture
def server():
    with ModelServer() as started:
        yield started


class Played:
    def __init__(self, rollcage, outcome):
        self.rollcage, self.outcome = rollcage, outcome
        self.events = json.loads(rollcage("show", outcome["episode"], "--format", "json").stdout)["events"]
        outputs = [event["data"]["output"] for event in self.events if event["kind"] == "grade"]
        written = json.loads(outputs[0]) if outputs and outputs[0] else {}
        self.answers, self.environment = written.get("answers"), written.get("environment")
        self.talk = [event for event in self.events if event["kind"] in ("message", "tool_result")][1:]
        self.notes = "\n".join(event["data"]["text"] for event in self.events if event["kind"] == "note")

    def ended(self):
        return self.outcome["status"], self.outcome["fault"], self.outcome["stop"]


@pytest.fixture
def play(rollcage, task, server):
    def play_one(requests, *flags, toml="", status=0):
        test = f"cat answers.json 2> /dev/null; {PASS}"
        folder = task(test=test, toml=toml, files={"instruction.md": json.dumps(requests)})
        agent = ["--agent", CLIENT, "--model", "small", "--base-url", server.url]
        keys = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        return Played(rollcage, rollcage.run_one(folder, *agent, *flags, env=keys, status=status))

    return play_one


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def chat(*messages, **more):
    return {
        "path": CHAT,
        "body": {"messages": [user(m) if isinstance(m, str) else m for m in messages], **more},
    }


def each_api(text, **more):
    return [
        chat(text, **more),
        {"path": RESPONSES, "body": {"input": text, **more}},
        {"path": MESSAGES, "body": {"messages": [user(text)], **more}},
    ]


def function_call(name, arguments, call_id):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def test_messages_are_translated_and_recorded(play, server):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    uses = [
        {"type": "tool_use", "id": i, "name": "double", "input": {"n": n}} for i, n in (("a", 1), ("b", 2))
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "2"}, image]},
        {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": True},
        {"type": "text", "text": "Go on."},
    ]
    first = {
        "model": "other",
        "max_tokens": 50,
        "temperature": 1,
        "top_p": 0.5,
        "stop_sequences": ["END"],
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: 1"},
            {"type": "text", "text": "Be brief."},
        ],
        "tools": [
            {"name": "double", "input_schema": SCHEMA},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "messages": [user([{"type": "text", "text": "Look."}, image])],
    }
    said = [
        {"type": "thinking", "thinking": "Hm.", "signature": ""},
        {"type": "text", "text": "Two calls."},
        *uses,
    ]
    second = first | {"stream": True, "messages": [*first["messages"], assistant(said), user(results)]}
    server.script(CALLS, DONE)
    prices = ["--input-price", "1e6", "--output-price", "2e6"]
    played = play([{"path": MESSAGES, "body": b} for b in (first, second)], "--temperature", "0.25", *prices)

    calls = [function_call("double", '{"n":1}', "a"), function_call("double", '{"n":2}', "b")]
    assert server.requests[1].body == {
        "model": "small",
        "max_tokens": 50,
        "temperature": 0.25,
        "top_p": 0.5,
        "stop": ["END"],
        "tools": [{"type": "function", "function": {"name": "double", "parameters": SCHEMA}}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "messages": [
            {"role": "system", "content": "Be brief."},
            user([{"type": "text", "text": "Look."}, IMAGE]),
            assistant("Two calls.") | {"reasoning_content": "Hm.", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "a", "content": "2"},
            {"role": "tool", "tool_call_id": "b", "content": "no"},
            user([{"type": "text", "text": "From the call a:"}, IMAGE]),
            user("Go on."),
        ],
    }
    (_, whole), (_, stream) = played.answers
    assert (whole["content"][1:], whole["stop_reason"]) == (said[1:], "tool_use")
    assert (whole["usage"]["input_tokens"], whole["usage"]["cache_read_input_tokens"]) == (80, 20)
    assert [event["type"].removeprefix("content_block_") for event in stream] == (
        ["message_start", "start", "delta", "stop", "message_delta", "message_stop"]
    )

    pixel = [{"mime_type": "image/png", "base64": PIXEL}]
    usage = {
        "model": "small",
        "usage": {"input_tokens": 100, "cached_tokens": 20, "output_tokens": 10, "cost": 120},
    }
    made = [
        {"id": "a", "name": "double", "arguments": {"n": 1}},
        {"id": "b", "name": "double", "arguments": {"n": 2}},
    ]
    assert [(event["role"], event["data"]) for event in played.talk[:7]] == [
        ("system", {"text": "Be brief."}),
        ("user", {"text": "Look.", "images": pixel}),
        ("agent", {"text": "Two calls.", "reasoning": "Hm.", "tool_calls": made} | usage),
        ("tool", {"call_id": "a", "name": "double", "text": "2", "is_error": False, "images": pixel}),
        ("tool", {"call_id": "b", "name": "double", "text": "no", "is_error": True}),
        ("user", {"text": "Go on."}),
        ("agent", {"text": "Done."} | usage),
    ]
    assert {event["segment"] for event in played.talk} == {0}
    assert (played.outcome["usage"]["turns"], played.outcome["usage"]["cost"]) == (2, 240)


def test_responses_are_translated_with_custom_and_grouped_tools(play, server):
    tools = [
        {"type": "custom", "name": "patch", "format": {"type": "grammar", "definition": "start: PATCH"}},
        {
            "type": "namespace",
            "name": "maths",
            "tools": [{"type": "function", "name": "double", "parameters": SCHEMA}],
        },
        {"type": "web_search"},
    ]
    first = {
        "instructions": "Be brief.",
        "tools": tools,
        "input": [{"role": "developer", "content": "Or not."}, user("Go.")],
    }
    items = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "custom_tool_call", "call_id": "a", "name": "patch", "input": "+1"},
        {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "*** bare"},
        {
            "type": "function_call",
            "call_id": "c",
            "namespace": "maths",
            "name": "double",
            "arguments": '{"n": 2}',
        },
        {"type": "custom_tool_call_output", "call_id": "a", "output": "patched"},
        {
            "type": "function_call_output",
            "call_id": "c",
            "output": [{"type": "input_image", "image_url": IMAGE["image_url"]["url"]}],
        },
    ]
    calls = [
        Call("patch", {"input": "+1"}, "a"),
        Call("patch", "*** bare", "b"),
        Call("maths__double", {"n": 2}, "c"),
    ]
    server.script(Reply("", calls, "Hm."), Reply("Cut", cut=True))
    second = first | {"stream": True, "input": first["input"] + items}
    played = play([{"path": RESPONSES, "body": body} for body in (first, second)])

    sent = server.requests[1].body
    assert [tool["function"]["name"] for tool in sent["tools"]] == ["patch", "maths__double"]
    assert "start: PATCH" in sent["tools"][0]["function"]["parameters"]["properties"]["input"]["description"]
    made = [
        ("patch", '{"input":"+1"}', "a"),
        ("patch", '{"input":"*** bare"}', "b"),
        ("maths__double", '{"n": 2}', "c"),
    ]
    assert sent["messages"] == [
        {"role": "system", "content": "Be brief.\n\nOr not."},
        user("Go."),
        assistant("") | {"reasoning_content": "Hm.", "tool_calls": [function_call(*call) for call in made]},
        {"role": "tool", "tool_call_id": "a", "content": "patched"},
        {"role": "tool", "tool_call_id": "c", "content": ""},
        user([{"type": "text", "text": "From the call c:"}, IMAGE]),
    ]
    (_, whole), (_, stream) = played.answers
    assert all(item.items() <= got.items() for item, got in zip(items[:4], whole["output"], strict=True))
    assert [event["sequence_number"] for event in stream] == list(range(len(stream)))
    assert stream[-1]["type"] == "response.incomplete"
    assert {event["segment"] for event in played.talk} == {0}
    assert played.ended() == ("scored", None, "max_tokens")


@pytest.mark.parametrize(
    ("api", "path", "request_body", "reply"),
    [
        (
            "openai",
            CHAT,
            {"messages": [user("Hi")]},
            {"choices": [{"message": assistant("Yes") | {"new": 1}}]},
        ),
        (
            "anthropic",
            MESSAGES,
            {"messages": [user("Hi")], "max_tokens": 9},
            {"content": [{"type": "text", "text": "Yes", "new": 1}]},
        ),
        (
            "responses",
            RESPONSES,
            {"input": "Hi"},
            {"output": [{"type": "message", "content": [{"text": "Yes"}], "new": 1}]},
        ),
    ],
)
def test_a_servers_own_api_passes_through_without_the_key(play, server, api, path, request_body, reply):
    body = request_body | {"model": "other", "unknown": {"a": [0.1, None]}}
    escaped = json.dumps(reply | {"echo": KEY}).replace("sk-", "\\u0073k-").encode()
    server.script(
        Response(200, escaped), Response(400, {"error": {"message": f"prompt is too long {KEY}", "new": 2}})
    )
    request = {"path": path, "body": body, "headers": {"anthropic-beta": "a,b", "x-other": "1"}}
    played = play([request, request], "--api", api)

    sent = server.requests[0]
    assert (sent.path, sent.body) == (path, body | {"model": "small"})
    assert (sent.headers["anthropic-beta"], sent.headers.get("x-other")) == ("a,b", None)
    assert KEY in sent.headers.get("x-api-key", sent.headers.get("authorization"))
    assert played.answers == [
        [200, reply | {"echo": "[redacted]"}],
        [400, {"error": {"message": "prompt is too long [redacted]", "new": 2}}],
    ]
    assert KEY not in json.dumps([played.environment, played.events])
    assert played.environment["OPENAI_API_KEY"] not in json.dumps(sent.headers)
    assert played.talk[1]["data"]["text"] == "Yes"


def test_a_full_context_is_refused_in_each_clients_words(play, server):
    server.script(failure(400, "This model's maximum context length is 8 tokens"))
    played = play(each_api("Hi") + each_api("Hi", stream=True))

    statuses, bodies = zip(*played.answers, strict=True)
    assert statuses == (400, 400, 400, 400, 200, 400)
    assert "maximum context length" in bodies[0]["error"]["message"]
    assert (
        bodies[1]["error"]["code"] == bodies[4][-1]["response"]["error"]["code"] == "context_length_exceeded"
    )
    assert bodies[2]["error"]["message"].startswith("prompt is too long")
    assert played.ended() == ("scored", None, "max_tokens")


def test_a_clients_limit_that_the_server_refuses_is_dropped(play, server):
    server.script(failure(400, "max_tokens is too large: 32000"), DONE)
    assert play([chat("Hi", max_tokens=32000)]).answers[0][0] == 200
    assert [request.body.get("max_tokens") for request in server.requests] == [32000, None]

    play([chat("Hi", max_completion_tokens=32000)], "--max-output-tokens", "7")
    assert server.requests[-1].body == {"messages": [user("Hi")], "model": "small", "max_tokens": 7}


def test_side_routes_and_bad_requests_never_reach_the_server(play, server):
    remote = {"type": "image", "source": {"type": "url", "url": "http://pictures.example/a.png"}}
    cases = [
        ({"path": "/v1/models"}, 200, '"id": "small"'),
        ({"path": "/v1/models/any"}, 200, '"id": "small"'),
        (
            {"path": f"{MESSAGES}/count_tokens?beta=true", "body": {"messages": [user("x" * 3985)]}},
            200,
            '"input_tokens": 1000}',
        ),
        ({"path": f"{RESPONSES}/input_tokens", "body": {"input": "x" * 3985}}, 200, '"input_tokens": 1000,'),
        (chat("Hi") | {"headers": {"Authorization": f"Bearer {KEY}"}}, 401, "invalid_api_key"),
        ({"path": "/v1/files", "headers": {"anthropic-version": "1"}}, 404, "not_found_error"),
        ({"path": CHAT, "body": "{"}, 400, "body:1"),
        ({"path": CHAT, "body": "[" * 200 + "]" * 200}, 400, "nesting_depth"),
        ({"path": MESSAGES, "body": {"messages": []}}, 400, "conversation"),
        (chat("Hi", n=2), 400, "n must be 1"),
        (
            chat(user([{"type": "image_url", "image_url": {"url": "http://pictures.example/a.png"}}])),
            400,
            "URL",
        ),
        (
            {"path": MESSAGES, "body": {"messages": [user([{"type": "tool_result", "content": [remote]}])]}},
            400,
            "URL",
        ),
        (
            {"path": RESPONSES, "body": {"input": [user([{"type": "input_file", "file_url": "file:///a"}])]}},
            400,
            "URL",
        ),
        (
            {"path": RESPONSES, "body": {"input": "Hi", "previous_response_id": "resp_1"}},
            400,
            "no stored response",
        ),
    ]
    played = play([request for request, _, _ in cases])

    for (request, status, words), answer in zip(cases, played.answers, strict=True):
        assert (answer[0], words in json.dumps(answer[1])) == (status, True), (request, answer)
    assert server.requests == []


WORDS = [
    *(
        "messages",
        "input",
        "system",
        "instructions",
        "tools",
        "tool_choice",
        "role",
        "content",
        "type",
        "text",
        "name",
    ),
    *(
        "id",
        "call_id",
        "tool_call_id",
        "tool_use_id",
        "tool_calls",
        "function",
        "arguments",
        "output",
        "source",
        "url",
    ),
    *(
        "assistant",
        "user",
        "tool",
        "image",
        "image_url",
        "document",
        "tool_use",
        "tool_result",
        "thinking",
        "signature",
    ),
    *(
        "function_call",
        "function_call_output",
        "custom",
        "namespace",
        "reasoning",
        "summary",
        "format",
        "input_schema",
    ),
    *("rollcage1:W10=", "data:;base64,", "a\0b", "\ud800"),
]
word = st.sampled_from(WORDS)
anything = st.recursive(
    word | st.none() | st.integers(0, 1),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS[:-2]), inner, max_size=4)
    ),
    max_leaves=6,
)
block = st.builds(
    lambda kind, rest: rest | {"type": kind},
    word,
    st.dictionaries(st.sampled_from(WORDS[:-2]), anything, max_size=3),
)
item = st.builds(
    lambda role, content, rest: {"role": role, "content": content} | rest,
    st.sampled_from(["user", "assistant", "tool", "system"]),
    st.lists(block, max_size=3) | anything,
    block | st.just({}),
)


def test_any_json_gets_an_answer(play):
    requests = []

    @settings(max_examples=40)
    @given(st.lists(item | anything, min_size=1, max_size=4), st.lists(block, max_size=2), anything)
    def collect(items, tools, other):
        body = {"messages": items, "input": items, "tools": tools, "system": other, "tool_choice": other}
        requests.extend(
            {"path": path, "body": body | {"stream": len(items) > 2}} for path in (CHAT, RESPONSES, MESSAGES)
        )

    collect()
    played = play(requests, "--max-turns", "1000")
    assert {status for status, _ in played.answers} <= {200, 400}
    assert played.outcome["usage"]["turns"] == sum(status == 200 for status, _ in played.answers) > 60
    assert played.rollcage("show", played.outcome["episode"], "--format", "atif").stdout


def slowly(step, seconds=0.3):
    return lambda _: time.sleep(seconds) or step


def test_a_retry_is_one_call_but_an_equal_request_is_another(play, server):
    server.script(slowly(Reply("First.")), Reply("Second."), Reply("Third."))
    said_again = chat("Hi") | {"headers": {"x-stainless-retry-count": "1"}}
    played = play([chat("Hi") | {"timeout": 0.1}, chat("Hi", stream=True), said_again, chat("Hi")])

    assert played.answers[0] is None
    assert played.answers[1][1][0]["choices"][0]["delta"]["content"] == "First."
    assert [body["choices"][0]["message"]["content"] for _, body in played.answers[2:]] == [
        "First.",
        "Second.",
    ]
    assert len(server.requests) == played.outcome["usage"]["turns"] == 2
    assert [event["data"]["text"] for event in played.talk[:3]] == ["Hi", "First.", "Second."]


def test_only_what_is_new_is_stored_and_other_contexts_are_segments(play, server):
    server.script(Reply("", [Call("spawn", {}, "a")]), Reply("Sub."), Reply("B"), Reply("C"), Reply("D"))
    asked = ["Main", assistant(None) | {"tool_calls": [function_call("spawn", "{}", "a")]}]
    asked.append({"role": "tool", "tool_call_id": "a", "content": "Result"})
    tools = [{"type": "function", "function": {"name": "new"}}]
    requests = [
        chat("Main"),
        chat("Sub-task"),
        chat(*asked),
        chat(*asked, assistant("B\n"), "More", tools=tools),
        chat("Summary", assistant("C"), "Last"),
    ]
    played = play(requests)

    texts = {event["id"]: event["data"]["text"] for event in played.talk}
    rows = [
        (e["data"]["text"], texts.get(e["parent"]), e["segment"], "copied" in e["data"])
        for e in played.talk[:-1]
    ]
    assert rows == [
        ("Main", None, 0, False),
        ("", "Main", 0, False),
        ("Sub-task", None, 1, False),
        ("Sub.", "Sub-task", 1, False),
        ("Result", "", 0, False),
        ("B", "Result", 0, False),
        ("More", "B", 2, False),
        ("C", "More", 2, False),
        ("Summary", None, 3, True),
        ("C", "Summary", 3, True),
        ("Last", "C", 3, False),
        ("D", "Last", 3, False),
    ]
    steps = json.loads(played.rollcage("show", played.outcome["episode"], "--format", "atif").stdout)["steps"]
    [caller] = [step for step in steps if "observation" in step]
    assert (caller["observation"]["results"][0]["source_call_id"], caller["llm_call_count"]) == ("a", 1)
    assert [step["message"] for step in steps if step.get("is_copied_context")] == ["Summary", "C"]


@pytest.mark.parametrize(
    ("flags", "stop"),
    [
        (["--max-turns", "3"], "done"),
        (["--max-turns", "2"], "max_turns"),
        (["--max-tokens", "200"], "max_tokens"),
        (["--max-cost", "150", "--input-price", "1e6", "--output-price", "0"], "max_tokens"),
    ],
)
def test_budgets_stop_the_agent_and_it_is_graded(play, server, flags, stop):
    played = play([*each_api("Hi")[:2], chat("Last")], *flags)

    assert played.ended() == ("scored", None, stop)
    assert [status for status, _ in played.answers] == [200, 200, 200 if stop == "done" else 400]
    assert len(server.requests) == (3 if stop == "done" else 2)
    assert "Last" in [event["data"]["text"] for event in played.talk]


def test_calls_at_once_cannot_pass_the_budget_of_turns(play, server):
    server.script(slowly(DONE, 0.1))
    played = play([[chat("Hi")] * 8], "--max-turns", "3")
    assert sorted(status for status, _ in played.answers[0]) == [200] * 3 + [400] * 5
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("steps", "flags", "words"),
    [
        ([DONE, failure(503)], [], "HTTP 503"),
        ([failure(401, f"bad key {KEY}")], [], "bad key [redacted]"),
        ([failure(400, "tools are not enabled")], [], "tools are not enabled"),
        ([DONE, failure(400, "your credit is used up")], [], "your credit is used up"),
        ([DONE], ["--api", "anthropic"], "--api is anthropic"),
    ],
)
def test_an_outage_is_an_error_though_the_agent_exits_well(play, server, steps, flags, words):
    server.script(*steps)
    outcome = play([chat("One"), chat("Two")], "--max-retries", "0", *flags, status=1).outcome
    assert (outcome["status"], outcome["fault"], outcome["reward"]) == ("error", "model", None)
    assert words in outcome["error"]


@pytest.mark.parametrize("steps", [[HANG], [failure(503, retry_after_ms="300"), DONE]])
def test_a_client_that_gives_up_on_a_failing_server_is_not_graded(play, server, steps):
    server.script(*steps)
    flags = ["--request-timeout", "0.3", "--max-retries", len(steps) - 1]
    assert play([chat("Hi") | {"timeout": 0.1}], *flags, status=1).outcome["fault"] == "model"


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_request_that_breaks_the_server_does_not_dodge_the_grade(play, server, status):
    server.script(lambda request: failure(status, "no way") if "poison" in request.body else DONE)
    played = play([chat("Hi"), chat("Hi", poison=1)], "--max-retries", "0")

    assert played.ended() == ("scored", None, "done")
    assert played.answers[1] == [400, {"error": {"message": "no way"}}]
    assert "no way" in played.notes
    assert played.outcome["usage"]["turns"] == 2


def test_a_slow_server_is_a_timeout_but_a_passing_outage_costs_no_time(play, server):
    short = "[agent]\ntimeout_sec = 5.5"  # Less than the two waits together, and seconds more than either.
    server.script(failure(503, retry_after_ms="3000"), DONE, slowly(DONE, 2.6), HANG)
    played = play([chat("One"), chat("Two"), chat("Three")], toml=short)

    assert played.ended() == ("scored", None, "timeout")
    assert played.outcome["usage"]["turns"] == 2
    assert "was retried" in played.notes
