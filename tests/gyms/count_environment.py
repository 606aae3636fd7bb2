"""A HUD environment, as its authors write one. Its tool is an MCP server beside it."""

import asyncio

from fastmcp import FastMCP
from hud import Environment
from hud.capabilities import Capability

env = Environment("count", capabilities=[Capability.mcp(url="http://127.0.0.1:8040/mcp")])
tools = FastMCP("tools")
background = []


@tools.tool
def count(word: str) -> int:
    return len(word)


@env.initialize
async def start_tools():
    background.append(asyncio.create_task(tools.run_http_async(port=8040, show_banner=False)))
    for _ in range(3000):
        try:
            return (await asyncio.open_connection("127.0.0.1", 8040))[1].close()
        except OSError:
            await asyncio.sleep(0.02)


@env.template()
async def letters(word: str):
    answer = yield word
    yield float(answer == str(len(word)))
