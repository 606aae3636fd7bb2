"""A scripted stand-in for a model, served on loopback through Chat Completions, Messages and Responses."""

import json
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

KEY = "sk-made-up-0123456789"


@dataclass
class Call:
    """A tool call. Arguments that are a string are sent as they are."""

    name: str
    arguments: object
    id: str | None = None


@dataclass
class Reply:
    """A model's message, in whichever API it is asked for."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    reasoning: str = ""
    cut: bool = False
    tokens: tuple[int, int, int] | None = (100, 20, 10)  # Input, the cached part of that, and output.
    pieces: list[str] | None = None  # With a server's `tokens`: how a part of the text was sampled.
    aborted: bool = False  # In Chat Completions, as when the server's weights are updated.


@dataclass
class Response:
    """Any HTTP response. A body that is not bytes is sent as JSON."""

    status: int
    body: object = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict[str, str]  # With names in lower case.
    body: dict
    port: int  # The client's, which tells connections apart.
    ids: tuple[list[int], list[int]] | None = (
        None  # With a server's `tokens`: the prompt's, and those sampled.
    )


HANG = "keep the connection and never answer"
DROP = "close the connection without an answer"


def run(command, **arguments):
    """A reply with one bash call."""
    return Reply(calls=[Call("bash", {"command": command, **arguments})])


def failure(status, message="try later", **headers):
    names = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(status, {"error": {"message": message}}, names)


def call_ids(reply, number):
    return [f"id{number}_{i}" if call.id is None else call.id for i, call in enumerate(reply.calls)]


def chat_completion(reply, number):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    for call, name in zip(reply.calls, call_ids(reply, number), strict=True):
        arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        function = {"name": call.name, "arguments": arguments}
        message.setdefault("tool_calls", []).append({"id": name, "type": "function", "function": function})
    end = "abort" if reply.aborted else "length" if reply.cut else "tool_calls" if reply.calls else "stop"
    body = {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": end}]}
    body |= {"id": f"reply{number}", "created": 0, "model": "small"}
    if reply.tokens:
        given, cached, output = reply.tokens
        body["usage"] = {
            "prompt_tokens": given,
            "completion_tokens": output,
            "total_tokens": given + output,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
    return body


def anthropic_message(reply, number):
    blocks = []
    if reply.reasoning:
        blocks.append({"type": "thinking", "thinking": reply.reasoning, "signature": f"signed{number}"})
    if reply.text:
        blocks.append({"type": "text", "text": reply.text})
    for call, name in zip(reply.calls, call_ids(reply, number), strict=True):
        blocks.append({"type": "tool_use", "id": name, "name": call.name, "input": call.arguments})
    end = "max_tokens" if reply.cut else "tool_use" if reply.calls else "end_turn"
    body = {"type": "message", "role": "assistant", "content": blocks, "stop_reason": end}
    if reply.tokens:
        given, cached, output = reply.tokens
        body["usage"] = {
            "input_tokens": given - cached,
            "cache_read_input_tokens": cached,
            "output_tokens": output,
        }
    return body


def openai_response(reply, number):
    output = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.append(
            {
                "type": "reasoning",
                "id": f"rs_{number}",
                "summary": summary,
                "encrypted_content": f"sealed{number}",
            }
        )
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
    for call, name in zip(reply.calls, call_ids(reply, number), strict=True):
        arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        output.append({"type": "function_call", "call_id": name, "name": call.name, "arguments": arguments})
    body = {"id": f"resp_{number}", "object": "response", "status": "completed", "output": output}
    if reply.cut:
        body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if reply.tokens:
        given, cached, written = reply.tokens
        body["usage"] = {
            "input_tokens": given,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": written,
            "total_tokens": given + written,
        }
    return body


FORMATS = {
    "/v1/chat/completions": chat_completion,
    "/v1/messages": anthropic_message,
    "/v1/responses": openai_response,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, body, self.client_address[1])
        number, step = self.server.next_step(request)
        if step is HANG:
            self.server.closing.wait()
        if step in (HANG, DROP) or self.server.closing.is_set():
            self.close_connection = True
            return
        if isinstance(step, Reply):
            render = FORMATS.get(urlsplit(self.path).path)
            reply = step
            step = Response(200, render(reply, number)) if render else failure(404, "no such path")
            if self.server.tokens and render is chat_completion:
                request.ids = self.server.tokens.add(body, step.body, reply.pieces)
        self.respond(step)

    def respond(self, response):
        content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in (response.headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    """Use it in a `with`. `tls` is a server's SSLContext."""

    request_queue_size = 128

    def __init__(self, tls=None, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.steps = [Reply("Done.")]
        self.tokens = None  # A support.tokenizer.Tokens makes it report ids, as vLLM or SGLang does.
        self.requests = []
        self.lock = threading.Lock()
        self.asked = threading.Event()
        self.closing = threading.Event()

    def handle_error(self, request, client_address):
        """A client may leave before its answer."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def script(self, *steps):
        """Each is a Reply, a Response, HANG, DROP, or a function from a Request to one. The last repeats."""
        self.steps = list(steps)

    def next_step(self, request):
        with self.lock:
            number = len(self.requests)
            self.requests.append(request)
        self.asked.set()
        step = self.steps[min(number, len(self.steps) - 1)]
        return number, step(request) if callable(step) else step

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
