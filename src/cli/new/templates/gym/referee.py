"""An MCP server that plays one episode of an environment. Rollcage starts it in a sandbox.

Its journal has the seed and each step. The task's grader reads it, and a fork of the episode replays it.
"""

from __future__ import annotations

import json
import math
import os
import signal
import sys
import traceback
import zlib
from pathlib import Path
from typing import Any

from games import GemGame, GymnasiumGame, InvalidActionError, Json, text_block

SETTINGS = json.loads(os.environ["ROLLCAGE_SETTINGS"])
JOURNAL = Path(os.environ["ROLLCAGE_DATA"], "journal.jsonl")


class OutOfTime(BaseException):
    """No `except Exception` of the environment's stops it."""


def run_out_of_time(*_: object) -> None:
    raise OutOfTime(f"a step took more than {SETTINGS['step_seconds']} s of processor time")


def make_game() -> GemGame | GymnasiumGame:
    game = GemGame if SETTINGS["library"] == "gem" else GymnasiumGame
    return game(SETTINGS["id"], SETTINGS["options"])


def take_step(game: GemGame | GymnasiumGame, action: Any) -> tuple[list[Json], Json]:
    signal.setitimer(signal.ITIMER_PROF, SETTINGS["step_seconds"])
    try:
        content, reward, terminated, truncated = game.step(action)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if not math.isfinite(float(reward)):
        raise ValueError(f"a step's reward was {reward}")
    return content, {"reward": float(reward), "terminated": bool(terminated), "truncated": bool(truncated)}


def play_at_random(seed: int, steps: int) -> None:
    game = make_game()
    game.reset(seed)
    for _ in range(steps):
        _, ruling = take_step(game, game.sample())
        if ruling["terminated"] or ruling["truncated"]:
            game.reset(seed)


class Referee:
    def __init__(self) -> None:
        self.game = make_game()
        self.entries: list[Json] = []
        self.shown: list[Json] = []
        self.has_ended = False

    def note(self, entry: Json) -> None:
        self.entries.append(entry | {"checksum": zlib.crc32(json.dumps(self.shown).encode())})

    def reset(self, seed: int) -> None:
        self.shown = self.game.reset(seed)
        self.note({"seed": str(seed)})

    def step(self, action: Any) -> Json:
        if self.has_ended:
            return {"content": [text_block("the episode has ended")], "isError": True}
        try:
            self.shown, ruling = take_step(self.game, self.game.read_action(action))
        except InvalidActionError as error:
            return {"content": [text_block(str(error))], "isError": True}
        except (Exception, OutOfTime) as error:
            return self.judge_failure(error)
        self.has_ended = ruling["terminated"] or ruling["truncated"]
        self.note({"action": json.dumps(action), **ruling})
        return {"content": self.shown, "_meta": {f"rollcage/{name}": value for name, value in ruling.items()}}

    def judge_failure(self, error: BaseException) -> Json:
        """If random play fails too, this server ends, and the episode has no reward. If not, the action is
        to blame: the episode ends and keeps its rewards, since an error would be a way around low ones."""
        traceback.print_exc()
        play_at_random(int(self.entries[0]["seed"]), len(self.entries))
        self.has_ended = True
        self.note({"broken": True})
        text = f"the action broke the environment ({type(error).__name__})"
        return {"content": [text_block(text)], "isError": True, "_meta": {"rollcage/terminated": True}}

    def replay(self, entries: list[Json]) -> None:
        for entry in entries:
            if "seed" in entry:
                self.reset(int(entry["seed"]))
            elif "action" in entry:
                self.step(json.loads(entry["action"]))
            else:
                self.has_ended = True
                self.note(entry)
        if self.entries != entries:
            sys.exit(
                "this episode cannot be copied: the same seed and actions did not lead to the same state"
            )

    def call(self, request: Json) -> Json:
        known = len(self.entries)
        if not self.entries:
            self.reset(int(request["_meta"]["rollcage/seed"]))
        if request["name"] == "step":
            result = self.step(request["arguments"].get("action"))
        else:
            result = {"content": [text_block(self.game.rules + self.shown[0]["text"]), *self.shown[1:]]}
        with JOURNAL.open("a") as journal:
            journal.writelines(json.dumps(entry) + "\n" for entry in self.entries[known:])
        return result

    def list_tools(self) -> Json:
        action = {"type": "object", "properties": {"action": self.game.schema}, "required": ["action"]}
        step = {"name": "step", "description": "Takes an action, and gives the next observation."}
        observe = {
            "name": "observe",
            "description": "Gives the rules and the last observation, with its images.",
        }
        nothing = {"type": "object", "properties": {}}
        return {"tools": [step | {"inputSchema": action}, observe | {"inputSchema": nothing}]}

    def answer(self, method: str, parameters: Json) -> Json:
        if method == "initialize":
            server = {"name": "referee", "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}
        if method == "tools/list":
            return self.list_tools()
        return self.call(parameters) if method == "tools/call" else {}


def main() -> None:
    # What the environment prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    signal.signal(signal.SIGPROF, run_out_of_time)
    referee = Referee()
    if JOURNAL.exists():
        referee.replay([json.loads(line) for line in JOURNAL.read_text().splitlines()])
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message and "method" in message:
            result = referee.answer(message["method"], message.get("params", {}))
            print(
                json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}),
                file=answers,
                flush=True,
            )


if __name__ == "__main__":
    main()
