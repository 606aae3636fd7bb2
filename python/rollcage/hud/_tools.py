"""An MCP server on loopback, for the tools of whichever episode is under way."""

from __future__ import annotations

import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response

from .._results import Json
from .._run_results import ToolResult


def _write_result(result: ToolResult) -> types.CallToolResult:
    content: list[Any] = [types.TextContent(type="text", text=result.text)]
    for image in result.images:
        content.append(types.ImageContent(type="image", data=image["base64"], mimeType=image["mime_type"]))
    return types.CallToolResult(content=content, isError=result.is_error)


@contextlib.asynccontextmanager
async def serve_tools(
    list_tools: Callable[[], list[Json]], call_tool: Callable[[str, Json], Awaitable[ToolResult]]
) -> AsyncIterator[str]:
    """Gives its URL. What `call_tool` raises is shown as the call's failure."""

    async def on_list() -> list[types.Tool]:
        return [
            types.Tool(name=tool["name"], description=tool["description"], inputSchema=tool["parameters"])
            for tool in list_tools()
        ]

    async def on_call(name: str, arguments: Json) -> types.CallToolResult:
        return _write_result(await call_tool(name, arguments))

    async def app(scope: Any, receive: Any, send: Any) -> None:
        is_ours = secrets.compare_digest(scope["raw_path"], path.encode()) and scope["method"] == "POST"
        await (sessions.handle_request if is_ours else Response(status_code=405))(scope, receive, send)

    tools: Any = Server("rollcage")
    tools.list_tools()(on_list)
    # The episode checks the arguments, so that a bad call is in its trajectory too.
    tools.call_tool(validate_input=False)(on_call)
    sessions = StreamableHTTPSessionManager(tools, json_response=True, stateless=True)
    path = f"/{secrets.token_hex(16)}/mcp"
    config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=0)
    config.load()
    # Its serve() would take over the program's signals.
    web = uvicorn.Server(config)
    web.lifespan = config.lifespan_class(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with sessions.run():
            await web.startup([listener])
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
            finally:
                await web.shutdown()
