"""A model server that only waits. It runs in a thread of the benchmark, on an event loop of its own."""

import asyncio
import json
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

COMMANDS = ["mkdir -p /app; cd /app", "echo 1 > draft; ls", "mv draft reward"]
TURNS = len(COMMANDS) + 1
PROMPT_IDS = 200
IDS_PER_MESSAGE = 50


def completion(turn: int, length: int) -> bytes:
    """A whole response, with ids as vLLM gives them. Each message has `length` of them."""
    message: dict[str, Any] = {"role": "assistant", "content": "Done."}
    if turn < len(COMMANDS):
        function = {"name": "bash", "arguments": json.dumps({"command": COMMANDS[turn]})}
        message |= {
            "content": None,
            "tool_calls": [{"id": f"c{turn}", "type": "function", "function": function}],
        }
    seen = PROMPT_IDS + 2 * length * turn
    ids = list(range(seen, seen + length))
    logprobs = {"content": [{"token": f"token_id:{i}", "logprob": -1 / i} for i in ids]}
    choice = {"message": message, "finish_reason": "stop", "token_ids": ids, "logprobs": logprobs}
    usage = {"prompt_tokens": seen, "completion_tokens": length}
    body = json.dumps({"choices": [choice], "prompt_token_ids": list(range(seen)), "usage": usage}).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


class Model:
    """Its latencies are lognormal with a sigma of 1. It answers nothing until `crowd` calls are waiting."""

    def __init__(self, median: float, crowd: int, length: int) -> None:
        self.url = ""
        self.calls: list[tuple[float, float]] = []  # When each began, and the seconds that it was given.
        self.gathered = threading.Event()
        self.release = threading.Event()
        self._median, self._crowd = median, crowd
        self._dice = random.Random(1)
        self._replies = [completion(turn, length) for turn in range(TURNS)]
        self._waiting = 0

    async def _await_crowd(self) -> None:
        self._waiting += 1
        if self._waiting == self._crowd:
            self.gathered.set()
        while self._crowd and not self.release.is_set():
            await asyncio.sleep(1)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                await self._await_crowd()
                seconds = self._median * self._dice.lognormvariate(0, 1)
                self.calls.append((time.perf_counter(), seconds))
                await asyncio.sleep(seconds)
                writer.write(self._replies[body.count(b'"role":"assistant"')])
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            writer.close()


@contextmanager
def scripted_model(median: float, crowd: int = 0, length: int = IDS_PER_MESSAGE) -> Iterator[Model]:
    model = Model(median, crowd, length)
    listening, stopping = threading.Event(), threading.Event()

    async def main() -> None:
        server = await asyncio.start_server(model.serve, "127.0.0.1", 0, backlog=8192)
        model.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        listening.set()
        await asyncio.to_thread(stopping.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(main(),))
    thread.start()
    listening.wait()
    try:
        yield model
    finally:
        stopping.set()
        thread.join()
