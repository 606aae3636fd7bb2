"""Holds the package in its sandbox, and plays one episode when the agent calls.

The rubric runs here too, so it outlasts the agent, and its verdict never passes through the model's sandbox.
"""

import asyncio
import json
import math
import traceback
from typing import Any

from links import HOST_PORT, VERDICT_SOCKET, Reader, Writer
from package import HOME, Package, Play, UnusableError, open_package

EPISODE = HOME / "episode"
UNPLAYED = "the package's harness did not run; only the agent `hub` plays this task"


class Host:
    def __init__(self, package: Package) -> None:
        self.package = package
        self.episode: asyncio.Task[str] | None = None

    async def score(self, play: Play) -> str:
        """Writes the reward file, or else returns why there is none."""
        try:
            row = json.loads((EPISODE / "row.json").read_text())
            reward, notes = await self.package.play(row, play)
            if not math.isfinite(reward):
                raise UnusableError(f"the rubric gave {reward}")
            verdict: dict[str, Any] = notes | {"reward": reward}
            (EPISODE / "reward.json").write_text(json.dumps(verdict, default=str))
        except UnusableError as error:
            return str(error)
        except Exception:
            return traceback.format_exc(limit=-3)
        finally:
            play.turns_over.set()
        return ""

    async def meet_agent(self, reader: Reader, writer: Writer) -> None:
        # The first caller comes before the model has acted. Any later one may be the model's.
        if not self.episode:
            play = Play(**json.loads(await reader.readline()))
            self.episode = asyncio.create_task(self.score(play))
            leaving = asyncio.create_task(reader.read(1))
            leaving.add_done_callback(lambda _: play.agent_left.set())
            await play.turns_over.wait()
            writer.write(json.dumps({"crash": play.crash}).encode() + b"\n")
        writer.close()

    async def tell_verdict(self, _: Reader, writer: Writer) -> None:
        problem = await self.episode if self.episode else UNPLAYED
        writer.write(json.dumps({"problem": problem}).encode() + b"\n")
        writer.close()

    async def serve(self) -> None:
        EPISODE.mkdir(exist_ok=True)
        await asyncio.start_unix_server(self.tell_verdict, VERDICT_SOCKET)
        server = await asyncio.start_server(self.meet_agent, "0.0.0.0", HOST_PORT, limit=1 << 24)
        (EPISODE / "ready").touch()
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(Host(open_package()).serve())
