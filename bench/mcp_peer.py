"""The tools of bench/desk on the official Python MCP SDK: python mcp_peer.py SOCKET MODE DATABASE...

Every setting is the fast one: plain JSON answers, no structured output or middleware, uvloop and httptools,
no access log, and SQLite in memory on the loop's own thread.

MODE is "session" or "stateless"; "older" for version 1; or "bare" for the low-level server, which declares no
tools and checks no arguments.
"""

import json
import sqlite3
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import uvicorn

Tools = dict[str, Callable[..., Awaitable[str]]]


def open_app(path: Path) -> Tools:
    database = sqlite3.connect(":memory:")
    database.deserialize(path.read_bytes())
    database.execute("PRAGMA foreign_keys = ON")
    database.row_factory = sqlite3.Row

    async def get(id: int) -> str:
        return json.dumps(dict(database.execute("SELECT * FROM tickets WHERE id = ?", (id,)).fetchone()))

    async def list_queue(queue: str) -> str:
        sql = "SELECT id, subject, status FROM tickets WHERE queue = ? ORDER BY id DESC LIMIT 10"
        return json.dumps([dict(row) for row in database.execute(sql, (queue,))])

    async def reply(id: int, body: str, status: Literal["open", "pending", "solved"]) -> str:
        with database:
            if database.execute("UPDATE tickets SET status = ? WHERE id = ?", (status, id)).rowcount == 0:
                raise LookupError("no such ticket")
            added = database.execute("INSERT INTO comments (ticket, body) VALUES (?, ?)", (id, body))
        return json.dumps({"comment": added.lastrowid})

    return {f"{path.stem}_get": get, f"{path.stem}_list": list_queue, f"{path.stem}_reply": reply}


def declare(server: Any, tools: Tools) -> None:
    for name, function in tools.items():
        server.add_tool(function, name=name, structured_output=False)


def older_server(tools: Tools) -> Any:
    server = import_module("mcp.server.fastmcp").FastMCP("desks", log_level="ERROR", json_response=True)
    declare(server, tools)
    return server.streamable_http_app()


def tool_server(tools: Tools, stateless: bool) -> Any:
    server = import_module("mcp.server.mcpserver").MCPServer("desks", log_level="ERROR")
    declare(server, tools)
    server.middleware.clear()
    return server.streamable_http_app(json_response=True, stateless_http=stateless)


def bare_server(tools: Tools) -> Any:
    types = import_module("mcp_types")

    async def call_tool(_: object, request: Any) -> Any:
        text = await tools[request.name](**request.arguments)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)])

    server = import_module("mcp.server.lowlevel").Server("desks", on_call_tool=call_tool)
    server.middleware.clear()
    return server.streamable_http_app(json_response=True, stateless_http=True)


def main() -> None:
    socket, mode, *paths = sys.argv[1:]
    tools = {name: function for path in paths for name, function in open_app(Path(path)).items()}
    if mode in ("session", "stateless"):
        app = tool_server(tools, mode == "stateless")
    else:
        app = bare_server(tools) if mode == "bare" else older_server(tools)
    uvicorn.run(app, fd=int(socket), loop="uvloop", http="httptools", log_level="error", access_log=False)


if __name__ == "__main__":
    main()
