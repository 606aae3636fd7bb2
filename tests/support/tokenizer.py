"""A made-up tokenizer and chat template, with which the stand-in model reports ids as real servers do."""

import json
import re
import struct
from dataclasses import dataclass

# Ids 0 to 255 are bytes. The longest entry wins, so the tokenizer prefers `hello` to `he`, `llo`.
WORDS = ["<system>", "<user>", "<assistant>", "<tool>", "<end>", "<think>", "</think>", "<call>", "<image>"]
WORDS += ["hello", "he", "llo"]
IDS = {word: 100_000 + index for index, word in enumerate(WORDS)}
PATTERN = re.compile("(" + "|".join(sorted(WORDS, key=len, reverse=True)) + ")")


def encode(text):
    parts = PATTERN.split(text)
    return [id for part in parts for id in ([IDS[part]] if part in IDS else part.encode(errors="replace"))]


def decode(ids):
    return b"".join(bytes([id]) if id < 256 else WORDS[id - 100_000].encode() for id in ids).decode()


def logprob(id, position):
    """It fits 32 bits, as a server's does. `position` counts from the start of the prompt."""
    return struct.unpack("f", struct.pack("f", -0.01 - (id * 31 + position) % 97 / 10))[0]


def render_content(content):
    if isinstance(content, list):
        return "".join("<image>" if "image_url" in part else part["text"] for part in content)
    return content or ""


def render_body(message, with_reasoning=True):
    """All of a message but its role. Every image is the same one token."""
    reasoning = message.get("reasoning_content") if with_reasoning else None
    text = f"<think>{reasoning}</think>" if reasoning else ""
    text += render_content(message.get("content"))
    for call in message.get("tool_calls") or []:
        text += f"<call>{call['function']['name']} {render_arguments(call['function']['arguments'])}"
    return text + "<end>"


def render_arguments(text):
    try:
        return json.dumps(json.loads(text))
    except ValueError:
        return text


@dataclass
class Tokens:
    """Set a ModelServer's `tokens` to one, and it answers Chat Completions that ask for ids."""

    server: str = "vllm"  # Or "sglang".
    drops_reasoning: bool = False  # From every earlier message, so that no turn extends the last.

    def prompt(self, request):
        names = " ".join(tool["function"]["name"] for tool in request.get("tools", []))
        turns = (f"<{m['role']}>{render_body(m, not self.drops_reasoning)}" for m in request["messages"])
        return encode(f"<system>{names}<end>{''.join(turns)}<assistant>")

    def add(self, request, body, pieces=None):
        """Adds to a completion what the request asks for. Returns the prompt's ids and the sampled ones."""
        choice = body["choices"][0]
        prompt, text = self.prompt(request), render_body(choice["message"])
        before, found, after = text.partition("".join(pieces)) if pieces else (text, "", "")
        sampled = [id for piece in [before, *(pieces if found else []), after] for id in encode(piece)]
        if self.server == "vllm" and request.get("include_reasoning") is False:
            return prompt, sampled
        if request.get("logprobs"):
            entries = [
                {"token": "", "bytes": [], "logprob": logprob(id, position), "top_logprobs": []}
                for position, id in enumerate(sampled, len(prompt))
            ]
            choice["logprobs"] = {"content": entries}
        if request.get("return_token_ids") and self.server == "vllm":
            body["prompt_token_ids"], choice["token_ids"] = prompt, sampled
        elif request.get("return_token_ids"):
            choice["prompt_token_ids"], choice["response_token_ids"] = prompt, sampled
        return prompt, sampled
