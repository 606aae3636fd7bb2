"""Compares exported samples with what the stand-in model saw and sampled."""

import base64
import json
import struct
import zlib

from support.model_server import KEY
from support.program import PROJECT, json_lines
from support.tasks import PASS, write_task
from support.tokenizer import logprob

CLIENT = f"command:{PROJECT}/tests/agents/client/agent.toml"


def export(rollcage, *arguments):
    return json_lines(rollcage("export", "jsonl", *arguments).stdout)


def images_in(request):
    contents = [message.get("content") for message in request.body["messages"]]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    return [part["image_url"]["url"].partition(",")[2] for part in parts if "image_url" in part]


def assert_exact(samples, requests):
    """Each request is one turn, with its very context and images, and nothing else is trained on."""
    turns = []
    for sample in samples:
        ids = sample["token_ids"]
        trained = {at for turn in sample["turns"] for at in range(turn["start"], turn["end"])}
        assert sample["loss_mask"] == [int(at in trained) for at in range(len(ids))]
        assert sample["logprobs"] == [logprob(id, at) if at in trained else 0 for at, id in enumerate(ids)]
        assert sample["turns"][-1]["end"] == len(ids)
        assert all(image["turn"] < len(sample["turns"]) for image in sample["images"])
        for index, turn in enumerate(sample["turns"]):
            seen = [image["base64"] for image in sample["images"] if image["turn"] <= index]
            turns.append((ids[: turn["start"]], ids[turn["start"] : turn["end"]], seen))
    assert sorted(turns) == sorted((*request.ids, images_in(request)) for request in requests)


def picture(shade):
    """A PNG of one grey pixel, in base64."""

    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes([0, shade])))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")).decode()


def shows(*shades):
    """A user's message with a picture of each shade."""
    urls = [f"data:image/png;base64,{picture(shade)}" for shade in shades]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": "user", "content": [{"type": "text", "text": "Look."}, *images]}


def chat(*messages, **more):
    return {"path": "/v1/chat/completions", "body": {"messages": messages, **more}}


def send(rollcage, server, requests):
    """Runs a program that sends the proxy these requests, with --tokens. Returns the outcome."""
    files = {"instruction.md": json.dumps(requests)}
    task = write_task(rollcage.folder / "sender", test=f"cat answers.json; {PASS}", files=files)
    flags = [
        "--agent",
        CLIENT,
        "--model",
        "small",
        "--base-url",
        server.url,
        "--max-turns",
        len(requests) + 1,
    ]
    return rollcage.run_one(task, *flags, "--tokens", env={"OPENAI_API_KEY": KEY})
