"""The agent `hub`: lends the model proxy to the package, until that has made its last call."""

import asyncio
import json
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

from links import HOST_PORT, publish


async def main() -> str | None:
    system_prompt = Path(os.environ["ROLLCAGE_SYSTEM_PROMPT_FILE"])
    play = {
        "model": os.environ["ROLLCAGE_MODEL"],
        "port": publish(urlsplit(os.environ["OPENAI_BASE_URL"]).port or 80),
        "key": os.environ["OPENAI_API_KEY"],
        "system_prompt": system_prompt.read_text(encoding="utf-8") if system_prompt.exists() else "",
    }
    reader, writer = await asyncio.open_connection("package", HOST_PORT)
    writer.write(json.dumps(play).encode() + b"\n")
    # If the package has died, grading will say so.
    crash: str | None = json.loads(await reader.readline() or "{}").get("crash")
    return crash


if __name__ == "__main__":
    sys.stdin.buffer.read()  # The package has the prompt already.
    sys.exit(asyncio.run(main()))
