"""The routes of Vercel's sandbox API that the provider causes, in the shapes that Vercel's SDK accepts."""

import asyncio
import contextlib
import io
import tarfile

from aiohttp import WSMsgType, web

import rollcage

TOKEN = "made-up"
USER = "nobody"  # Files and commands are not root's, unless they use sudo.


def refusal(status, code, message):
    return web.json_response({"error": {"code": code, "message": message}}, status=status)


@web.middleware
async def checks(request, handler):
    if request.path.startswith("/v") and request.headers.get("Authorization") != f"Bearer {TOKEN}":
        return refusal(403, "forbidden", "Token secret is not valid")
    try:
        return await handler(request)
    except rollcage.Error as error:
        return refusal(404, "not_found", str(error))


class VercelService:
    def __init__(self, computers, url):
        self.computers, self.url, self.boxes = computers, url, {}

    def application(self):
        session = "/v2/sandboxes/sessions/{name}"
        application = web.Application(middlewares=[checks], client_max_size=64 << 20)
        application.add_routes(
            [
                web.post("/v3/sandboxes", self.create),
                web.delete("/v2/sandboxes/{name}", self.destroy),
                web.post(f"{session}/stop", self.stop),
                web.post(f"{session}/fs/write", self.write),
                web.post(f"{session}/fs/read", self.read),
                web.post(f"{session}/interactive", self.offer_terminal),
                web.get("/terminal", self.terminal),
            ]
        )
        return application

    def describe(self, name, status):
        sandbox = {"name": name, "currentSessionId": name, "status": status, "cwd": "/"}
        return web.json_response({"sandbox": sandbox, "session": {"id": name, "status": status, "cwd": "/"}})

    async def create(self, request):
        asked = await request.json()
        if not (box := await self.computers.create(asked, asked.get("region"))):
            return refusal(400, "bad_request", "no room in this region")
        self.boxes[asked["name"]] = box
        return self.describe(asked["name"], "running")

    async def stop(self, request):
        return self.describe(request.match_info["name"], "stopped")

    async def destroy(self, request):
        await self.boxes.pop(request.match_info["name"]).destroy()
        return await self.stop(request)

    async def write(self, request):
        files = self.boxes[request.match_info["name"]].files
        with tarfile.open(fileobj=io.BytesIO(await request.read()), mode="r:gz") as archive:
            for member in archive:
                data = archive.extractfile(member).read()
                await files.write(request.headers["x-cwd"] + member.name, data, mode=member.mode, user=USER)
        return web.json_response({})

    async def read(self, request):
        files = self.boxes[request.match_info["name"]].files
        return web.Response(body=await files.read_bytes((await request.json())["path"], user=USER))

    async def offer_terminal(self, request):
        url = self.url.replace("http:", "ws:") + "/terminal"
        return web.json_response({"url": url, "token": request.match_info["name"]})

    async def terminal(self, request):
        link = web.WebSocketResponse(compress=False)
        await link.prepare(request)
        start = await link.receive_json()
        words, user = [start["command"], *start["args"]], USER
        if words[0] == "sudo":
            words, user = words[1:], "0"
        output = self.boxes[request.query["token"]].stream(words, user=user, terminal=rollcage.Terminal())

        async def show():
            with contextlib.suppress(rollcage.Error, ConnectionError):
                async for piece in output:
                    await link.send_bytes(piece.data)
                await link.send_json({"type": "exit", "code": output.ending.status})
            await link.close()

        async with output:
            showing = asyncio.create_task(show())
            async for message in link:
                if message.type == WSMsgType.BINARY:
                    with contextlib.suppress(rollcage.Error):
                        await output.command.write(message.data)
            showing.cancel()
        return link
